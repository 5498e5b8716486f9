{# The spot sales of one file, summed by block of time. Reads `sales`, which scan_sales made. #}
{% macro scan_blocks() -%}
  with counted as (
    select distinct {{ filed_key() }}, seller from sales where reason = 'counted'
  ),

  closed as (
    select
      *,
      {#- An end at :59, :14 or :04, with any seconds, means the end of that minute. #}
      if(ends % 300 >= 240, ends - ends % 300 + 300, ends) as closes,
      closes <= begins - begins % 3600 + 3600 as is_in_one_hour
    from ({{ graded_sales() }})
    {#- Implied by the reason, but these can be applied as the file is read. #}
    where product_name = 'ENERGY' and term_name = 'ST' and type_of_rate is distinct from 'RTO/ISO'
      and reason = 'counted'
  )

  select
    seller,
    point_of_delivery_balancing_authority as filed_authority,
    if({{ is_hub() }}, point_of_delivery_specific_location, null) as filed_hub,
    if(is_in_one_hour, begins - begins % 3600, begins) as begins,
    if(is_in_one_hour, null, closes) as ends,
    if(is_in_one_hour, null, timezone[1] in ('P', 'M')) as is_western_zone,
    if(is_in_one_hour, null, case increment_peaking_name when 'P' then true when 'OP' then false end)
      as wants_peak,
    count(*) as trades,
    sum(mwh) as mwh,
    sum(mwh * energy_price) as dollars
  from closed
  join counted on {% for column in filed_key().split(',') -%}
    closed.{{ column.strip() }} is not distinct from counted.{{ column.strip() }}
    {{- ' and ' if not loop.last }}
  {%- endfor %}
  group by all
{%- endmacro %}

{# `blocks` spread over their hours, by seller and place. #}
{% macro scan_hours() -%}
  with places as (
    select
      filed_authority,
      filed_hub,
      {{ plain('filed_authority') }} as balancing_authority,
      coalesce(hub, nullif({{ plain('filed_hub') }}, '')) as location,
      coalesce(hubs.is_west, {{ is_western('balancing_authority') }}) as is_western_place
    from (select distinct filed_authority, filed_hub from blocks)
    left join ({{ hubs() }}) as hubs on spelling = {{ letters('filed_hub') }}
  ),

  placed as not materialized (
    select blocks.*, balancing_authority, location, coalesce(is_western_place, is_western_zone) as is_west
    from blocks
    join places on places.filed_authority = blocks.filed_authority
      and places.filed_hub is not distinct from blocks.filed_hub
  ),

  calendar as materialized ({{ nerc_calendar() }}),

  {#- Seconds of peak time so far, so that a block's are a difference, whatever its length. #}
  clock as materialized (
    select
      *,
      (sum(is_peak::int) over (partition by is_west order by hour) - is_peak::int)::bigint * 3600
        as peak_before
    from calendar
  ),

  timed as (
    select
      placed.*,
      last.peak_before + last.is_peak::int * (ends - last.hour)
        - first.peak_before - first.is_peak::int * (begins - first.hour) as peak_seconds,
      {#- NULL means every hour, also for a block that has none of the hours that it names. #}
      case
        when wants_peak and peak_seconds > 0 then true
        when not wants_peak and peak_seconds < ends - begins then false
      end as takes_peak,
      case takes_peak
        when true then peak_seconds
        when false then ends - begins - peak_seconds
        else ends - begins
      end as seconds
    from placed
    join clock as first on first.is_west = placed.is_west and first.hour = begins - begins % 3600
    join clock as last on last.is_west = placed.is_west and last.hour = (ends - 1) // 3600 * 3600
  ),

  shares as (
    select seller, balancing_authority, location, begins as hour, trades, mwh, dollars, 1.0::double as share
    from placed
    where ends is null
    union all
    select
      seller, balancing_authority, location, hour, trades, mwh, dollars,
      (least(ends, hour + 3600) - greatest(begins, hour)) / seconds
    from (select *, unnest(range(begins - begins % 3600, ends, 3600)) as hour from timed)
    join calendar using (is_west, hour)
    where takes_peak is null or takes_peak = is_peak
  )

  select
    seller,
    balancing_authority,
    location,
    make_timestamptz(hour * 1000000) as hour_utc,
    sum(trades)::bigint as trades,
    sum(mwh * share) as mwh,
    sum(dollars * share) as dollars
  from shares
  group by seller, balancing_authority, location, hour
{%- endmacro %}
