select *
from {{ ref('mart_eqr_hub_premium') }}
where premium is distinct from price - day_ahead_price
