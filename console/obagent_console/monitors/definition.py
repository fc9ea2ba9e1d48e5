"""A monitor's settings: what it watches, and whom it notifies."""

from datetime import timedelta
from typing import Annotated, Final, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from obagent_console.modules.traffic import Traffic
from obagent_console.reads.filters import SEVERITIES, Conditions, length_of
from obagent_console.web.language import _

Kind = Literal["failure_rate", "p95_latency", "spend", "halt", "alert", "silence"]
_NEED_A_LIMIT: Final = ("failure_rate", "p95_latency", "spend")
_LONGEST_WINDOW: Final = timedelta(days=31)


def _is_one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError(_("give one line of text"))
    return text.strip()


Name = Annotated[str, Field(max_length=500), AfterValidator(_is_one_line)]


class Rule(BaseModel):
    """A threshold on the monitor's module if it has one, and otherwise on whole runs."""

    model_config = ConfigDict(extra="forbid")

    kind: Kind
    window: str = Field("15m", description="How far back it looks, such as `15m`, `1h` or `7d`.")
    above: float | None = Field(
        None, ge=0, allow_inf_nan=False, description="A share under 1, milliseconds, or dollars."
    )
    severity: str = Field("warning", description="For `alert`: the lowest that counts.")
    min_runs: int = Field(10, ge=1, description="With fewer, a rate or a p95 is not checked.")

    @model_validator(mode="after")
    def _is_valid(self) -> Self:
        if not timedelta(0) < (length_of(self.window) or timedelta(0)) <= _LONGEST_WINDOW:
            raise ValueError(_("give a window from 1m to 31d"))
        if (self.kind in _NEED_A_LIMIT) != (self.above is not None):
            raise ValueError(
                _("failure_rate, p95_latency and spend need a limit, and other rules take none")
            )
        if self.kind == "failure_rate" and (self.above or 0) >= 1:
            raise ValueError(_("a failure rate is a share under 1, such as 0.2"))
        if self.severity not in SEVERITIES:
            raise ValueError(_("the severity is one of {names}", names=", ".join(SEVERITIES)))
        return self


class MonitorConfig(BaseModel):
    model_config = ConfigDict(extra="forbid")

    project: Name = Field(min_length=1)
    module_key: Name = Field("", description="Only this module. If not given, every one.")
    environment: Name = Field("", description="Only this one. If not given, each separately.")
    metric: Name = Field("success", min_length=1, description="Or another metric, or a score.")
    by: Literal["version", "release", "none"] = Field(
        "version", description="What is compared with the one before. `none` leaves only the rules."
    )
    rules: list[Rule] = Field(default_factory=list, max_length=20)

    @model_validator(mode="after")
    def _watches_something(self) -> Self:
        if self.by == "none" and not self.rules:
            raise ValueError(_("it would watch nothing: add a rule"))
        return self

    def conditions(self) -> Conditions:
        """The production instances that it watches."""
        where = Traffic(environment=self.environment).narrow(Conditions("trial_id = ''"))
        return where.equal(project=self.project, module_key=self.module_key)


class NewMonitor(MonitorConfig):
    notify: list[Annotated[str, Field(max_length=2000)]] = Field(
        default_factory=list,
        max_length=10,
        description="http(s) addresses for signed JSON, or Apprise URLs. Never shown again.",
    )
