"""Progress of a long command, on standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import click

from obagent_cli.errors import CannotRun
from obagent_evals.terminal import sanitize

# The total is known only once the server has begun, so the bar counts thousandths.
_WHOLE = 1000


@contextmanager
def progress(label: str, total: int, interrupted: str) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes the amount done so far. Ctrl-C ends with `interrupted`."""
    try:
        with click.progressbar(
            length=max(total, 1), label=label, file=sys.stderr, hidden=not sys.stderr.isatty()
        ) as bar:
            yield lambda done: bar.update(min(done, total) - bar.pos)
    except KeyboardInterrupt:
        raise CannotRun(f"Interrupted. {interrupted}") from None


def follow(
    label: str, request: AbstractContextManager[Iterable[bytes]], advice: str
) -> dict[str, Any]:
    """Shows a server's job to its end, and gives the last value of each thing that it reported.

    `advice` is for a job that fails or is interrupted.
    """
    report: dict[str, Any] = {"done": 0, "total": 0}
    with progress(label, _WHOLE, advice) as show, request as lines:
        for line in lines:
            report |= json.loads(line)
            show(
                _WHOLE
                if "finished" in report
                else _WHOLE * report["done"] // (report["total"] or 1)
            )
    if "finished" not in report:
        raise CannotRun(f"{sanitize(report.get('error', 'The server stopped early.'))} {advice}")
    return report
