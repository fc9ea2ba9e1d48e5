"""Chooses instances of a module: by version, traffic, outcome, score or text."""

import math
from collections.abc import Iterator
from typing import Any, Final, Self

from pydantic import Field, model_validator

from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.datasets.records import Row, read_records
from obagent_console.failures.analysis import FailureQuery, analyse
from obagent_console.modules.queries import OF_VERSION, read_project
from obagent_console.modules.scores import ON_INSTANCES, ON_RUNS
from obagent_console.modules.traffic import OF_MODULE, Traffic
from obagent_console.modules.verdicts.history import History
from obagent_console.modules.verdicts.sides import newest_version
from obagent_console.reads.filters import Conditions, Cursor
from obagent_console.reads.settling import wait_for_settling
from obagent_console.run.loading import RunLoader
from obagent_console.scores.definitions import Definitions, definitions_in
from obagent_console.scores.queries import scale_parameters, scores_sql
from obagent_console.web.formats import clipped
from obagent_console.web.language import _
from obagent_evals.comparison import metrics
from obagent_evals.comparison.scores import ScoreDefinition
from obagent_evals.datasets.examples import Example
from obagent_semconv import json_text

# Finding ids sorts the whole module, so many are found at once. Content is read in smaller batches.
_IDS_AT_ONCE: Final = 20_000
_READ_AT_ONCE: Final = 200
_SORT_KEY: Final = "toUnixTimestamp64Nano(started_at), inst_id"
_WORST: Final = "{worst_scores:Array(Float64)}[indexOf({score_names:Array(String)}, name)]"
_IS_FAILING: Final = (
    f"if(has({{lower_is_better:Array(String)}}, name), score >= {_WORST}, score <= {_WORST})"
)


class Selection(Traffic):
    key: str = Field(description="The module's whole key.")
    version: str = Field(
        default="all", min_length=1, description="Or `newest`, or a version's prefix."
    )
    failures: bool = Field(
        default=False, description="Only those that did not work or have the worst score."
    )
    score: str = Field(
        default="", description="With `below`: only those whose score, or run's score, is less."
    )
    below: float | None = Field(default=None, allow_inf_nan=False)
    cause: str = Field(
        default="", description="Only the failures with this cause of `/api/failures`."
    )
    metric: str = Field(default="success", description="With `cause`: what they failed on.")
    contains: str = Field(default="", description="Text in the slots, in either case.")
    last: int | None = Field(default=None, ge=1, description="At most so many.")
    calls: bool = Field(default=False, description="Add the structure and the first model call.")
    tools: bool = Field(
        default=False, description="Add the tool calls beneath it, with their results."
    )
    wait: bool = Field(default=False, description="First let what was just sent settle.")

    @model_validator(mode="after")
    def _score_has_a_bound(self) -> Self:
        if bool(self.score) != (self.below is not None):
            raise ValueError(_("give score and below together"))
        return self

    def conditions(self, version_id: str | None, definitions: Definitions) -> Conditions:
        where, scales = self.of_module(self.key), scale_parameters(definitions)
        if version_id is not None:
            where = where.also(OF_VERSION, id=version_id)
        if self.failures:
            worst = list(map(_worst_score, definitions.values()))
            lower = [name for name, one in definitions.items() if one.lower_is_better]
            failed = f"ifNull(ok, true) = false OR {_has_score(_IS_FAILING)}"
            where = where.also(failed, lower_is_better=lower, worst_scores=worst, **scales)
        if self.score:
            is_low = _has_score(
                "name = {score_name:String} AND score < {below:Float64}",
                only_of_run=metrics.is_of_run(self.score),
            )
            name = metrics.score_of(self.score) or self.score
            where = where.also(is_low, score_name=name, below=self.below, **scales)
        return where

    def describe(self) -> str:
        """What was asked for, to show when nothing matches it."""
        given = self.model_dump(
            exclude_defaults=True, exclude={"key", "last", "calls", "tools", "wait"}
        )
        return ", ".join(f"{name}={clipped(str(value))}" for name, value in given.items())


def select_instances(
    reader: Reader, runs: RunLoader, metadata: Metadata, wanted: Selection
) -> tuple[Iterator[list[Example]], str]:
    """Batches of records, and a note on the environments left out. Raises for an unknown module."""
    if wanted.wait:
        wait_for_settling(reader)
    history = History.of_known(reader, runs, wanted.key)
    version, note = None, ""
    if wanted.version == "newest":
        version, wanted.environment, note = newest_version(reader, runs, wanted.key, wanted)
    elif wanted.version != "all":
        version = history.named(wanted.version).id
    definitions = definitions_in(metadata, read_project(reader, wanted.key))
    ids = None
    if wanted.cause:
        query = FailureQuery(
            **wanted.model_dump(include=set(FailureQuery.model_fields)) | {"version": version or ""}
        )
        ids = [one.inst_id for one in analyse(reader, runs, metadata, query).of(wanted.cause)]
    return read_examples(reader, wanted, version, definitions, ids), note


def _worst_score(definition: ScoreDefinition) -> float:
    """The worst end of its scale. An open end counts as 0, or as above 0 where lower is better."""
    low, high = definition.bounds
    if definition.lower_is_better:
        return high if math.isfinite(high) else max(low, 0) + 1e-9
    return low if math.isfinite(low) else 0


def _has_score(condition: str, *, only_of_run: bool = False) -> str:
    """SQL for instances with such a score. A name that the module has no score of is the run's."""
    of_run = f"SELECT run_id FROM {scores_sql(ON_RUNS, 'run_id')} WHERE {condition}"
    if only_of_run:
        return f"run_id GLOBAL IN ({of_run})"
    own = f"SELECT trace_id, inst_id FROM {scores_sql(OF_MODULE)} WHERE {condition}"
    own_names = f"SELECT name FROM oa_annotation WHERE {ON_INSTANCES} AND score IS NOT NULL"
    return (
        f"(trace_id, inst_id) GLOBAL IN ({own}) "
        f"OR run_id GLOBAL IN ({of_run} AND name GLOBAL NOT IN ({own_names}))"
    )


def read_examples(
    reader: Reader,
    wanted: Selection,
    version_id: str | None,
    definitions: Definitions,
    only: list[str] | None = None,
) -> Iterator[list[Row]]:
    """In batches, the newest first. Only one batch is in memory at a time."""
    text, left = wanted.contains.casefold(), wanted.last
    most = min(left, _IDS_AT_ONCE) if left and not text else _IDS_AT_ONCE
    where = wanted.conditions(version_id, definitions)
    if only is not None:
        where = where.also("inst_id IN {only:Array(String)}", only=only)
    for ids in _id_batches(reader, where, most):
        examples = read_records(reader, ids, definitions, calls=wanted.calls, tools=wanted.tools)
        if wanted.failures or wanted.score or wanted.cause:
            examples = [one | {"by_outcome": True} for one in examples]
        if text:
            examples = [one for one in examples if _contains(list(one["slots"].values()), text)]
        yield examples[:left]
        if left is not None and (left := left - len(examples)) <= 0:
            return


def _contains(value: Any, text: str) -> bool:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return any(_contains(item, text) for item in items)
    return text in (value if isinstance(value, str) else json_text.dumps(value)).casefold()


def _id_batches(reader: Reader, where: Conditions, most: int) -> Iterator[list[Row]]:
    cursor = None
    while True:
        rest = where.beyond(cursor, "DESC", _SORT_KEY)
        found = reader.query(
            "SELECT toUnixTimestamp64Nano(started_at) AS at_ns, trace_id, inst_id "
            f"FROM oa_module_outcome WHERE {rest} ORDER BY at_ns DESC, inst_id DESC LIMIT {most}",
            rest.values,
        )
        for start in range(0, len(found), _READ_AT_ONCE):
            yield found[start : start + _READ_AT_ONCE]
        if len(found) < most:
            return
        cursor = Cursor(found[-1]["at_ns"], found[-1]["inst_id"])
