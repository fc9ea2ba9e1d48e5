"""Findings as lines of plain text. They hold recorded text: sanitize them to print them."""

from collections.abc import Iterator, Sequence

from obagent_evals import terminal
from obagent_evals.comparison import wording
from obagent_evals.comparison.findings import Finding
from obagent_evals.statistics.estimates import Estimate


def conclusion(finding: Finding) -> list[str]:
    if finding.no_verdict:
        return [f"No verdict. {finding.no_verdict}"]
    return [f"{finding.verdict}: {wording.headline(finding)}.", wording.explanation(finding)]


def table(findings: Sequence[Finding]) -> list[str]:
    rows = [("", "A", "B", "runs", "B − A", "")]
    for one in findings:
        a, b, unit = one.a, one.b, one.unit
        if a.mean or b.mean:
            change = wording.signed(one.difference.value if one.difference else None, unit)
            cells = (_cell(a.mean, unit), _cell(b.mean, unit), f"{a.runs:,}, {b.runs:,}", change)
            verdict: str = "" if one.no_verdict else one.verdict
            if one.judge and verdict:
                verdict += ", corrected" if one.judge.is_corrected else ", unchecked judge"
            rows.append((one.metric, *cells, verdict))
        if a.p50 or b.p50:
            rows.append(("  p50", _cell(a.p50, unit), _cell(b.p50, unit), "", "", ""))
            rows.append(("  p95", _cell(a.p95, unit), _cell(b.p95, unit), "", "", ""))
    return terminal.table(rows)


def consistency(finding: Finding) -> Iterator[str]:
    for letter, figure in (("A", finding.a), ("B", finding.b)):
        if figure.consistency:
            yield f"{letter}: {wording.consistency(figure.consistency)}"


def _cell(estimate: Estimate | None, unit: str) -> str:
    value = wording.amount(estimate.value if estimate else None, unit)
    return f"{value} ({bounds})" if (bounds := wording.interval(estimate, unit)) else value
