import os
import subprocess
import sys
import textwrap

from obagent_otel._export.backlog import scan
from obagent_otel.config import sdk_config

# What each program below starts with: a provider of its own, with our processor.
PRELUDE = """\
import os, sys, time
from opentelemetry.sdk.trace import TracerProvider
from obagent_otel import configure, flush
from obagent_otel.exporter import ObagentSpanProcessor, stats

provider = TracerProvider()
provider.add_span_processor(ObagentSpanProcessor())
tracer = provider.get_tracer("program")

def emit(*names):
    for name in names:
        tracer.start_span(str(name)).end()
"""


def program_text(source):
    return PRELUDE + textwrap.dedent(source)


def obagent(*arguments, **env):
    command = [sys.executable, "-m", "obagent_otel", *arguments]
    return subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, timeout=120, input=""
    )


def on_disk(kind="waiting"):
    return sum(getattr(backlog, kind).spans for backlog in scan(sdk_config().wal_dir))


def wal_files():
    return sorted(path for path in sdk_config().wal_dir.rglob("*") if path.is_file())


def numbered(count, start=0):
    return [str(number) for number in range(start, start + count)]


def once_each(names):
    """A request whose answer was lost is sent again, so a span may come twice."""
    return list(dict.fromkeys(names))
