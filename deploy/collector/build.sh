#!/bin/sh
# Builds the Collector of builder.yaml with the official builder, once for each version of that
# file, and prints the binary's path. Needs Go.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
manifest="$here/builder.yaml"
release=$(sed -n 's/^  version: //p' "$manifest")
cache="$(dirname "$(dirname "$here")")/.cache"
binary="$cache/otelcol-$release-$(cksum <"$manifest" | cut -d ' ' -f 1)"

if [ ! -x "$binary" ]; then
  mkdir -p "$cache"
  scratch=$(mktemp -d "$cache/otelcol-build.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
  GOFLAGS=-buildvcs=false go run "go.opentelemetry.io/collector/cmd/builder@v$release" \
    --config "$manifest" >&2
  mv build/otelcol "$binary"
fi
echo "$binary"
