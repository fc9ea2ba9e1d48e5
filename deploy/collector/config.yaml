# The OpenTelemetry Collector in front of obagent. What it has acknowledged is on disk, and is sent
# on for as long as that takes.
extensions:
  bearertokenauth:
    token: ${env:OBAGENT_API_KEY}
  # The same key, as Langfuse's and LangSmith's SDKs send it.
  basicauth/langfuse:
    htpasswd:
      inline: obagent:${env:OBAGENT_API_KEY}
  bearertokenauth/langsmith:
    header: x-api-key
    scheme: ""
    token: ${env:OBAGENT_API_KEY}
  file_storage:
    directory: ${env:OTELCOL_QUEUE_DIR:-/var/lib/otelcol}
    fsync: true
    # The file never shrinks by itself, and the image has no /tmp to compact it in.
    compaction:
      on_start: true
      on_rebound: true
      cleanup_on_start: true
      directory: ${env:OTELCOL_QUEUE_DIR:-/var/lib/otelcol}
  health_check:
    endpoint: ${env:OTELCOL_HEALTH_ADDRESS:-0.0.0.0:13133}

receivers:
  otlp:
    # Half of obagent's own 64 MiB, so that nothing is accepted here and then refused there.
    protocols:
      grpc:
        endpoint: ${env:OTELCOL_GRPC_ADDRESS:-0.0.0.0:4317}
        max_recv_msg_size_mib: 32
        auth:
          authenticator: bearertokenauth
      http:
        endpoint: ${env:OTELCOL_HTTP_ADDRESS:-0.0.0.0:4318}
        max_request_body_size: 33554432
        auth:
          authenticator: bearertokenauth
  # A receiver has one path and one way to check a key, so each of these SDKs needs its own port.
  otlp/langfuse:
    protocols:
      http:
        endpoint: ${env:OTELCOL_LANGFUSE_ADDRESS:-0.0.0.0:4319}
        traces_url_path: /api/public/otel/v1/traces
        max_request_body_size: 33554432
        auth:
          authenticator: basicauth/langfuse
  otlp/langsmith:
    protocols:
      http:
        endpoint: ${env:OTELCOL_LANGSMITH_ADDRESS:-0.0.0.0:4320}
        traces_url_path: /otel/v1/traces
        max_request_body_size: 33554432
        auth:
          authenticator: bearertokenauth/langsmith

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024
    spike_limit_mib: 256

exporters:
  otlp_http:
    endpoint: ${env:OTELCOL_FORWARD_URL}
    headers:
      authorization: Bearer ${env:OTELCOL_FORWARD_KEY}
    compression: none
    retry_on_failure:
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 0s
    # Requests are never joined: obagent does that, and a request that stays apart cannot be lost
    # with a bad neighbour. A huge one is split, so that each piece is stored within the timeout.
    # When the queue is full, senders are told to retry.
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 4294967296
      num_consumers: 32
      batch:
        sizer: items
        min_size: 0
        max_size: 5000
        flush_timeout: 10ms

service:
  extensions:
    [bearertokenauth, basicauth/langfuse, bearertokenauth/langsmith, file_storage, health_check]
  telemetry:
    metrics:
      level: none
  pipelines:
    traces:
      receivers: [otlp, otlp/langfuse, otlp/langsmith]
      processors: [memory_limiter]
      exporters: [otlp_http]
    # obagent keeps the GenAI events among them.
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http]
