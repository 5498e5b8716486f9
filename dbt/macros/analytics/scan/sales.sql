{% macro filed_key() -%}
  seller_company_id_ferc, seller_company_name, customer_company_name, ferc_tariff_reference,
  contract_service_agreement_id
{%- endmacro %}

{# One file's transactions summed by contract, product and reason. An outlier keeps its own row. #}
{% macro scan_sales() -%}
  with totals as (
    select
      {{ filed_key() }},
      product_name,
      reason,
      flag,
      if(flag is not null, filing_id, null) as outlier_filing,
      if(flag is not null, source_row, null) as outlier_row,
      count(*) as trades,
      sum(total_transaction_charge) as revenue,
      sum(mwh) as mwh,
      sum(if(energy_price is not null, mwh, null)) as priced_mwh,
      sum(mwh * energy_price) as energy_dollars,
      sum(kw_months) as kw_months,
      sum(if(capacity_price is not null, kw_months, null)) as priced_kw_months,
      sum(kw_months * capacity_price) as capacity_dollars
    from ({{ graded_sales() }})
    group by all
  ),

  lines as (select {{ contract_key() }}, contract_affiliate from contracts),

  by_contract as (
    select seller, buyer, tariff, agreement, bool_or(contract_affiliate) as is_affiliate
    from lines group by all
  ),

  by_buyer as (select seller, buyer, bool_or(contract_affiliate) as is_affiliate from lines group by all)

  select keyed.* replace (
    if(
      reason = 'counted' and coalesce(by_contract.is_affiliate, by_buyer.is_affiliate),
      'affiliate',
      reason
    ) as reason
  )
  from (select *, {{ contract_key() }} from totals) as keyed
  left join by_contract using (seller, buyer, tariff, agreement)
  left join by_buyer using (seller, buyer)
{%- endmacro %}
