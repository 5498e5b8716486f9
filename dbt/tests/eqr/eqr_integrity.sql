-- Rules that only a fault of ours, or a new format, would break. Nothing is published if one is.
select * from {{ ref('eqr_verdicts') }} where status = 'fail'
