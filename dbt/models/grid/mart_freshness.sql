{{ config(materialized='view') }}

with series as (
    select
        series_id, source, dataset,
        min(first_ts) as earliest, max(last_ts) as newest, max(known_at) as last_known_at,
        sum(observations) as valued
    -- Without the file's name, so that the view works under any name the file is attached as.
    from {{ ref('mart_series_days').include(database=false) }}
    group by series_id, source, dataset
)

select
    series_id,
    source,
    dataset,
    earliest as first_ts,
    newest as last_ts,
    last_known_at as known_at,
    cast(valued as bigint) as observations,
    ({{ seconds('now()') }} - {{ seconds('newest') }}) / 3600 as staleness_hours
from series
