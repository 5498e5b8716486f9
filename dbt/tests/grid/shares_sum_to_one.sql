select authority, ts
from {{ get_where_subquery(ref('mart_fuel_mix_share')) }}
group by authority, ts
having abs(sum(share) - 1) > 1e-9 * sum(abs(share))
    or abs(sum(gross_share) - 1) > 1e-9
    or min(gross_share) < 0
    or max(fuels) > max(expected_fuels)
