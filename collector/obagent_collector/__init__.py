"""OTLP in, ClickHouse rows out: receivers, projection and the store."""
