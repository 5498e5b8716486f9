-- Breaks, by filing, of the rules that filers are meant to keep.
{{ config(materialized='ephemeral') }}
{% set keys = 'filing_id, contract_service_agreement_id, product_name, rate_units' %}
with sellers as (
    select filing_id, seller_company_id_ferc as seller, unknown_codes,
        transactions_rows + contracts_rows as "rows",
        seller is null or seller not in (
            select upper(trim(company_id_ferc)) from {{ source('eqr', 'identity') }}
            where company_id_ferc is not null
        ) as unknown
    from {{ source('eqr', 'filings') }}
    where status not in ('superseded', 'excluded')
),

contracts_scan as materialized (
    select
        {{ keys }},
        count(*) as "rows",
        count_if(contract_termination_date < commencement_date_of_contract_term)
            as termination_before_commencement,
        count_if(actual_termination_date < commencement_date_of_contract_term)
            as ended_before_commencement,
        count_if(actual_termination_date >= next_day) as ended_after_quarter,
        count_if(end_date < begin_date) as end_before_begin,
        count_if(contract_execution_date >= next_day) as executed_after_quarter,
        count_if(first_day - contract_execution_date > 25000) as executed_long_ago
    from {{ source('eqr', 'contracts') }}, {{ source('eqr', 'quarter') }}
    group by all
),

-- count_if is NULL where every condition is, and a rule's total must still count those rows.
scans as (
    select 'transactions' as subject, {{ keys }},
        coalesce(columns(* exclude ({{ keys }}, shift, first_row, last_row)), 0)
    from {{ source('eqr', 'transactions_scan') }}
    union all by name
    select 'contracts' as subject, {{ keys }}, coalesce(columns(* exclude ({{ keys }})), 0)
    from contracts_scan
),

row_rules as (
    unpivot (
        select subject, filing_id, sum(columns(* exclude (subject, {{ keys }})))::bigint
        from scans
        group by all
    ) on columns(* exclude (subject, filing_id, "rows")) into name rule value failures
),

agreements as (
    select filing_id, contract_service_agreement_id,
        not bool_or(subject = 'contracts') as missing
    from scans
    group by all
    having bool_or(subject = 'transactions')
),

contacts as (
    select filing_id, upper(trim(company_id_ferc)) as company_id_ferc,
        upper(trim(filer_unique_id)) like 'FS%' as is_seller,
        transactions_reported_to_index_price_publishers as reports,
        row_number() over (
            partition by company_id_ferc, filer_unique_id order by filing_id, source_row
        ) > 1 as repeated
    from {{ source('eqr', 'identity') }}
)

select subject || '_' || rule as name, filing_id, null as detail, failures, "rows" as total
from row_rules
union all
select subject || '_units_for_' || replace(lower(product_name), ' ', '_'), filing_id, null,
    if(
        -- A pattern that is not a constant is compiled again for each row.
        rate_units = 'FLAT RATE' or if(
            product_name = 'CAPACITY',
            regexp_matches(rate_units, '^\$/[KM]W(-|$)'),
            regexp_matches(rate_units, '^(\$|CENTS)/[KM]WH$')
        ) or rate_units is null, 0, "rows"
    ),
    "rows"
from scans
union all
select subject || '_seller_unknown', filing_id, null, if(unknown, scans."rows", 0), scans."rows"
from scans
join sellers using (filing_id)
union all
select 'transactions_agreement_unknown', filing_id, null, missing::int, 1
from agreements
union all
select 'identity_seller_repeated', filing_id, null, repeated::int, 1
from contacts
where is_seller
union all
select 'identity_repeated', filing_id, null, repeated::int, 1
from contacts
union all
select 'identity_publisher_unnamed', min(filing_id), null,
    (company_id_ferc not in (
        select company_id_ferc from {{ source('eqr', 'index_pub') }} where company_id_ferc is not null
    ))::int, 1
from contacts
where is_seller and reports
    and filing_id in (select filing_id from {{ source('eqr', 'filings') }} where has_index_pub is not null)
group by company_id_ferc
union all
select 'index_pub_company_unflagged', filing_id, null,
    coalesce(company_id_ferc not in (
        select company_id_ferc from contacts where reports and company_id_ferc is not null
    ), true)::int, 1
from {{ source('eqr', 'index_pub') }}
union all
select 'codes_unknown', filing_id, null, unknown_codes, "rows"
from sellers
