select *
from {{ ref('mart_eqr_hourly_price') }}
where (
  epoch(hour_utc) % 3600 = 0
  and mwh > 0
  and isfinite(price)
  and sellers between 1 and trades
  and (balancing_authority = 'HUB') = (location is not null)
) is not true
