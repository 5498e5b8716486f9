select source, hub, ts
from {{ get_where_subquery(ref('mart_dart_spread')) }}
where (spread is null) != (day_ahead_price is null or real_time_price is null)
    or (real_time_price is null) != (intervals = 0)
    or abs(day_ahead_price - real_time_price - spread) > 1e-9 * (1 + abs(day_ahead_price) + abs(real_time_price))
