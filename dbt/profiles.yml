# relay_ray.warehouse.dbt passes these variables in memory, so no password is written down.
relay:
  target: duckdb
  outputs:
    duckdb:
      type: duckdb
      path: "{{ var('path') }}"
      config_options: "{{ var('config') | as_native }}"
      settings:
        TimeZone: UTC
        enable_progress_bar: false
    clickhouse:
      type: clickhouse
      driver: http
      host: "{{ var('host') }}"
      port: "{{ var('port') | as_number }}"
      secure: "{{ var('secure') | as_bool }}"
      user: "{{ var('user') }}"
      password: "{{ var('password') }}"
      schema: "{{ var('database') }}"
      check_exchange: false
      custom_settings:
        join_use_nulls: 1  # or a missing price in an outer join becomes 0
