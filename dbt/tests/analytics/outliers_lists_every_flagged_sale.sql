select *
from (select count(*) as trades from {{ ref('mart_eqr_outliers') }}) as listed,
  (select coalesce(sum(trades), 0) as trades from {{ source('quarter', 'sales') }} where flag is not null) as flagged
where listed.trades <> flagged.trades
