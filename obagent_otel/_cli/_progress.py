"""Progress of a long command, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from obagent_otel._cli._errors import CannotRun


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
