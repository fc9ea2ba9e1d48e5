"""`obagent lint`."""

import re
import sys
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Final

import click

from obagent_cli.errors import CannotRun
from obagent_cli.files import read_bytes
from obagent_cli.output import echo_json
from obagent_evals.terminal import echo_lines, sanitize
from obagent_otel._plural import counted

if TYPE_CHECKING:
    from obagent_cli.linting import Finding
    from obagent_semconv.otlp_json import Decoded

_MAX_BYTES: Final = 256 << 20
_JSON_OBJECT: Final = re.compile(rb'\s*\{\s*["}]')


@click.command("lint", short_help="Say how a file of spans is read, and check it.")
@click.argument(
    "file", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
)
@click.option("--json", "as_json", is_flag=True, help="Print every problem, as JSON.")
def command(file: Path, as_json: bool) -> None:
    """Say which dialect reads the spans in FILE, what they lack, and what is wrong with their
    obagent.* attributes. It needs no server.

    FILE holds whole traces: OTLP as protobuf, JSON or JSON lines, or Tempo's or Jaeger's JSON.
    - is standard input, and a name that ends in .gz is decompressed. Exits 1 if there are problems
    or no spans.

    \b
    Example:
      obagent lint traces.jsonl
    """
    from obagent_cli.dialect_report import tally
    from obagent_cli.linting import lint

    decoded = _decode(file, read_bytes(file, _MAX_BYTES, "Lint a few traces of it."))
    report, tallies = lint(decoded), tally(decoded.request)
    if as_json:
        problems = [finding._asdict() for finding in report.problems]
        document = report._asdict() | {"problems": problems, "dialects": [*map(asdict, tallies)]}
        echo_json(document)
    else:
        for each in tallies:
            echo_lines(each.lines())
        _print_problems(report.problems)
        found = counted(len(report.problems), "problem") if report.problems else "No problems"
        spans, modules = counted(report.spans, "span"), counted(report.modules, "module")
        click.echo(f"{found} in {spans}, with {modules} declared.")
    if report.problems:
        sys.exit(1)


def _decode(path: Path, content: bytes) -> "Decoded":
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    from obagent_semconv.otlp_json import Decoded, NotOtlp
    from obagent_semconv.trace_files import LinesReader

    # A request in protobuf begins with the byte of a line feed, and so may JSON.
    if content.startswith(b"\n"):
        try:
            return Decoded(ExportTraceServiceRequest.FromString(content), [])
        except DecodeError:
            if not _JSON_OBJECT.match(content):
                raise CannotRun(
                    f"{path} is neither JSON nor a whole OTLP trace request in protobuf. "
                    "It may be cut short."
                ) from None
    try:
        return LinesReader(content, first_line=1).read()
    except NotOtlp as error:
        raise CannotRun(f"{path}: {sanitize(str(error))}") from None


def _print_problems(problems: "list[Finding]") -> None:
    """A producer makes the same mistake on every run, so each is printed once."""
    alike = defaultdict(list)
    for problem in problems:
        alike[problem.attribute, problem.message].append(problem)
    for first, *others in alike.values():
        click.echo(sanitize(f"{first.attribute[:200]} {first.message}".lstrip()))
        place = f'in "{first.span_name[:100]}" (span {first.span_id} of trace {first.trace_id})'
        more = f", and {len(others):,} more" if others else ""
        if first.span_id or first.span_name:
            click.echo(f"  {sanitize(place)}{more}")
