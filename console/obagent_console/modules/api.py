"""Modules, their versions, and the comparison of two, as JSON."""

import time
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Final

from fastapi import APIRouter, Query, Response

from obagent_collector.store.reader import Reader
from obagent_console.modules import queries as modules
from obagent_console.modules.queries import Module, Version
from obagent_console.modules.verdicts.churn import Churn
from obagent_console.modules.verdicts.comparison import Comparison, compare
from obagent_console.modules.verdicts.history import History
from obagent_console.modules.verdicts.report import report
from obagent_console.run.loading import TheRuns
from obagent_console.web.answers import ExactJSON
from obagent_console.web.dependencies import TheReader

router = APIRouter(prefix="/api", tags=["Modules"])

Key = Annotated[str, Query(description="The module's whole key.")]
Offset = Annotated[int, Query(ge=0, le=1_000_000)]
_SETTLING_WAIT_S: Final = 3


@dataclass(kw_only=True)
class ModuleList:
    modules: list[Module]
    next_offset: int | None


@dataclass(kw_only=True)
class Versions:
    """`structures` has those of the latest versions, by their id."""

    module_key: str
    versions: list[Version]
    structures: dict[str, Any]
    churn: Churn | None


@dataclass(kw_only=True)
class ReportedComparison(Comparison):
    """`report` is the same as lines of plain text."""

    report: list[str]


@router.get("/modules", response_model=ModuleList, summary="List modules")
def module_list(
    reader: TheReader,
    q: Annotated[str, Query(description="Text in the key or the title.")] = "",
    since: datetime | None = None,
    order: modules.Order = "key",
    offset: Offset = 0,
) -> Response:
    """Every module with its figures, over finished instances outside trials."""
    found = modules.read_modules(reader, text=q, since=since, order=order, offset=offset)
    more = offset + modules.PAGE_SIZE if len(found) > modules.PAGE_SIZE else None
    return ExactJSON(ModuleList(modules=found[: modules.PAGE_SIZE], next_offset=more))


@router.get("/versions", response_model=Versions, summary="List a module's versions")
def versions(
    reader: TheReader,
    runs: TheRuns,
    key: Key,
    version: Annotated[str, Query(description="Only the version with this prefix.")] = "",
) -> Response:
    """The newest first. An undeclared module's variants stand for its versions."""
    history = History(reader, runs, key)
    listed = [history.named(version)] if version else history.versions
    latest = listed[:20]
    known = zip(latest, history.definitions(latest), strict=True)
    return ExactJSON(
        Versions(
            module_key=key,
            versions=listed,
            structures={version.id: one.structure for version, one in known if one},
            churn=history.churning(),
        )
    )


@router.get("/compare", response_model=ReportedComparison, summary="Compare two versions")
def comparison(
    reader: TheReader,
    runs: TheRuns,
    key: Key,
    a: Annotated[str, Query(description="A version or its prefix; else the one before B.")] = "",
    b: Annotated[str, Query(description="A version or its prefix; else the newest.")] = "",
    metric: Annotated[str, Query(description="Or latency, tokens, cost, or a score.")] = "success",
    lower_is_better: Annotated[bool, Query(description="For a score such as errors.")] = False,
    wait: Annotated[bool, Query(description="First let what was just sent settle.")] = False,
) -> Response:
    """The difference in structure and in outcome, and a verdict for B against A."""
    if wait:
        let_settle(reader)
    found = compare(
        reader, History(reader, runs, key), a, b, metric, lower_is_better=lower_is_better
    )
    return ExactJSON(ReportedComparison(**vars(found), report=report(found)))


def let_settle(reader: Reader) -> None:
    """Totals and scores join their instances a moment after they are stored."""
    deadline = time.monotonic() + _SETTLING_WAIT_S
    while reader.unsettled() and time.monotonic() < deadline:
        time.sleep(0.05)
