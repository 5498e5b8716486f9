{# A quantity is in the units of its price: 1,740 at $/MW-DAY is 1,740 MW-days. #}
{% macro in_mwh(quantity) -%}
  case rate_units
    when '$/MWH' then {{ quantity }}
    when '$/KWH' then {{ quantity }} / 1000
    when 'CENTS/KWH' then {{ quantity }} / 1000
  end
{%- endmacro %}

{% macro per_mwh(price) -%}
  case rate_units
    when '$/MWH' then {{ price }}
    when '$/KWH' then {{ price }} * 1000
    when 'CENTS/KWH' then {{ price }} * 10
  end
{%- endmacro %}

{# How many kW-months one of rate_units is. A month is a twelfth of 365 days. #}
{% macro kw_months_in_unit() -%}
  {%- set months = {'DAY': 12 / 365, 'WK': 7 * 12 / 365, 'MO': 1, 'YR': 12} -%}
  case
    when rate_units = '$/MWH' then if(product_name = 'CAPACITY', {{ 1000 / 730 }}::double, null)
    {%- for period, length in months.items() %}
    when rate_units = '$/KW-{{ period }}' then {{ length }}::double
    when rate_units = '$/MW-{{ period }}' then {{ length * 1000 }}::double
    {%- endfor %}
  end
{%- endmacro %}
