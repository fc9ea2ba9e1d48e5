"""The filters of the run list, which the page and the API share."""

import math
import re
from collections.abc import Sequence
from datetime import date
from typing import Any, Final, Literal, Self

from pydantic import Field, PrivateAttr, field_validator

from obagent_collector.metadata import Metadata
from obagent_console.reads.filters import SEVERITIES, Conditions, Paging, Period
from obagent_console.scores.definitions import definitions_in
from obagent_console.scores.queries import scale_parameters, scores_sql
from obagent_console.web.language import _

STATUSES: Final = ("success", "failed", "halted", "running", "paused", "interrupted", "lost")
MAX_QUERY_CHARS: Final = 200

_IN_DAYS: Final = "BETWEEN {first_day:Date} AND {last_day:Date}"
# A run that began on one of those days can have rows on others.
_IN_TRACES_OF_DAYS: Final = f"""toDate(started_at) GLOBAL IN (
    SELECT DISTINCT arrayJoin(JSONExtract(details, 'days', 'Array(Date)')) FROM runs
    WHERE listed_day {_IN_DAYS}
)"""
# Names and values may hold an equals sign themselves.
_HAS_METADATA: Final = """arrayExists(
    (name, value) -> {metadata:String} = name OR {metadata:String} = concat(name, '=', value)
        OR {metadata:String} = concat(name, ' = ', value),
    mapKeys(metadata), mapValues(metadata)
)"""
_SIGN: Final = re.compile(r"<=|>=|!=|==?|<|>|≤|≥")
_SQL_SIGNS: Final = {"==": "=", "≤": "<=", "≥": ">="}


def _score_bound(text: str) -> tuple[str, str, float]:
    """A score's name, and how its mean must compare with a number, if at all."""
    *_earlier, sign = [None, *_SIGN.finditer(text)]
    if sign is None:
        return text, "", 0
    try:
        bound = float(text[sign.end() :])
    except ValueError:
        bound = math.nan
    name = text[: sign.start()].strip()
    if not (name and math.isfinite(bound)):
        raise ValueError(_("give a score's name and a number, such as correct<1"))
    return name, _SQL_SIGNS.get(sign[0], sign[0]), bound


class RunFilter(Paging, Period):
    q: str = Field(
        default="",
        max_length=MAX_QUERY_CHARS,
        description="Text in any name, value, message or error, in either case; or an id.",
    )
    project: str = ""
    agent: str = ""
    status: str = Field(
        default="", description=f"One or more of {', '.join(STATUSES)}, with commas."
    )
    environment: str = ""
    release: str = ""
    module: str = Field(default="", description="A module with this key has finished in the run.")
    version: str = Field(
        default="", description="The beginning of that module's fingerprint or variant."
    )
    task: str = Field(default="", description="Some work in the run has this task id.")
    user: str = ""
    session: str = ""
    alerts: Literal["", "info", "warning", "critical", "fatal"] = Field(
        default="", description="The run has an alert of at least this severity."
    )
    trials: Literal["", "include", "only"] = Field(
        default="", description="Unset, trials are left out."
    )
    trial: str = Field(default="", description="Only the runs of this trial.")
    tag: str = ""
    metadata: str = Field(
        default="", description="`name=value`, or a name alone for the runs that have it."
    )
    score: str = Field(
        default="",
        description="A score's name, alone or with a bound on its mean in the run: `correct<1`.",
    )
    worked: Literal["", "no"] = Field(
        default="", description="`no`: `module`, or without it any module, did not work."
    )
    _scale: dict[str, Any] = PrivateAttr(default_factory=lambda: scale_parameters({}))

    @field_validator("q", "version", "score")
    @classmethod
    def _trimmed(cls, text: str) -> str:
        return text.strip()

    @field_validator("status")
    @classmethod
    def _known_statuses(cls, text: str) -> str:
        if not set(text.split(",")) <= set(STATUSES):
            raise ValueError(_("give one or more of {names}", names=", ".join(STATUSES)))
        return text

    @field_validator("score")
    @classmethod
    def _readable_bound(cls, text: str) -> str:
        _score_bound(text)
        return text

    def with_scores_defined(self, database: Metadata) -> Self:
        """So that a label counts as its number, and a score off its scale not at all."""
        defined = self.model_copy()
        if self.score:
            defined._scale = scale_parameters(definitions_in(database, self.project))
        return defined

    def conditions(self, days: Sequence[date] = ()) -> Conditions:
        """On `oa_run_index`, for all but the text and the cursor. `days` are those to look in."""
        where = Conditions().within(self, "listed_at")
        where = where.equal(
            project=self.project,
            agent=self.agent,
            environment=self.environment,
            release=self.release,
            user_id=self.user,
            session_id=self.session,
            trial_id=self.trial,
        )
        if self.since:
            where = where.also("day >= toDate(fromUnixTimestamp64Micro({since:Int64}, 'UTC'))")
        if self.until:
            where = where.also("day <= toDate(fromUnixTimestamp64Micro({until:Int64}, 'UTC'))")
        if not self.trial and self.trials != "include":
            # A judge's own runs are listed for its module, as in `OF_MODULE`.
            in_production = "trial_id IN ('', {judge_key:String})"
            clause = "trial_id != ''" if self.trials else in_production
            where = where.also(clause, judge_key=self.module)
        if self.status:
            where = where.also("status IN {status:Array(String)}", status=self.status.split(","))
        if self.tag:
            where = where.also("has(tags, {tag:String})", tag=self.tag)
        if self.metadata:
            where = where.also(_HAS_METADATA, metadata=self.metadata)
        if self.score:
            name, sign, bound = _score_bound(self.score)
            scores = scores_sql("name = {score_name:String}", "run_id")
            within = f"score {sign} {{score_bound:Float64}}" if sign else "score IS NOT NULL"
            clause = f"run_id GLOBAL IN (SELECT run_id FROM {scores} WHERE {within})"
            where = where.also(clause, score_name=name, score_bound=bound, **self._scale)
        if days:
            where = where.also(f"day {_IN_DAYS}", first_day=min(days), last_day=max(days))
        for view, anywhere in self._contents():
            inner = anywhere.also(_IN_TRACES_OF_DAYS) if days and view != "oa_alert" else anywhere
            clause = f"run_id GLOBAL IN (SELECT run_id FROM {view} WHERE {inner})"
            where = where.also(clause, **inner.values)
        return where

    def _contents(self) -> list[tuple[str, Conditions]]:
        """The views in which a run must have a row, and what that row must be."""
        contents = []
        if self.module or self.version or self.worked:
            instance = Conditions(module_key=self.module)
            if self.worked:
                instance = instance.also("ok = false")
            if self.version:
                instance = instance.also(
                    "startsWith(fingerprint, {version:String}) "
                    "OR startsWith(variant, {version:String})",
                    version=self.version,
                )
            contents.append(("module_outcomes(module_key = {module_key:String})", instance))
        if self.task:
            contents.append(("current_steps", Conditions().equal(task_id=self.task)))
        if self.alerts:
            at_least = list(SEVERITIES[SEVERITIES.index(self.alerts) :])
            alert = Conditions("severity IN {severities:Array(String)}", severities=at_least)
            contents.append(("oa_alert", alert))
        return contents
