"""The implementation of `obagent_otel.config`: the table of settings, and how each is resolved."""
