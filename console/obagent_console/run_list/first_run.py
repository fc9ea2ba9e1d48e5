"""What an empty console shows: the lines that send a first run to this very server."""

import json
import shlex
from typing import Final, NamedTuple

from fastapi import Request, Response

from obagent_collector.settings import Settings
from obagent_console.rendering.code import code
from obagent_console.web.language import _
from obagent_console.web.templating import page
from obagent_console.web.urls import own_address

_PYTHON: Final = """\
import obagent_otel
from obagent_otel import observe

obagent_otel.configure(endpoint={endpoint})


@observe.code
def greet(name: str) -> str:
    return f"Hello, {{name}}!"


with observe.run("hello", objective="Send a first run"):
    greet("world")
    # LangChain and LangGraph calls in this block are recorded too.
"""
_CURL: Final = """\
NOW=$(date +%s)000000000
curl {address} -H 'Content-Type: application/json' {key}-d '{{
  "resourceSpans": [{{"scopeSpans": [{{"spans": [{{
    "traceId": "'$(openssl rand -hex 16)'", "spanId": "'$(openssl rand -hex 8)'",
    "name": "Send a first run", "startTimeUnixNano": "'$NOW'", "endTimeUnixNano": "'$NOW'",
    "attributes": [{{"key": "obagent.module_key", "value": {{"stringValue": "hello"}}}}]
  }}]}}]}}]
}}'
"""
# Where `obagent collector` listens unless it is told otherwise.
_COLLECTOR: Final = "http://localhost:4318"


class Snippet(NamedTuple):
    name: str
    title: str
    advice: str
    language: str
    source: str


def first_run_page(request: Request) -> Response:
    settings: Settings = request.app.state.settings
    endpoint = own_address(request) if settings.receives else _COLLECTOR
    needs_key = bool(settings.api_keys)
    return page(
        request,
        "run_list/first_run.html",
        snippets=_snippets(endpoint, needs_key),
        needs_key=needs_key,
        receives=settings.receives,
        code=code,
    )


def _snippets(endpoint: str, needs_key: bool) -> list[Snippet]:
    variables = [
        f"export OTEL_EXPORTER_OTLP_ENDPOINT={shlex.quote(endpoint)}",
        "export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf",
    ]
    if needs_key:
        header = '"Authorization=Bearer%20$OBAGENT_API_KEY"'
        variables.append(f"export OTEL_EXPORTER_OTLP_HEADERS={header}")
    key = '\\\n  -H "Authorization: Bearer $OBAGENT_API_KEY" ' if needs_key else ""
    return [
        Snippet(
            "python",
            "Python",
            _("Run this wherever obagent-otel is installed."),
            "python",
            _PYTHON.format(endpoint=json.dumps(endpoint)),
        ),
        Snippet(
            "otel",
            "OpenTelemetry",
            _("For a program that already traces its model calls, in any language."),
            "bash",
            "\n".join(variables) + "\n",
        ),
        Snippet(
            "curl",
            "curl",
            _("One attribute makes any span a module."),
            "bash",
            _CURL.format(address=shlex.quote(f"{endpoint}/v1/traces"), key=key),
        ),
    ]
