# program ──▶ otelcol ──▶ collector ──▶ clickhouse ◀── console
# `make up` writes the secrets to deploy/.env and starts this. See docs/reference/deploying.md.
name: obagent

x-service: &service
  restart: unless-stopped
  logging:
    driver: local

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-our-image: &our-image
  build:
    context: ..
    dockerfile: deploy/Dockerfile

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 60s

x-store: &store
  OBAGENT_HOST: 0.0.0.0
  OBAGENT_CLICKHOUSE: http://obagent:${CLICKHOUSE_PASSWORD:?run make up}@clickhouse:8123
  OBAGENT_METADATA: ${OBAGENT_METADATA:-}

services:
  otelcol:
    <<: [*service, *confined]
    image: otel/opentelemetry-collector-contrib:0.165.0
    command: [--config=/etc/otelcol-contrib/config.yaml]
    environment:
      OBAGENT_API_KEY: ${OBAGENT_API_KEY:?run make up}
      OTELCOL_FORWARD_URL: http://collector:4318
      # A key of its own: a refusal is final here, so changing the senders' key must not cause one.
      OTELCOL_FORWARD_KEY: ${OTELCOL_FORWARD_KEY:?run make up}
    ports:
      - 127.0.0.1:${OTLP_GRPC_PORT:-4317}:4317
      - 127.0.0.1:${OTLP_HTTP_PORT:-4318}:4318
      - 127.0.0.1:${LANGFUSE_PORT:-4319}:4319
      - 127.0.0.1:${LANGSMITH_PORT:-4320}:4320
    volumes:
      - ./collector/config.yaml:/etc/otelcol-contrib/config.yaml:ro
      - otelcol-queue:/var/lib/otelcol
    # Its image has no program to probe it with, so up.sh asks its port 13133 from outside.
    depends_on:
      otelcol-volume:
        condition: service_completed_successfully

  # A new volume belongs to root, and the Collector runs as 10001.
  otelcol-volume:
    <<: *our-image
    user: root
    network_mode: none
    entrypoint: [chown, "10001:10001", /var/lib/otelcol]
    volumes:
      - otelcol-queue:/var/lib/otelcol

  collector:
    <<: [*service, *confined, *our-image]
    command: [collector]
    environment:
      <<: *store
      OBAGENT_API_KEY: ${OTELCOL_FORWARD_KEY:?run make up}
      OBAGENT_OTLP_HTTP_PORT: "4318"
      OBAGENT_OTLP_GRPC_PORT: "off"
      OBAGENT_RETENTION_DAYS: ${OBAGENT_RETENTION_DAYS:-}
    # For named keys, which otelcol neither knows nor passes on.
    ports:
      - 127.0.0.1:${NAMED_KEYS_PORT:-4321}:4318
    volumes:
      - metadata:/var/lib/obagent
    tmpfs: [/tmp]
    stop_grace_period: 30s
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4318/healthz')"]
    depends_on:
      clickhouse:
        condition: service_healthy

  console:
    <<: [*service, *confined, *our-image]
    command: [console]
    environment:
      <<: *store
      OBAGENT_PORT: "8931"
      OBAGENT_CONSOLE_KEY: ${OBAGENT_CONSOLE_KEY:?run make up}
      OBAGENT_PUBLIC_URL: ${OBAGENT_PUBLIC_URL:-}
      OBAGENT_OIDC_ISSUER: ${OBAGENT_OIDC_ISSUER:-}
      OBAGENT_OIDC_CLIENT_ID: ${OBAGENT_OIDC_CLIENT_ID:-}
      OBAGENT_OIDC_CLIENT_SECRET: ${OBAGENT_OIDC_CLIENT_SECRET:-}
      OBAGENT_OIDC_DOMAINS: ${OBAGENT_OIDC_DOMAINS:-}
      OBAGENT_OIDC_ROLE: ${OBAGENT_OIDC_ROLE:-}
    ports:
      - 127.0.0.1:${CONSOLE_PORT:-8931}:8931
    volumes:
      - metadata:/var/lib/obagent
    tmpfs: [/tmp]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8931/healthz')"]
    # So that one of the two has made the tables before the other starts.
    depends_on:
      collector:
        condition: service_healthy

  clickhouse:
    <<: *service
    image: clickhouse/clickhouse-server:26.8.37.168
    environment:
      CLICKHOUSE_USER: obagent
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?run make up}
      CLICKHOUSE_READER_PASSWORD: ${CLICKHOUSE_READER_PASSWORD:?run make up}
    ports:
      - 127.0.0.1:${CLICKHOUSE_HTTP_PORT:-8123}:8123
    # Single files, since the image keeps files of its own in both folders.
    volumes:
      - clickhouse-data:/var/lib/clickhouse
      - ./clickhouse/logs.xml:/etc/clickhouse-server/config.d/obagent-logs.xml:ro
      - ./clickhouse/reader.xml:/etc/clickhouse-server/users.d/obagent-reader.xml:ro
    ulimits:
      nofile: 262144
    stop_grace_period: 60s
    healthcheck:
      <<: *health
      # By name: while it first sets itself up, a temporary server answers on loopback only.
      test: [CMD, wget, --spider, --quiet, "http://clickhouse:8123/ping"]

volumes:
  clickhouse-data:
  metadata:
  otelcol-queue:
