select *
from (select sum(mwh) as mwh from {{ ref('mart_eqr_spot_coverage') }} where reason = 'counted') as counted,
  (select sum(mwh) as mwh from {{ source('quarter', 'filed_hours') }}) as spread
where {{ differs('spread.mwh', 'counted.mwh', 'counted.mwh') }}
