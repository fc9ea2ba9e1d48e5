"""Why a module fails, as JSON."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Response

from obagent_console.failures.analysis import Analysis, FailureQuery, analyse
from obagent_console.run.loading import TheRuns
from obagent_console.web import formats
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.responses import ExactJSON

router = APIRouter(prefix="/api", tags=["Modules"])


@dataclass(kw_only=True)
class ReportedAnalysis(Analysis):
    """`report` is the same as lines of plain text."""

    report: list[str]


@router.get("/failures", response_model=ReportedAnalysis, summary="Say why a module fails")
def failures(
    reader: TheReader, runs: TheRuns, metadata: TheMetadata, query: Annotated[FailureQuery, Query()]
) -> Response:
    """Its latest failures by where they began, and what is associated with failing.

    `/api/dataset` with the same parameters and a `cause` gives the instances with that cause.
    """
    found = analyse(reader, runs, metadata, query).analysis
    return ExactJSON(ReportedAnalysis(**vars(found), report=list(_report(found))))


def _report(found: Analysis) -> Iterator[str]:
    yield f"{found.failures:,} of {found.instances:,} instances {found.failing}."
    if found.groups:
        yield "Where they began:"
    for group in found.groups:
        error = group.error or "no error was raised"
        yield f"  {group.failures:,} in {group.type} {group.name}: {error} (cause {group.cause})"
    if found.associations:
        yield "Associated with failing, which need not be the cause:"
    elif found.failures and found.tested:
        yield f"Nothing is associated with failing beyond chance. Traits tested: {found.tested:,}."
    elif found.failures:
        yield "There are too few instances, or they are too alike, to test for associations."
    for one in found.associations:
        shares = one.failures / one.instances, one.other_failures / one.others
        own, others = map(formats.percent, shares)
        text = "; also: ".join([one.text, *one.same_as])
        yield f"  {text} (cause {one.cause})"
        yield f"    {own} of these {one.instances:,} fail, and {others} of the rest."
