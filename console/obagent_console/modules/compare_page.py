"""Two versions or releases compared, and the agents that have releases to compare."""

from typing import Annotated, NamedTuple

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from obagent_collector.store.reader import Reader
from obagent_console.modules.queries import Version, read_environments
from obagent_console.modules.verdicts import descriptions, plots
from obagent_console.modules.verdicts.choosing import Asked, choose, environment_name
from obagent_console.modules.verdicts.comparison import Comparison, compare
from obagent_console.modules.verdicts.history import History, NoPair
from obagent_console.modules.verdicts.releases import read_agents
from obagent_console.rendering.diff import inline_diff
from obagent_console.run.loading import RunLoader, TheRuns
from obagent_console.scores.definitions import Definitions, definitions_in
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.templating import page
from obagent_console.web.urls import url
from obagent_evals.comparison import metrics, wording
from obagent_evals.comparison.findings import CannotCompare

router = APIRouter(include_in_schema=False)


class Form(NamedTuple):
    """`choices` has each version with the parts that it changed. `a` and `b` are the chosen ids."""

    asked: Asked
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
    asked: Annotated[Asked, Query()],
) -> Response:
    try:
        sides = choose(reader, runs, asked)
        definitions = definitions_in(metadata, sides.b.project)
        found = compare(reader, runs, sides, asked.question, definitions)
    except (NoPair, CannotCompare) as error:
        status = error.status_code if isinstance(error, NoPair) else 400
        return page(
            request,
            "modules/no_pair.html",
            status_code=status,
            reason=error.detail if isinstance(error, NoPair) else error,
            form=_form(reader, runs, asked, read_environments(reader, asked.key, asked)),
            descriptions=descriptions,
        )
    in_use = asked.model_copy(update={"environment": found.environment})
    form = _form(reader, runs, in_use, sides.environments, sides.history, sides.a, sides.b)
    return comparison_page(request, "modules/compare.html", found, definitions, form=form)


@router.get("/releases")
def releases(request: Request, reader: TheReader, project: str = "", agent: str = "") -> Response:
    agents = read_agents(reader, project, agent)
    if len(agents) == 1 and len(agents[0].releases) > 1:
        return RedirectResponse(url("/compare", key=agents[0].module_key, by="release"), 303)
    return page(request, "modules/releases.html", agents=agents)


def comparison_page(
    request: Request,
    template: str,
    found: Comparison,
    definitions: Definitions,
    form: Form | None = None,
    trial: object = None,
) -> Response:
    score = metrics.score_of(found.metric)
    return page(
        request,
        template,
        comparison=found,
        score=score,
        definition=definitions.get(score or ""),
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
    asked: Asked,
    environments: dict[str, int],
    history: History | None = None,
    *chosen: Version,
) -> Form:
    if history is None or len(environments) > 1 or asked.since or asked.until:
        history = History(reader, runs, asked.key, line=asked.by)
    line = [version for version in history.versions if version.id]
    if any(one.is_variant for one in chosen) and not all(one.is_variant for one in line):
        line = history.variants
    # What a variant changed costs reading a run, so only the module's page says it.
    declared = [one for one in line if not (one.is_variant or one.is_release)]
    steps = dict(zip((one.id for one in declared), history.steps(declared), strict=False))
    listed = {version.id: version for version in (*chosen, *line)}
    choices = [
        (version, list(dict.fromkeys(change.part for change in steps.get(version.id) or ())))
        for version in sorted(listed.values(), key=lambda one: one.first_seen, reverse=True)
    ]
    names = {name: environment_name(name) for name in (*environments, asked.environment)}
    a, b = (one.id for one in chosen) if chosen else (asked.a, asked.b)
    return Form(
        asked, choices, {name: names[name] for name in names if name not in ("", "*")}, a, b
    )
