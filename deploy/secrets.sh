#!/bin/sh
# Adds each secret that the given file lacks, and keeps those that it has.
set -eu

umask 077
touch "$1"
for name in OBAGENT_API_KEY OBAGENT_CONSOLE_KEY OTELCOL_FORWARD_KEY CLICKHOUSE_PASSWORD \
  CLICKHOUSE_READER_PASSWORD; do
  # One that is commented out or empty is missing to Compose, which takes the last line.
  if ! grep -q "^[^#]*$name *= *[^[:space:]]" "$1"; then
    # An editor may have left the last line open.
    [ -z "$(tail -c 1 "$1")" ] || echo >>"$1"
    echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')" >>"$1"
  fi
done
