{{ config(materialized='by_day', order_by='source, hub, ts') }}

with series_hours as (
    select
        series_id,
        {{ hour_of('ts') }} as hour_start,
        sum({{ millionths('value') }}) as total,
        count({{ millionths('value') }}) as priced
    from {{ source('warehouse', 'observations_current') }}
    where {{ stale('ts') }} and (
        series_id like 'caiso.lmp_%.lmp'
        -- The energy-weighted twin of a load zone has no day-ahead price.
        or series_id like 'ercot.spp_%' and series_id not like '%.ew'
    )
    group by series_id, hour_start
),

named as (
    -- A node's name may hold a dot. All four prefixes have the length of 'caiso.lmp_dam.'.
    select
        {{ series_part(1) }} as source,
        cast(substring(series_id, 15, length(series_id) - case when series_id like 'caiso%' then 18 else 14 end) as varchar) as hub,
        {{ series_part(2) }} like '%dam' as is_day_ahead,
        hour_start, total, priced
    from series_hours
),

hub_hours as (
    select
        source, hub, hour_start,
        max(case when is_day_ahead then total / nullif(priced, 0) end) as day_ahead,
        max(case when not is_day_ahead then total end) as real_time_total,
        cast(sum(case when is_day_ahead then 0 else priced end) as integer) as intervals,
        cast(case source when 'caiso' then 12 else 4 end as integer) as expected_intervals
    from named
    group by source, hub, hour_start
)

select
    source,
    hub,
    hour_start as ts,
    {{ utc_day('hour_start') }} as day,
    day_ahead / 1e6 as day_ahead_price,
    real_time_total / (nullif(intervals, 0) * 1e6) as real_time_price,
    (day_ahead * intervals - real_time_total) / (nullif(intervals, 0) * 1e6) as spread,
    intervals,
    expected_intervals,
    {{ flag('day_ahead is not null and intervals = expected_intervals') }} as is_complete
from hub_hours
