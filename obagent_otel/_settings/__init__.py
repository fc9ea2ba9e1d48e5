"""What stands behind `obagent_otel.config`: the table of settings, and how values are found."""
