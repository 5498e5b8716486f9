{% macro letters(text) -%}
  regexp_replace(upper({{ text }}), '[^A-Z0-9]', '', 'g')
{%- endmacro %}

{# The hubs of FERC's dictionary, each with whether it keeps the Western calendar. #}
{% macro hubs() -%}
  {%- set west = [
    'COB', 'Four Corners', 'Mead', 'Mid-Columbia (Mid-C)', 'NOB', 'NP15', 'NWMT', 'Palo Verde',
    'SP15', 'ZP26',
  ] -%}
  {%- set east = [
    'ADHUB', 'AEPGenHub', 'Cinergy (into)', 'Entergy (into)', 'FE Hub', 'Illinois Hub (MISO)',
    'Indiana Hub (MISO)', 'Michigan Hub (MISO)', 'Minnesota Hub (MISO)', 'NEPOOL (Mass Hub)',
    'NIHUB', 'PJM East Hub', 'PJM South Hub', 'PJM West Hub', 'SOCO (into)', 'TVA (into)',
  ] -%}
  select hub, {{ letters('hub') }} as spelling, hub in {{ west }} as is_west
  from (select unnest({{ west + east }}) as hub)
  union all
  select 'Mid-Columbia (Mid-C)', unnest(['MIDC', 'MIDCOLUMBIA']), true
{%- endmacro %}

{# NULL for an authority that is not listed, whose sales go by their time zone. #}
{% macro is_western(authority) -%}
  case
    when {{ authority }} in (
      'AESO', 'AVA', 'AVRN', 'AZPS', 'BANC', 'BCHA', 'BCTC', 'BPAT', 'CHPD', 'CISO', 'DEAA', 'DOPD',
      'EPE', 'GCPD', 'GRIF', 'GRMA', 'GWA', 'HGMA', 'IID', 'IPCO', 'LDWP', 'NEVP', 'NWMT', 'PACE',
      'PACW', 'PGE', 'PNM', 'PSCO', 'PSEI', 'SCL', 'SMUD', 'SPPC', 'SRP', 'TEPC', 'TIDC', 'TPWR',
      'WACM', 'WALC', 'WAUW'
    ) then true
    when {{ authority }} in ('ERCO', 'ISNE', 'MISO', 'NYIS', 'PJM', 'SOCO', 'SWPP', 'TVA') then false
  end
{%- endmacro %}
