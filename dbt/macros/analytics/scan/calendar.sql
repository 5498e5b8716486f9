{# The hours, in epoch seconds, that the quarter's sales may be delivered in. Peak is 6:00 to 22:00
   Pacific, Monday to Saturday, in the West, and Central, Monday to Friday, elsewhere. #}
{% macro nerc_calendar() -%}
  select
    epoch(utc)::bigint as hour,
    is_west,
    hour(local) between 6 and 21
      and isodow(local) <= if(is_west, 6, 5)
      and not ({{ is_nerc_holiday('local') }}) as is_peak
  from (
    select
      range as utc,
      is_west,
      timezone(if(is_west, 'America/Los_Angeles', 'America/Chicago'), range) as local
    from range(getvariable('earliest'), getvariable('latest'), interval 1 hour),
      (values (true), (false)) as regions(is_west)
  )
{%- endmacro %}

{# A holiday on a Sunday is kept on the Monday. One on a Saturday does not move. #}
{% macro is_nerc_holiday(day) -%}
  {%- set date = 'month(' ~ day ~ ') * 100 + day(' ~ day ~ ')' -%}
  {{ date }} in (101, 704, 1225)
  or isodow({{ day }}) = 1 and (
    {{ date }} in (102, 705, 1226)
    or {{ date }} between 525 and 531
    or {{ date }} between 901 and 907
  )
  or isodow({{ day }}) = 4 and {{ date }} between 1122 and 1128
{%- endmacro %}
