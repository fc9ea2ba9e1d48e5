"""Two versions or releases compared, and the agents that have releases to compare."""

from typing import Annotated, NamedTuple

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.modules.queries import Version, read_environments
from obagent_console.modules.verdicts import descriptions, plots
from obagent_console.modules.verdicts.comparison import Comparison, compare
from obagent_console.modules.verdicts.history import History, NoPair
from obagent_console.modules.verdicts.releases import read_agents
from obagent_console.modules.verdicts.sides import CompareQuery, choose_sides, environment_name
from obagent_console.rendering.diff import inline_diff
from obagent_console.run.loading import RunLoader, TheRuns
from obagent_console.scores.definitions import definitions_in
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.templating import page
from obagent_console.web.urls import url
from obagent_evals.comparison import metrics, wording
from obagent_evals.comparison.findings import CannotCompare

router = APIRouter(include_in_schema=False)


class CompareForm(NamedTuple):
    """`choices` has each version with the parts that it changed. `a` and `b` are the chosen ids."""

    query: CompareQuery
    choices: list[tuple[Version, list[str]]]
    environments: dict[str, str]
    a: str
    b: str


@router.get("/compare")
def comparison(
    request: Request,
    reader: TheReader,
    runs: TheRuns,
    metadata: TheMetadata,
    query: Annotated[CompareQuery, Query()],
) -> Response:
    try:
        sides = choose_sides(reader, runs, query)
        found = compare(reader, runs, metadata, sides, query.question)
    except (NoPair, CannotCompare) as error:
        status = 400
        if isinstance(error, NoPair):
            status = error.status_code
            query.environment = query.environment or error.environment
        return page(
            request,
            "modules/no_pair.html",
            status_code=status,
            reason=str(error),
            form=_form(reader, runs, query, read_environments(reader, query.key, query)),
            descriptions=descriptions,
        )
    in_use = query.model_copy(update={"environment": found.environment})
    form = _form(reader, runs, in_use, sides.environments, sides.history, sides.a, sides.b)
    return comparison_page(request, metadata, "modules/compare.html", found, form=form)


@router.get("/releases")
def releases(request: Request, reader: TheReader, project: str = "", agent: str = "") -> Response:
    agents = read_agents(reader, project, agent)
    if len(agents) == 1 and len(agents[0].releases) > 1:
        return RedirectResponse(url("/compare", key=agents[0].module_key, by="release"), 303)
    return page(request, "modules/releases.html", agents=agents)


def comparison_page(
    request: Request,
    metadata: Metadata,
    template: str,
    found: Comparison,
    form: CompareForm | None = None,
    trial: object = None,
) -> Response:
    score = metrics.score_of(found.metric)
    return page(
        request,
        template,
        comparison=found,
        score=score,
        definition=definitions_in(metadata, found.b.version.project).get(score or ""),
        wording=wording,
        descriptions=descriptions,
        plots=plots,
        inline_diff=inline_diff,
        form=form,
        trial=trial,
    )


def _form(
    reader: Reader,
    runs: RunLoader,
    query: CompareQuery,
    environments: dict[str, int],
    history: History | None = None,
    *chosen: Version,
) -> CompareForm:
    if history is None or len(environments) > 1 or query.since or query.until:
        history = History(reader, runs, query.key, kind=query.by)
    versions = [version for version in history.versions if version.id]
    if any(one.is_variant for one in chosen) and not all(one.is_variant for one in versions):
        versions = history.variants
    # Finding what a variant changed means reading a run, so only the module's page does that.
    declared = [one for one in versions if not (one.is_variant or one.is_release)]
    changes = dict(zip((one.id for one in declared), history.changes(declared), strict=False))
    listed = {version.id: version for version in (*chosen, *versions)}
    choices = [
        (version, list(dict.fromkeys(change.part for change in changes.get(version.id) or ())))
        for version in sorted(listed.values(), key=lambda one: one.first_seen, reverse=True)
    ]
    names = {name: environment_name(name) for name in (*environments, query.environment)}
    a, b = (one.id for one in chosen) if chosen else (query.a, query.b)
    return CompareForm(
        query, choices, {name: names[name] for name in names if name not in ("", "*")}, a, b
    )
