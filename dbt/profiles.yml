# relay_ray.warehouse.dbt sets these variables for the length of a run.
relay:
  target: duckdb
  outputs:
    duckdb:
      type: duckdb
      path: "{{ env_var('DBT_RELAY_PATH') }}"
      config_options: "{{ fromjson(env_var('DBT_RELAY_CONFIG', '{}')) | as_native }}"
      settings:
        TimeZone: UTC
        enable_progress_bar: false
    clickhouse:
      type: clickhouse
      driver: http
      host: "{{ env_var('DBT_RELAY_HOST') }}"
      port: "{{ env_var('DBT_RELAY_PORT') | as_number }}"
      secure: "{{ env_var('DBT_RELAY_SECURE') | as_bool }}"
      user: "{{ env_var('DBT_RELAY_USER') }}"
      password: "{{ env_var('DBT_ENV_SECRET_RELAY_PASSWORD') }}"
      schema: "{{ env_var('DBT_RELAY_DATABASE') }}"
      check_exchange: false
      custom_settings:
        join_use_nulls: 1  # or a missing value in an outer join becomes 0
        max_partitions_per_insert_block: 0
        select_sequential_consistency: 1
        async_insert: 0
