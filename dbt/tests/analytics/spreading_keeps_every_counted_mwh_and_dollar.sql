select *
from (select sum(mwh) as mwh from {{ ref('mart_eqr_spot_coverage') }} where reason = 'counted') as counted,
  (select sum(energy_dollars) as dollars from {{ source('quarter', 'sales') }} where reason = 'counted') as sold,
  (
    select sum(mwh) as mwh, sum(dollars) as dollars, sum(abs(dollars)) as gross_dollars
    from {{ source('quarter', 'filed_hours') }}
  ) as spread
where {{ differs('spread.mwh', 'counted.mwh', 'counted.mwh') }}
  or {{ differs('spread.dollars', 'sold.dollars', 'gross_dollars') }}
