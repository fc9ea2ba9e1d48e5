"""A comparison as lines of plain text."""

from collections.abc import Iterator
from typing import Final

from obagent_console.modules.verdicts import wording
from obagent_console.modules.verdicts.comparison import Comparison, Finding, Side
from obagent_console.web.formats import clipped
from obagent_evals.statistics.estimates import Estimate

_MAX_DIFF_LINES: Final = 40
_MAX_FLIPS: Final = 10


def report(comparison: Comparison) -> list[str]:
    """The lines hold recorded text as it is: whoever prints them makes it harmless."""
    return [
        comparison.module_key,
        _side("A", comparison.a),
        _side("B", comparison.b),
        *details(comparison),
        *conclusion(comparison.finding),
    ]


def conclusion(finding: Finding) -> list[str]:
    return [f"{finding.verdict}: {wording.headline(finding)}.", wording.explanation(finding)]


def details(comparison: Comparison, *, with_verdicts: bool = True) -> list[str]:
    return [
        "",
        "Structure",
        *(f"  {line}" for line in _structure(comparison)),
        "",
        "Outcome, with 95% intervals",
        *(f"  {line}" for line in _table(comparison.findings, with_verdicts)),
        *_flips(comparison),
        "",
        *(f"Warning: {caution.message}" for caution in comparison.warnings),
    ]


def _side(letter: str, side: Side) -> str:
    version = side.version
    line = f"  {letter}  {version.id[:12]}  since {version.first_seen:%Y-%m-%d %H:%M} UTC"
    line += f", {version.instances:,} instances"
    if side.compared < version.instances:
        line += f", of which the latest {side.compared:,} are compared"
    left_out = ", ".join(f"{count:,} {why}" for why, count in side.left_out.items() if count)
    return f"{line}; left out: {left_out}" if left_out else line


def _structure(comparison: Comparison) -> Iterator[str]:
    if not comparison.changes:
        yield "Not known for both versions." if comparison.changes is None else "No difference."
    for change in comparison.changes or ():
        yield f"{change.part} {change.item}".rstrip()
        lines = wording.plain_diff(change)
        yield from (f"  {line}" for line in lines[:_MAX_DIFF_LINES])
        if len(lines) > _MAX_DIFF_LINES:
            yield f"  … and {len(lines) - _MAX_DIFF_LINES:,} more lines"


def _table(findings: list[Finding], with_verdicts: bool) -> Iterator[str]:
    rows = [("", "A", "B", "runs", "B − A", "")]
    for one in findings:
        a, b, unit = one.a, one.b, one.unit
        if a.mean or b.mean:
            change = wording.signed(one.difference.value if one.difference else None, unit)
            cells = (_cell(a.mean, unit), _cell(b.mean, unit), f"{a.runs:,}, {b.runs:,}", change)
            rows.append((one.metric, *cells, one.verdict if with_verdicts else ""))
        if a.p50 or b.p50:
            rows.append(("  p50", _cell(a.p50, unit), _cell(b.p50, unit), "", "", ""))
            rows.append(("  p95", _cell(a.p95, unit), _cell(b.p95, unit), "", "", ""))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _cell(estimate: Estimate | None, unit: str) -> str:
    value = wording.amount(estimate.value if estimate else None, unit)
    return f"{value} ({bounds})" if (bounds := wording.interval(estimate, unit)) else value


def _flips(comparison: Comparison) -> Iterator[str]:
    finding = comparison.finding
    if comparison.flipped:
        yield from ("", "Inputs that flipped")
    for flip in comparison.flipped[:_MAX_FLIPS]:
        a, b = (wording.instance_value(side.value, finding) for side in (flip.a, flip.b))
        yield f"  {a} → {b}  {clipped(wording.slots_gist(flip.slots), 70)}"
    if comparison.flipped and (more := finding.improved + finding.regressed - _MAX_FLIPS) > 0:
        yield f"  … and {more:,} more"
