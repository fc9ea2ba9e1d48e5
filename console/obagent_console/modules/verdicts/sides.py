"""Which two versions or releases a request means, and in which environment."""

from typing import Final, Literal, NamedTuple

from pydantic import Field

from obagent_collector.store.reader import Reader
from obagent_console.modules.queries import Version, read_environments
from obagent_console.modules.traffic import EVERY_ENVIRONMENT, NO_ENVIRONMENT, Traffic
from obagent_console.modules.verdicts.history import History, NoEarlierVersion, NoPair
from obagent_console.run.loading import RunLoader
from obagent_console.web.language import _, _n
from obagent_evals.comparison.findings import Question
from obagent_evals.comparison.metrics import SUCCESS

_MAX_TRIED: Final = 5


class CompareQuery(Traffic):
    key: str = Field(description="The module's whole key.")
    a: str = Field("", description="A version or its prefix; else the one that B replaced.")
    b: str = Field("", description="A version or its prefix; else the newest.")
    by: Literal["version", "release"] = Field("version", description="What A and B are.")
    metric: str = Field(SUCCESS, description="Or latency, tokens, cost, or a score.")
    lower_is_better: bool = Field(False, description="For a score that has no definition.")
    margin: str = Field("", description="A loss to tolerate, such as `0.05` or `5%`.")
    wait: bool = Field(False, description="First let what was just sent settle.")

    @property
    def question(self) -> Question:
        return Question(self.metric or SUCCESS, self.lower_is_better, self.margin)


class Sides(NamedTuple):
    """`environments` has the runs of each in the period. `note` says which were left out."""

    history: History
    a: Version
    b: Version
    environments: dict[str, int]
    note: str


def choose_sides(reader: Reader, runs: RunLoader, query: CompareQuery) -> Sides:
    """Raises `NoPair`, or a plain 404 for a module that is not known."""
    environments = read_environments(reader, query.key, query)
    if not environments:
        History.of_known(reader, runs, query.key)
        raise NoPair(404, _("None of its instances finished in that environment and period."))
    for environment in _candidates(query, environments):
        history = History(reader, runs, query.key, query.in_environment(environment), query.by)
        note = _note(query, environment, environments)
        try:
            return Sides(history, *history.pair(query.a, query.b), environments, note)
        except NoPair as error:
            refusal = error
    if query.by == "release" and not History(reader, runs, query.key, kind="release").versions:
        # No other environment would help.
        raise refusal
    advice = _advice(reader, runs, query, history) if isinstance(refusal, NoEarlierVersion) else ""
    refusal.detail = " ".join(filter(None, (refusal.detail, advice, note)))
    refusal.environment = environment
    raise refusal


def newest_version(
    reader: Reader, runs: RunLoader, module_key: str, traffic: Traffic
) -> tuple[str | None, str, str]:
    """The newest version's id if there is one, its environment, and the note on the others."""
    environments = read_environments(reader, module_key, traffic)
    environment = traffic.environment or next(iter(environments), "")
    history = History(reader, runs, module_key, traffic.in_environment(environment))
    # An undeclared module that failed before its model call has no variant.
    version = next((one.id for one in history.versions if one.id), None)
    return version, environment, _note(traffic, environment, environments)


def _advice(reader: Reader, runs: RunLoader, query: CompareQuery, history: History) -> str:
    """How to get a second version, where `history` has none to compare with."""
    if len(history.comparable) > 1:
        return _("Choose a later one as B.")
    in_period = History(reader, runs, query.key, query.in_environment(EVERY_ENVIRONMENT), query.by)
    if len(in_period.comparable) > 1:
        return _("Another one ran in a different environment.")
    if len(History(reader, runs, query.key, kind=query.by).comparable) > 1:
        return _("Another one ran outside this period.")
    if query.by == "release":
        return _("Run the next release, and compare again.")
    return _("Change the module and run it again.")


def _candidates(query: CompareQuery, environments: dict[str, int]) -> list[str]:
    """In order. A named version is compared in the busiest environment that has another."""
    if query.environment or len(environments) == 1:
        return [query.environment or next(iter(environments))]
    if query.a and query.b:
        return [EVERY_ENVIRONMENT]
    if query.a or query.b:
        return [*list(environments)[:_MAX_TRIED], EVERY_ENVIRONMENT]
    busiest = [name for name, runs in environments.items() if runs == max(environments.values())]
    return busiest if len(busiest) == 1 else [*busiest[:_MAX_TRIED], EVERY_ENVIRONMENT]


def _note(query: Traffic, environment: str, environments: dict[str, int]) -> str:
    others = [
        f"{environment_name(name)} ({_n('{n} run', '{n} runs', runs)})"
        for name, runs in environments.items()
        if name != environment
    ]
    if environment == EVERY_ENVIRONMENT or not others:
        return ""
    values = {"name": environment_name(environment), "others": ", ".join(others[:_MAX_TRIED])}
    if query.environment:
        return _("Only the environment {name} counts. Left out: {others}.", **values)
    return _(
        "Only the environment {name} counts, as the one with the most runs. Left out: {others}."
        " Choose another environment, or * for all.",
        **values,
    )


def environment_name(environment: str) -> str:
    return _("(not set)") if environment == NO_ENVIRONMENT else environment
