"""The list of judges, a judge's page, its form, and the blind rating that checks it."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from obagent_collector.store.reader import Reader
from obagent_console.judges import api, storage
from obagent_console.judges.cases import Row, read_cases
from obagent_console.judges.queries import JudgedInstances
from obagent_console.judges.report import Report, find_report, with_agreement
from obagent_console.modules.queries import OUTCOMES_OF_MODULE, read_structures
from obagent_console.modules.traffic import OF_MODULE
from obagent_console.run.values import ValueRenderer
from obagent_console.scores.rating import rating_scale
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.language import _
from obagent_console.web.projects import ProjectReader
from obagent_console.web.templating import page
from obagent_console.web.urls import this_url
from obagent_evals.comparison import wording
from obagent_evals.judges import rubrics
from obagent_evals.judges.evidence import record_of
from obagent_evals.judges.judgements import RATING_SUFFIX, NoScore
from obagent_evals.statistics.correction import ENOUGH_RATINGS

router = APIRouter(include_in_schema=False)


@router.get("/judges")
def judges(
    request: Request, reader: ProjectReader, metadata: TheMetadata, key: str = ""
) -> Response:
    found = api.list_(reader, metadata, key).judges
    may_run = request.app.state.settings.allow_models
    return page(request, "judges/list.html", judges=found, key=key, may_run=may_run)


@router.get("/judge")
def judge(
    request: Request,
    reader: TheReader,
    metadata: TheMetadata,
    key: str,
    name: str,
    version: str = "",
) -> Response:
    report = with_agreement(reader, find_report(reader, metadata, key, name, version))
    judged = JudgedInstances(reader, key, name, report.version)
    return page(
        request,
        "judges/page.html",
        report=report,
        rubric=_rubric_and_parts(reader, report)[0],
        scored=judged.latest(scored=True),
        unscored=judged.latest(scored=False),
        may_run=request.app.state.settings.allow_models,
        enough=ENOUGH_RATINGS,
        wording=wording,
    )


@router.get("/judge/edit")
def edit(
    request: Request, reader: TheReader, metadata: TheMetadata, key: str = "", name: str = ""
) -> Response:
    saved = storage.find_judge(metadata, reader.projects, key, name)
    given = saved.judge.model_dump() if saved else {"module_key": key}
    return page(request, "judges/form.html", given=given, rubrics=rubrics)


@router.get("/judge/rate")
def rate(
    request: Request,
    reader: TheReader,
    metadata: TheMetadata,
    key: str,
    name: str,
    of: Annotated[list[str], Query(default_factory=list)],
    version: str = "",
    at: Annotated[str, Query(pattern="^([0-9a-f]{32}-[0-9a-f]{16})?$")] = "",
) -> Response:
    """`of` names versions of the module. The default is the latest two that have scores."""
    report = find_report(reader, metadata, key, name, version)
    judged = JudgedInstances(reader, key, name, report.version)
    every = judged.by_version()
    sides = [one for one in every if one["version"] in of] or every[:2]
    if not at and (drawn := judged.draw(sides)):
        return RedirectResponse(this_url(at="{trace_id}-{inst_id}".format(**drawn)), 303)
    rubric, sees = _rubric_and_parts(reader, report)
    trace_id, _dash, inst_id = at.partition("-")
    cases = read_cases(reader, [{"trace_id": trace_id, "inst_id": inst_id}], sees) if at else []
    found = [case for case in cases if case["module_key"] == key]
    if at and not found:
        raise HTTPException(404, _("This instance has been deleted."))
    return page(
        request,
        "judges/rate.html",
        report=report,
        rubric=rubric,
        case=found[0] if found else None,
        record=_record(found[0], sees) if found else {},
        rating=rating_scale(reader, metadata, name, report.project),
        rating_name=name + RATING_SUFFIX,
        # Only the total: a count for each version would reveal the one that was just rated.
        rated=sum(one["rated"] for one in sides),
        render=ValueRenderer(),
    )


def _rubric_and_parts(reader: Reader, report: Report) -> tuple[str, list[str]]:
    """The rubric, and what the judge sees. A function has no rubric."""
    if report.live and report.version in ("", report.live.version):
        saved = report.live.definition.judge()
        return saved.rubric, list(saved.sees)
    found = reader.query(
        f"SELECT fingerprint FROM {OUTCOMES_OF_MODULE} WHERE {OF_MODULE} "
        "AND startsWith(fingerprint, {version:String}) LIMIT 1",
        {"key": report.own_key, "version": report.version},
    )
    known = read_structures(reader, report.own_key, [row["fingerprint"] for row in found])
    structure: Any = next((one.structure for one in known.values()), None)
    if not (isinstance(structure, dict) and isinstance(structure.get("sees"), list)):
        return "", ["flow"]
    return rubrics.rubric_in(str(structure.get("system_prompt", ""))), structure["sees"]


def _record(case: Row, sees: list[str]) -> Row:
    try:
        return record_of(case, sees)
    except NoScore:
        # A function may have scored what a rubric's judge would have skipped.
        return {"input": case["slots"], "output": case["output"]}
