# In this folder, with CLICKHOUSE_PASSWORD set (letters and digits, as it goes into a URL):
#   docker compose run relay run hourly
name: relay

services:
  clickhouse:
    image: clickhouse/clickhouse-server:25.8
    environment:
      CLICKHOUSE_DB: relay
      CLICKHOUSE_USER: relay
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?choose a password}
    ports: ["127.0.0.1:8123:8123"]
    volumes: ["clickhouse:/var/lib/clickhouse"]
    ulimits:
      nofile: 262144
    healthcheck:
      # By name, because the server that makes the database at first start listens on loopback.
      test: [CMD, wget, --quiet, --spider, "http://clickhouse:8123/ping"]
      interval: 2s
      retries: 60

  relay:
    build:
      context: ..
      dockerfile: cluster/Dockerfile
    env_file:
      - path: ../.env
        required: false
    environment:
      RELAY_HOME: /data
      RELAY_WAREHOUSE: clickhouse
      RELAY_CLICKHOUSE_URL: http://relay:${CLICKHOUSE_PASSWORD:?choose a password}@clickhouse:8123/relay
    volumes: ["home:/data"]
    shm_size: 1gb
    depends_on:
      clickhouse:
        condition: service_healthy

volumes:
  clickhouse:
  home:
