"""The filters of the run list, which the page and the API share."""

from collections.abc import Sequence
from datetime import date
from typing import Final, Literal

from pydantic import Field, field_validator

from obagent_console.reads.filters import SEVERITIES, Conditions, Paging, Period
from obagent_console.web.language import _

STATUSES: Final = ("success", "failed", "halted", "running", "paused", "interrupted", "lost")
MAX_QUERY_CHARS: Final = 200

_IN_DAYS: Final = "BETWEEN {first_day:Date} AND {last_day:Date}"
# A run that began on one of those days can have rows on others.
_IN_TRACES_OF_DAYS: Final = f"""toDate(started_at) GLOBAL IN (
    SELECT DISTINCT arrayJoin(days) FROM traces WHERE arrayExists(day -> day {_IN_DAYS}, days)
)"""


class RunFilter(Paging, Period):
    q: str = Field(
        default="",
        max_length=MAX_QUERY_CHARS,
        description="Text in any name, input, output, message or error, in either case; or an id.",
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

    @field_validator("q", "version")
    @classmethod
    def _trimmed(cls, text: str) -> str:
        return text.strip()

    @field_validator("status")
    @classmethod
    def _known_statuses(cls, text: str) -> str:
        if not set(text.split(",")) <= set(STATUSES):
            raise ValueError(_("give one or more of {names}", names=", ".join(STATUSES)))
        return text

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
            where = where.also("trial_id != ''" if self.trials else "trial_id = ''")
        if self.status:
            where = where.also("status IN {status:Array(String)}", status=self.status.split(","))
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
        if self.module or self.version:
            instance = Conditions(module_key=self.module)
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
