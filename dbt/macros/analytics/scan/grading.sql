{# Each transaction in common units, with its flag and the first reason to leave it out of the
   spot price. Affiliation is judged later, once for each contract. #}
{% macro graded_sales() -%}
  with converted as (
    select
      *,
      coalesce(product_name in ('ENERGY', 'BOOKED OUT POWER'), false) as is_standard_energy,
      {{ in_mwh('transaction_quantity') }} as filed_mwh,
      {{ kw_months_in_unit() }} as unit_kw_months,
      epoch_ms(transaction_begin_utc) // 1000 as begins,
      epoch_ms(transaction_end_utc) // 1000 as ends
    from transactions
  ),

  measured as (
    select
      *,
      coalesce(filed_mwh, if(is_standard_energy, standardized_quantity, null)) as mwh,
      case
        when filed_mwh is not null then {{ per_mwh('price') }}
        when is_standard_energy then standardized_price
      end as energy_price,
      case
        when unit_kw_months is not null then transaction_quantity * unit_kw_months
        when product_name = 'CAPACITY' then standardized_quantity * 1000
      end as kw_months,
      case
        when unit_kw_months is not null then price / unit_kw_months
        when product_name = 'CAPACITY' then standardized_price / 1000
      end as capacity_price
    from converted
  ),

  flagged as (
    select
      *,
      case
        when energy_price not between -2000 and 10000 then 'impossible_price'
        when abs(capacity_price) > 500 and mwh is null then 'impossible_price'
        when abs(mwh) >= 1000 then case
          when not is_standard_energy then null
          when abs(energy_price) < 0.5 then 'kwh_as_mwh'
          {#- A sale whose times say nothing may have run for the whole quarter. #}
          when abs(mwh) > 25000 * if(ends >= begins, greatest((ends - begins) / 3600, 1), 92 * 24)
            then 'impossible_volume'
        end
      end as flag
    from measured
  )

  select
    *,
    case
      when product_name is distinct from 'ENERGY' then 'not_energy'
      when type_of_rate = 'RTO/ISO' then 'rto_iso_rate'
      when term_name is distinct from 'ST' then 'not_short_term'
      when mwh is null then 'no_mwh'
      when mwh < 1e-9 then 'not_positive'
      when energy_price is null then 'no_price'
      when flag is not null then 'outlier'
      when begins is null or ends is null or transaction_end_date < transaction_begin_date
        then 'bad_times'
      when if(
        ends - begins > 27 * 86400,
        transaction_end_date > transaction_begin_date + interval 1 month,
        false
      ) then 'longer_than_a_month'
      when transaction_begin_utc < getvariable('earliest')
        or transaction_end_utc >= getvariable('latest') then 'outside_quarter'
      when {{ is_blank('point_of_delivery_balancing_authority') }}
        or {{ is_hub() }} and {{ is_blank('point_of_delivery_specific_location') }}
        then 'no_delivery_point'
      else 'counted'
    end as reason
  from flagged
{%- endmacro %}

{% macro is_blank(text) -%}
  regexp_full_match(coalesce({{ text }}, ''), '(?i)[\s\pZ]*(N/?A)?[\s\pZ]*')
{%- endmacro %}

{% macro is_hub() -%}
  regexp_full_match(point_of_delivery_balancing_authority, '(?i)[\s\pZ]*HUB[\s\pZ]*')
{%- endmacro %}
