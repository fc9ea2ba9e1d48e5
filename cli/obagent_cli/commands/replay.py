"""`obagent replay`."""

import contextlib
import json
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import click

from obagent_cli.consent import confirm_deletion
from obagent_cli.errors import CannotRun
from obagent_cli.progress import progress
from obagent_evals.terminal import sanitize
from obagent_otel._export.backlog import Backlog, SegmentGroup, Undeliverable, replay, scan
from obagent_otel._export.batches import Limits
from obagent_otel._export.counters import counters
from obagent_otel._export.retry_policy import RetryPolicy
from obagent_otel._export.segments import Segment
from obagent_otel._export.target import Target
from obagent_otel._export.wal import Wal
from obagent_otel._plural import counted
from obagent_otel._settings import readers
from obagent_otel.config import SdkConfig, sdk_config


@click.command("replay", short_help="Send the spans that are waiting on disk.")
@click.option(
    "--from",
    "meant_for",
    type=readers.address,
    metavar="URL",
    help="Send this endpoint's backlog to the configured one.",
)
@click.option("--set-aside", is_flag=True, help="Use the spans that were permanently refused.")
@click.option("--discard", is_flag=True, help="Delete the spans instead of sending them.")
@click.option("--yes", is_flag=True, help="Do not ask before deleting.")
@click.option("--json", "as_json", is_flag=True, help="Print the counts as JSON.")
def command(
    meant_for: str | None, set_aside: bool, discard: bool, yes: bool, as_json: bool
) -> None:
    """Send the backlog of the configured endpoint. It is safe to interrupt, and to repeat.

    Exits 1 if some spans were refused or are still on disk, and 2 if the endpoint takes none.

    \b
    Examples:
      obagent replay
      obagent replay --set-aside
      OBAGENT_ENDPOINT=https://new.example.com obagent replay --from http://old.example.com:8931
    """
    config = sdk_config()
    if not config.endpoint and not (discard and meant_for):
        raise CannotRun(
            "No endpoint is set. Set OBAGENT_ENDPOINT; `obagent doctor` lists backlogs."
        )
    backlogs = scan(config.wal_dir)
    chosen = _choose(backlogs, config, meant_for)

    def pile(backlog: Backlog) -> SegmentGroup:
        return backlog.set_aside if set_aside else backlog.waiting

    paths = [path for backlog in chosen for path in pile(backlog).paths]
    total = sum(pile(backlog).spans for backlog in chosen)
    if discard and total and not yes:
        confirm_deletion(f"Delete {counted(total, 'span')} for good?")
    try:
        if discard:
            in_use = _discard(paths)
        elif paths:
            with progress("Sending", total, "Run it again to send the rest.") as show:
                in_use = _send(paths, config, show)
        else:
            in_use = 0
    except OSError as error:
        raise CannotRun(f"The WAL cannot be used: {error}. Run this as its owner.") from None

    counters.report(everything=True)
    stats = counters.stats(waiting=0)
    after = _choose(scan(config.wal_dir), config, meant_for)
    left = sum(pile(backlog).spans for backlog in after)
    unreadable = [problem for backlog in after for problem in backlog.unreadable]
    counts = {
        "delivered": stats.delivered,
        "discarded": total - left if discard else 0,
        "rejected": stats.rejected,
        "set_aside": stats.set_aside,
        "dropped": stats.dropped,
        "left": left,
    }
    if as_json:
        click.echo(json.dumps(counts))
    else:
        said = [
            f"{counted(n, 'span')} {outcome.replace('_', ' ')}"
            for outcome, n in counts.items()
            if n
        ]
        click.echo(f"{', '.join(said) or 'Nothing is waiting'}.")
    for note in (*unreadable, *_notes(backlogs, chosen, in_use, left > 0 and set_aside)):
        click.echo(sanitize(note), err=True)
    if left or unreadable or counters.losses:
        sys.exit(1)


def _choose(backlogs: list[Backlog], config: SdkConfig, meant_for: str | None) -> list[Backlog]:
    if meant_for is None:
        return [each for each in backlogs if each.folder.name == Target.of(config).name]
    url = Target.of(replace(config, endpoint=meant_for, protocol="", sources={})).url
    return [each for each in backlogs if each.endpoint in (meant_for, url)]


def _send(paths: list[Path], config: SdkConfig, show: Callable[[int], None]) -> int:
    """Gives the number of segments that another process holds."""
    target = Target.of(config)
    wal = Wal(config.wal_dir / target.name, target.url, config.wal_max_bytes)
    done = in_use = 0
    with contextlib.closing(RetryPolicy(target)) as retry_policy:
        for path in paths:
            if (segment := Segment.claim(path)) is None:
                in_use += path.exists()
                continue
            try:
                for spans in replay(segment, retry_policy, wal, Limits.of(config)):
                    done += spans
                    show(done)
            except Undeliverable as error:
                raise CannotRun(
                    f"{target.url} is not taking spans ({error.response.problem(target)}), after "
                    f"{counted(done, 'span')}. The rest stay on disk. "
                    f"{error.response.advice(target)}"
                ) from None
            finally:
                segment.close()
    return in_use


def _discard(paths: list[Path]) -> int:
    for path in paths:
        if segment := Segment.claim(path):
            segment.delete()
    return sum(path.exists() for path in paths)


def _notes(
    backlogs: list[Backlog], chosen: list[Backlog], in_use: int, refused_again: bool
) -> list[str]:
    notes = []
    if in_use:
        notes.append("A running program holds part of the backlog, and sends that part itself.")
    elif refused_again:
        notes.append("The endpoint still refuses those that are left; `obagent doctor` says why.")
    for other in backlogs:
        if other not in chosen and other.waiting.spans:
            spans = counted(other.waiting.spans, "span")
            notes.append(f"Not touched: {spans} meant for {other.endpoint}. See --from.")
    return notes
