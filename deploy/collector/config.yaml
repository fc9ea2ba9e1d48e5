# The OpenTelemetry Collector in front of obagent. What it has acknowledged is on disk, and is sent
# on for as long as that takes.
extensions:
  bearertokenauth:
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
  extensions: [bearertokenauth, file_storage, health_check]
  telemetry:
    metrics:
      level: none
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http]
