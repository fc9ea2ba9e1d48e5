#!/bin/sh
# Starts the stack of compose.yaml, waits until it is healthy, and says how to use it.
set -eu
cd "$(dirname "$0")"

if ! docker compose version >/dev/null 2>&1; then
  echo "This needs Docker with its Compose plugin. Without Docker, run: obagent serve" >&2
  exit 2
fi

./secrets.sh .env
docker compose up --build --detach --wait
docker compose exec -T console python -c "
import urllib3
retries = urllib3.Retry(6, backoff_factor=0.5, status_forcelist=[503])
urllib3.request('GET', 'http://otelcol:13133/', retries=retries)
" 2>/dev/null || {
  echo "The OpenTelemetry Collector did not come up. Its log:" >&2
  docker compose logs --tail 20 otelcol >&2
  exit 1
}

cat <<END

The console is at http://$(docker compose port console 8931)
Sign in with OBAGENT_CONSOLE_KEY from $PWD/.env. For your program:

  export OBAGENT_ENDPOINT=http://$(docker compose port otelcol 4318)
  export OBAGENT_CONSOLE_URL=http://$(docker compose port console 8931)
  export \$(grep -E '^OBAGENT_(API|CONSOLE)_KEY=' '$PWD/.env')
END
