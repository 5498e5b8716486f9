select *
from (select sum(mwh) as mwh, sum(mwh * price) as dollars from {{ ref('mart_eqr_hourly_price') }}) as mart,
  (
    select sum(mwh) as mwh, sum(dollars) as dollars, sum(abs(dollars)) as gross_dollars
    from {{ source('quarter', 'wanted_hours') }}
  ) as spread
where {{ differs('mart.mwh', 'spread.mwh', 'spread.mwh') }}
  or {{ differs('mart.dollars', 'spread.dollars', 'gross_dollars') }}
