# Makes modules of app.py's spans on their way to obagent.
#
#   obagent serve --otlp-http-port off --otlp-grpc-port off
#   otelcol-contrib --config collector.yaml
#   python app.py
receivers:
  otlp:
    protocols:
      http:
        endpoint: ${env:OTELCOL_HTTP_ADDRESS:-127.0.0.1:4318}

processors:
  transform:
    error_mode: ignore
    trace_statements:
      - conditions:
          - IsMatch(span.name, "^(handle_ticket|step[.].+)$")
        statements:
          # This line alone makes a module. The rest fill in its input and output.
          - set(span.attributes["obagent.module_key"], Concat([resource.attributes["service.name"], span.name], "."))
          - set(span.attributes["obagent.slots"]["question"], span.attributes["app.question"]) where span.attributes["app.question"] != nil
          - set(span.attributes["obagent.output"], span.attributes["app.result"]) where span.attributes["app.result"] != nil

exporters:
  otlp_http:
    endpoint: ${env:OBAGENT_ENDPOINT:-http://127.0.0.1:8931}

service:
  telemetry:
    metrics:
      level: none
  pipelines:
    traces:
      receivers: [otlp]
      processors: [transform]
      exporters: [otlp_http]
