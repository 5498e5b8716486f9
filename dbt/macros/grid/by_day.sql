{# A table whose stale days are replaced by the model's rows.
   dbt's incremental strategies would need a ClickHouse partition for each day, and leave a table
   behind whenever a run is killed. #}

{% materialization by_day, adapter='duckdb' %}
  {% call statement('main') %}
    create table if not exists {{ this }} as select * from ({{ sql }}) limit 0;
    delete from {{ this }} where {{ stale('day') }};
    insert into {{ this }} select * from ({{ sql }}) order by day, {{ config.get('order_by') }};
  {% endcall %}
  {% do adapter.commit() %}
  {{ return({'relations': [this.incorporate(type='table')]}) }}
{% endmaterialization %}

{# Whole months are assembled aside and swapped in, so a reader never meets half of one. #}
{% materialization by_day, adapter='clickhouse' %}
  {% set next = this.incorporate(path={'identifier': 'relay_next_' ~ this.identifier}) %}
  {% do run_query('drop table if exists ' ~ next ~ ' sync') %}
  {% call statement('main') %}
    create table {{ next }} engine = MergeTree
    partition by toYYYYMM(day) order by ({{ config.get('order_by') }})
    as {{ sql }}
  {% endcall %}
  {% do run_query('create table if not exists ' ~ this ~ ' as ' ~ next) %}
  {% set months = run_query('select distinct toYYYYMM(day) from ' ~ next).rows | map('first') | list %}
  {% if months %}
    {% call statement('keep') %}
      insert into {{ next }} select * from {{ this }}
      where toYYYYMM(day) in ({{ months | join(', ') }}) and not {{ stale('day') }}
    {% endcall %}
    {% call statement('swap') %}
      alter table {{ this }}
      {% for month in months %} replace partition {{ month }} from {{ next }}{{ ',' if not loop.last }}{% endfor %}
    {% endcall %}
  {% endif %}
  {% do run_query('drop table ' ~ next ~ ' sync') %}
  {{ return({'relations': [this.incorporate(type='table')]}) }}
{% endmaterialization %}
