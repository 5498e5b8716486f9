-- Every rule, with its count, its verdict and the filings most at fault.
{{ config(materialized='table') }}
with rules (name, severity, tolerance, description) as (values
    ('rows_conserved', 'fail', 0, 'Records are neither loaded nor rejected, or are loaded twice.'),
    ('source_rows_unique', 'fail', 0, 'Rows share a filing_id and source_row.'),
    ('schema_as_declared', 'fail', 0, 'Stored columns differ from the declared ones.'),
    ('required_columns_filled', 'fail', 0, 'A required column is wholly NULL.'),
    ('values_parsed', 'fail', 0, 'Over half of a typed column''s values cannot be read.'),
    ('headers_known', 'fail', 0, 'Most of a table''s lines are under a header that is not EQR''s.'),
    ('no_column_wholly_null', 'warn', 0, 'Columns are wholly NULL.'),
    ('codes_unknown', 'warn', 0, 'Codes are not in FERC''s dictionary; they are kept as filed.'),
    ('transactions_charge_above_formula', 'warn', 0.002, 'The charge is over $1 above quantity times price plus transmission.'),
    ('transactions_charge_below_formula', 'warn', 0.002, 'The charge is over $1 below quantity times price plus transmission.'),
    ('transactions_end_before_begin', 'warn', 0, 'Delivery ends before it begins.'),
    ('transactions_begin_outside_quarter', 'warn', 0.000001, 'Delivery begins outside the quarter.'),
    ('transactions_traded_after_begin', 'warn', 0.02, 'The trade date is after delivery begins.'),
    ('transactions_traded_ten_years_before', 'warn', 0.01, 'The trade date is over 3,650 days before delivery.'),
    ('transactions_quantity_signs_differ', 'warn', 0.001, 'Standardized and reported quantities differ in sign.'),
    ('transactions_price_signs_differ', 'warn', 0.0001, 'Standardized and reported prices differ in sign.'),
    ('transactions_units_for_capacity', 'warn', 0.001, 'Capacity is not priced by kW or MW.'),
    ('transactions_units_for_energy', 'warn', 0.00001, 'Energy is not priced by kWh or MWh.'),
    ('transactions_units_for_energy_imbalance', 'warn', 0.00001, 'Energy imbalance is not priced by kWh or MWh.'),
    ('transactions_units_for_real_power_transmission_loss', 'warn', 0.002, 'Losses are not priced by kWh or MWh.'),
    ('transactions_units_for_generator_imbalance', 'warn', 0.002, 'Generator imbalance is not priced by kWh or MWh.'),
    ('transactions_units_for_tolling_energy', 'warn', 0.005, 'Tolling energy is not priced by kWh or MWh.'),
    ('transactions_units_for_exchange', 'warn', 0.005, 'Exchanges are not priced by kWh or MWh.'),
    ('transactions_units_for_booked_out_power', 'warn', 0.05, 'Booked-out power is not priced by kWh or MWh.'),
    ('transactions_seller_unknown', 'warn', 0.0005, 'The seller is not in the identity table.'),
    ('transactions_agreement_unknown', 'warn', 0.002, 'Agreements with sales are not among the seller''s contracts.'),
    ('contracts_termination_before_commencement', 'warn', 0.015, 'The contract is due to end before it commences.'),
    ('contracts_ended_before_commencement', 'warn', 0.02, 'The contract ended before it commenced.'),
    ('contracts_ended_after_quarter', 'warn', 0.001, 'The actual termination is after the quarter.'),
    ('contracts_end_before_begin', 'warn', 0.01, 'The product line ends before it begins.'),
    ('contracts_executed_after_quarter', 'warn', 0.01, 'The contract was signed after the quarter.'),
    ('contracts_executed_long_ago', 'warn', 0.002, 'The contract was signed over 25,000 days before the quarter.'),
    ('contracts_units_for_capacity', 'warn', 0.001, 'Capacity is not priced by kW or MW.'),
    ('contracts_units_for_energy', 'warn', 0.02, 'Energy is not priced by kWh or MWh.'),
    ('contracts_units_for_energy_imbalance', 'warn', 0.03, 'Energy imbalance is not priced by kWh or MWh.'),
    ('contracts_seller_unknown', 'warn', 0.0005, 'The seller is not in the identity table.'),
    ('identity_seller_repeated', 'warn', 0.0005, 'Seller rows repeat a company and filer id.'),
    ('identity_repeated', 'warn', 0.025, 'Rows repeat a company and filer id.'),
    ('identity_publisher_unnamed', 'warn', 0.1, 'Sellers say that they report to a price index but name none.'),
    ('index_pub_company_unflagged', 'warn', 0, 'The company does not say in its identity that it reports to an index.')
),

by_filing as (
    select name, filing_id, sum(failures) as failures, sum(total) as total,
        list(detail) filter (failures > 0 and detail is not null) as details
    from (
        select * from {{ ref('eqr_integrity_counts') }}
        union all
        select * from {{ ref('eqr_quality_counts') }}
    )
    group by all
),

by_rule as (
    select name, sum(failures)::bigint as failures, sum(total)::bigint as total,
        list_sort(list_distinct(flatten(list(details)))) as details,
        (list(filing_id order by failures desc, filing_id)
            filter (failures > 0 and filing_id is not null))[:5] as filings
    from by_filing
    group by all
)

select
    name,
    if(failures > tolerance * total, severity, 'pass') as status,
    coalesce(failures, 0) as failures,
    coalesce(total, 0) as total,
    tolerance::double as tolerance,
    description || coalesce(' See ' || nullif(array_to_string(details, ', '), '') || '.', '') as message,
    coalesce(filings, []) as filings
from rules
left join by_rule using (name)
