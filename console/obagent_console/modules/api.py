"""Modules, their versions, and the comparison of two, as JSON."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from obagent_console.modules import queries as modules
from obagent_console.modules.queries import Module, Version
from obagent_console.modules.verdicts.churn import Churn
from obagent_console.modules.verdicts.comparison import Comparison, compare, success_of
from obagent_console.modules.verdicts.history import History
from obagent_console.modules.verdicts.report import report
from obagent_console.modules.verdicts.sides import CompareQuery, choose_sides
from obagent_console.reads.settling import wait_for_settling
from obagent_console.run.loading import TheRuns
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.responses import ExactJSON
from obagent_evals.comparison.findings import Figure

router = APIRouter(prefix="/api", tags=["Modules"])

Key = Annotated[str, Query(description="The module's whole key.")]
Offset = Annotated[int, Query(ge=0, le=1_000_000)]


@dataclass(kw_only=True)
class ModuleList:
    modules: list[Module]
    next_offset: int | None


@dataclass(kw_only=True)
class Versions:
    """`structures` has those of the latest versions, by their id. `success` is the first's."""

    module_key: str
    versions: list[Version]
    structures: dict[str, Any]
    churn: Churn | None
    success: Figure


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
    start = since.isoformat() if since else ""
    found = modules.read_modules(reader, text=q, since=start, order=order, offset=offset)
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
    history = History.of_known(reader, runs, key)
    listed = [history.named(version)] if version else history.versions
    latest = listed[:20]
    known = zip(latest, history.structures(latest), strict=True)
    return ExactJSON(
        Versions(
            module_key=key,
            versions=listed,
            structures={version.id: one.structure for version, one in known if one},
            churn=history.churning(),
            success=success_of(reader, key, listed[0]),
        )
    )


@router.get("/compare", response_model=ReportedComparison, summary="Compare two versions")
def comparison(
    reader: TheReader, runs: TheRuns, metadata: TheMetadata, query: Annotated[CompareQuery, Query()]
) -> Response:
    """The difference in structure and in outcome, and a verdict for B against A.

    With no `environment`, the busiest counts, unless both `a` and `b` are given.
    """
    if query.wait:
        wait_for_settling(reader)
    found = compare(reader, runs, metadata, choose_sides(reader, runs, query), query.question)
    return ExactJSON(ReportedComparison(**vars(found), report=report(found)))
