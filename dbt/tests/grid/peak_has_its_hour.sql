select authority, day
from {{ get_where_subquery(ref('mart_daily_peak_demand')) }}
where (peak_mw is null) != (hours = 0) or (peak_ts is null) != (hours = 0)
