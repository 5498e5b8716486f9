-- Breaks, by filing, of the rules that only a fault of ours or a new format would explain.
{{ config(materialized='ephemeral') }}
with runs as (
    select 'core_ferceqr__transactions' as table_name, filing_id,
        sum("rows") as "rows", min(first_row) as first_row, max(last_row) as last_row
    from {{ source('eqr', 'transactions_scan') }}
    group by filing_id, shift
    union all
    select 'core_ferceqr__contracts', filing_id, count(*), min(source_row), max(source_row)
    from (
        select filing_id, source_row, source_row - row_number() over () as shift
        from {{ source('eqr', 'contracts') }}
    )
    group by filing_id, shift
    union all
    select 'core_ferceqr__quarterly_identity', filing_id, 1, source_row, source_row
    from {{ source('eqr', 'identity') }}
    union all
    select 'core_ferceqr__quarterly_index_pub', filing_id, 1, source_row, source_row
    from {{ source('eqr', 'index_pub') }}
),

loaded as (
    select table_name, filing_id, sum("rows") as "rows",
        count_if(first_row <= reached)
        + sum(greatest("rows" - (last_row - first_row + 1), 0)) as repeats
    from (
        select *, max(last_row) over (
            partition by table_name, filing_id order by first_row
            rows between unbounded preceding and 1 preceding
        ) as reached
        from runs
    )
    group by all
),

counted as (
    unpivot (
        select
            filing_id,
            transactions_records as core_ferceqr__transactions,
            contracts_records as core_ferceqr__contracts,
            ident_records as core_ferceqr__quarterly_identity,
            index_pub_records as core_ferceqr__quarterly_index_pub
        from {{ source('eqr', 'filings') }}
        where status not in ('superseded', 'excluded')
    ) on columns(* exclude filing_id) into name table_name value records
),

rejected as (
    select table_name, filing_id, count(*) as lines, count_if(error_type = 'unknown_header') as unread
    from {{ source('eqr', 'errors') }}
    where outcome = 'rejected' and source_row is not null
    group by all
),

files as (
    select table_name, filing_id, coalesce(columns('records|rows|repeats|lines|unread'), 0)
    from counted
    full join loaded using (table_name, filing_id)
    full join rejected using (table_name, filing_id)
),

sliced as (
    select 'core_ferceqr__' || kind as table_name
    from (
        unpivot (
            select
                bool_or(has_transactions is null) as transactions,
                bool_or(has_contracts is null) as contracts,
                bool_or(has_ident is null) as quarterly_identity,
                bool_or(has_index_pub is null) as quarterly_index_pub
            from {{ source('eqr', 'filings') }}
        ) on columns(*) into name kind value is_sliced
    )
    where is_sliced
),

table_columns as (
    select table_name, column_name, is_required, is_typed, coalesce(sum(filled), 0) as filled
    from {{ source('eqr', 'declared_columns') }}
    left join {{ source('eqr', 'stored_columns') }} using (table_name, column_name)
    where table_name in (select table_name from files where "rows" > 0)
    group by all
),

expected_columns as (
    select file_name, table_name, column_name, sql_type
    from (select distinct file_name, table_name from {{ source('eqr', 'stored_columns') }})
    join {{ source('eqr', 'declared_columns') }} using (table_name)
),

unparsed as (
    select column_name, filing_id, count(*) as failures, any_value(filled) as filled
    from {{ source('eqr', 'errors') }}
    join table_columns using (table_name, column_name)
    where outcome = 'nulled' and table_name = 'core_ferceqr__transactions' and is_typed
    group by all
)

select 'rows_conserved' as name, filing_id, null as detail,
    abs(records - "rows" - lines) as failures, records as total
from files
union all
select 'source_rows_unique', filing_id, null, repeats, "rows"
from files
union all
select 'schema_as_declared', null, table_name || '.' || column_name,
    bool_or(expected.sql_type is distinct from stored.sql_type)::int, 1
from expected_columns as expected
full join {{ source('eqr', 'stored_columns') }} as stored using (file_name, table_name, column_name)
group by table_name, column_name
union all
select 'required_columns_filled', filing_id, table_name || '.' || column_name,
    if(filled = 0, "rows", 0), "rows"
from table_columns
join files using (table_name)
where is_required
union all
select 'no_column_wholly_null', null, table_name || '.' || column_name, (filled = 0)::int, 1
from table_columns
-- A few sellers' rows are expected to leave columns blank.
where table_name not in (select table_name from sliced)
union all
select 'values_parsed', filing_id, column_name, failures, failures
from unparsed
window by_column as (partition by column_name)
qualify sum(failures) over by_column > filled and sum(failures) over by_column + filled >= 1000
union all
select 'headers_known', filing_id, table_name, unread, records
from files
where table_name in ('core_ferceqr__transactions', 'core_ferceqr__contracts')
window by_table as (partition by table_name)
qualify sum(unread) over by_table > sum("rows") over by_table
    and (sum(unread) over by_table >= 1000 or sum("rows") over by_table = 0)
