-- Rules that filers break more often than is usual. Their rows are published as filed.
{{ config(severity='warn') }}
select * from {{ ref('eqr_verdicts') }} where status = 'warn'
