{# Text compared without regard to case or spacing. #}
{% macro plain(text) -%}
  upper(trim(regexp_replace(coalesce({{ text }}, ''), '[\s\pZ]+', ' ', 'g')))
{%- endmacro %}

{% macro normal_name(name) -%}
  regexp_replace(
    trim(regexp_replace(
      replace(translate(upper(strip_accents({{ name }})), '.''’‘`´', ''), '&', ' AND '),
      '[^\pL\pN]+', ' ', 'g'
    )),
    '^THE |( (L ?L ?C|L ?L ?P|L ?P|INC|INCORPORATED|CORP|CORPORATION|(AND )?(CO|COMPANY)|LTD|LIMITED|LIMITED LIABILITY (CO|COMPANY)|LIMITED PARTNERSHIP|THE))+$',
    '', 'g'
  )
{%- endmacro %}

{# FERC's four fields that tie a sale to its contract. None is NULL, so that they join. #}
{% macro contract_key() -%}
  coalesce(seller_company_id_ferc, {{ normal_name('seller_company_name') }}, '') as seller,
  coalesce({{ normal_name('customer_company_name') }}, '') as buyer,
  {{ plain('ferc_tariff_reference') }} as tariff,
  {{ plain('contract_service_agreement_id') }} as agreement
{%- endmacro %}
