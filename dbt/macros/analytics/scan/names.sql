{# Text compared without regard to case or spacing. #}
{% macro plain(text) -%}
  upper(trim(regexp_replace(coalesce({{ text }}, ''), '[\s\pZ]+', ' ', 'g')))
{%- endmacro %}

{# Capitals with no accents or punctuation, abbreviations written out, and no legal form. #}
{% macro normal_name(name) -%}
  {%- set abbreviations = {
    'CO ?OP': 'COOPERATIVE', 'ASSN': 'ASSOCIATION', 'DEPT': 'DEPARTMENT', 'ELEC': 'ELECTRIC',
  } -%}
  {%- set legal_forms = [
    'L ?L ?C', 'L ?L ?P', 'L ?P', 'INC', 'INCORPORATED', 'CORP', 'CORPORATION', 'LTD', 'LIMITED',
    '(AND |LIMITED LIABILITY )?(CO|COMPANY)', 'LIMITED PARTNERSHIP', 'THE',
  ] -%}
  (
    upper(strip_accents({{ name }}))
    .translate('.''’‘`´', '')
    .replace('&', ' AND ')
    .regexp_replace('[^\pL\pN]+', ' ', 'g')
    .trim()
    {%- for short, word in abbreviations.items() %}
    .regexp_replace('\b({{ short }})\b', '{{ word }}', 'g')
    {%- endfor %}
    .regexp_replace('^THE |( ({{ legal_forms | join('|') }}))+$', '', 'g')
  )
{%- endmacro %}

{# FERC's four fields that tie a sale to its contract. None is NULL, so that they join. #}
{% macro contract_key() -%}
  coalesce(seller_company_id_ferc, {{ normal_name('seller_company_name') }}, '') as seller,
  coalesce({{ normal_name('customer_company_name') }}, '') as buyer,
  {{ plain('ferc_tariff_reference') }} as tariff,
  {{ plain('contract_service_agreement_id') }} as agreement
{%- endmacro %}
