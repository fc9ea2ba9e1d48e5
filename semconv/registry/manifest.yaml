name: obagent
description: Attributes that make an OpenTelemetry span a versioned module of an AI agent.
schema_url: https://obagent-otel.example/schemas/1.0.0
stability: stable
