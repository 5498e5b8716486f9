-- Every row-level count for one transactions file, in one scan. The worker that wrote the file
-- runs this, and the EQR models add the results up, so a refresh scans only what it rewrote.
-- A run of rows with one `shift` has distinct source rows, which makes duplicates cheap to find.
with sales as (
    select
        *,
        total_transaction_charge - coalesce(total_transmission_charge, 0)
        - transaction_quantity * price * if(rate_units like 'CENTS%', 0.01, 1) as excess,
        transaction_begin_date::date - trade_date as days_ahead
    from read_parquet($file, file_row_number = true, hive_partitioning = false)
)

select
    filing_id,
    contract_service_agreement_id,
    product_name,
    rate_units,
    source_row - file_row_number as shift,
    count(*) as "rows",
    min(source_row) as first_row,
    max(source_row) as last_row,
    count_if(excess > 1)::bigint as charge_above_formula,
    count_if(excess < -1)::bigint as charge_below_formula,
    count_if(transaction_end_date < transaction_begin_date)::bigint as end_before_begin,
    count_if(transaction_begin_date < $start or transaction_begin_date >= $end)::bigint
        as begin_outside_quarter,
    count_if(days_ahead < 0)::bigint as traded_after_begin,
    count_if(days_ahead > 3650)::bigint as traded_ten_years_before,
    count_if(transaction_quantity * standardized_quantity < 0)::bigint as quantity_signs_differ,
    count_if(price * standardized_price < 0)::bigint as price_signs_differ
from sales
group by all
