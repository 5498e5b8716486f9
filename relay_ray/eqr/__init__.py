"""FERC Electric Quarterly Reports: from archives to a published Parquet tree."""
