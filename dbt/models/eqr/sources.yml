sources:
  - name: eqr
    description: One quarter, as it would be published.
    schema: main
    tables:
      - {name: filings, identifier: ferceqr__filings}
      - {name: identity, identifier: core_ferceqr__quarterly_identity}
      - {name: contracts, identifier: core_ferceqr__contracts}
      - {name: index_pub, identifier: core_ferceqr__quarterly_index_pub}
      - {name: errors, identifier: raw_ferceqr__extract_errors}
      - name: transactions_scan
        description: The result of scans/transactions.sql for each transactions file.
      - name: declared_columns
        description: The columns that each table should have.
      - name: stored_columns
        description: The columns in each file's footer, with their counts of values.
      - name: quarter
        description: The quarter's first day, and the next one's.
