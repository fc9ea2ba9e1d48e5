"""A comparison as lines of plain text."""

from collections.abc import Iterator, Sequence
from typing import Final

from obagent_console.modules.verdicts import descriptions
from obagent_console.modules.verdicts.changes import Change
from obagent_console.modules.verdicts.comparison import ChangedModule, Comparison, Side
from obagent_console.web.formats import clipped
from obagent_evals.comparison import wording
from obagent_evals.comparison.report import conclusion, consistency, table

_MAX_DIFF_LINES: Final = 40
_MAX_FLIPS: Final = 10
_MAX_MODULES: Final = 30


def report(comparison: Comparison) -> list[str]:
    """The lines hold recorded text as it is: whoever prints them makes it harmless."""
    return [
        comparison.module_key,
        _side("A", comparison.a),
        _side("B", comparison.b),
        *([f"  {comparison.note}"] if comparison.note else []),
        *details(comparison),
    ]


def details(comparison: Comparison) -> list[str]:
    finding = comparison.finding
    withdrawn = [
        f"No verdict on {wording.metric_name(one.metric)}: {one.no_verdict}"
        for one in comparison.findings
        if one.no_verdict not in ("", finding.no_verdict)
    ]
    return [
        "",
        "Structure",
        *(f"  {line}" for line in _structure(comparison.changes)),
        *_modules(comparison.modules),
        "",
        "Outcome, with 95% intervals",
        *(f"  {line}" for line in (*table(comparison.findings), *withdrawn, *consistency(finding))),
        *_flips(comparison),
        "",
        *(f"Warning: {one.message}" for one in comparison.warnings),
        *conclusion(finding),
    ]


def _side(letter: str, side: Side) -> str:
    version = side.version
    line = f"  {letter}  {version.label}  since {version.first_seen:%Y-%m-%d %H:%M} UTC"
    line += f", {version.instances:,} instance{'s' * (version.instances != 1)}"
    if side.compared < version.instances:
        line += f", of which the latest {side.compared:,} are compared"
    left_out = ", ".join(f"{count:,} {why}" for why, count in side.left_out.items() if count)
    return f"{line}; left out: {left_out}" if left_out else line


def _structure(changes: Sequence[Change] | None) -> Iterator[str]:
    if not changes:
        yield "Not known for both versions." if changes is None else "No difference."
    for change in changes or ():
        yield f"{change.part} {change.item}".rstrip()
        lines = descriptions.plain_diff(change)
        yield from (f"  {line}" for line in lines[:_MAX_DIFF_LINES])
        if len(lines) > _MAX_DIFF_LINES:
            yield f"  … and {len(lines) - _MAX_DIFF_LINES:,} more lines"


def _modules(modules: Sequence[ChangedModule]) -> Iterator[str]:
    if modules:
        yield from ("", "Modules that changed, each judged on its own instances")
    for module in modules[:_MAX_MODULES]:
        if module.a is None or module.b is None:
            yield f"  {module.module_key}  ran only in {'B' if module.a is None else 'A'}"
            continue
        yield f"  {module.module_key}  {module.a[:12]} → {module.b[:12]}"
        if found := module.finding:
            change = wording.signed(
                found.difference.value if found.difference else None, found.unit
            )
            yield f"    {wording.verdict_name(found)} on {found.metric}, {change}"
            yield from (f"    {line}" for line in _structure(module.changes))
    if len(modules) > _MAX_MODULES:
        yield f"  … and {len(modules) - _MAX_MODULES:,} more"


def _flips(comparison: Comparison) -> Iterator[str]:
    finding = comparison.finding
    if comparison.flipped:
        yield from ("", "Inputs that flipped")
    for flip in comparison.flipped[:_MAX_FLIPS]:
        a, b = (wording.flip_value(flip, side, finding) for side in (0, 1))
        shown = descriptions.slots_gist(flip.slots) or f"run {flip.b.run_id}"
        yield f"  {a} → {b}  {clipped(shown, 70)}"
    if comparison.flipped and (more := finding.improved + finding.regressed - _MAX_FLIPS) > 0:
        yield f"  … and {more:,} more"
