"""A rubric judge as the console stores it, and the filter that selects a judge's instances."""

import shlex
from typing import Annotated, Final, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from obagent_console.modules.traffic import Traffic
from obagent_console.reads.filters import Conditions
from obagent_console.web.language import _
from obagent_evals.judges.judgements import Identity, checked_name
from obagent_evals.judges.rubrics import Judge
from obagent_evals.providers import PROVIDERS, is_remote_model
from obagent_semconv.text import storable

# How far back a judge starts when it is switched on.
LOOK_BACK: Final = "24h"
_SAMPLE_STEPS: Final = 1_000_000

Text = Annotated[str, AfterValidator(lambda text: storable(text).replace("\0", "").strip())]
Name = Annotated[str, AfterValidator(checked_name)]
Part = Literal["flow", "session", "instructions", "expected"]


class InstanceFilter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    module_key: Text = Field(min_length=1, description="The whole key.")
    environment: Text = Field("", description="Only this one. `-` is runs with none.")
    tag: Text = Field("", description="Only in runs with this tag.")
    sample: float = Field(1, gt=0, le=1, description="The share that is judged, drawn by id.")

    def conditions(self, since: str = "") -> Conditions:
        where = Traffic(environment=self.environment, since=since).of_module(self.module_key)
        where = where.also("status != 'paused'")
        if self.tag:
            tagged = "SELECT run_id FROM oa_run_index WHERE has(tags, {tag:String})"
            where = where.also(f"run_id GLOBAL IN ({tagged})", tag=self.tag)
        drawn = f"cityHash64(inst_id) % {_SAMPLE_STEPS} < {{drawn:Float64}}"
        return where.also(drawn, drawn=self.sample * _SAMPLE_STEPS)


class RubricJudge(InstanceFilter):
    name: Name = Field(description="Of its score.")
    rubric: Text = Field(description="When an output passes, or a starter's name.")
    model: Text = Field(description="`provider:name`. Its key and address are the server's.")
    sees: list[Part] = Field(default_factory=list, description="Beside the input and the output.")
    is_on: bool = Field(False, description="Whether the server judges live traffic with it.")
    daily_calls: int = Field(1000, ge=1, le=10**9, description="Retries count. Days are UTC's.")
    daily_usd: float | None = Field(None, gt=0, allow_inf_nan=False)

    @model_validator(mode="after")
    def _is_a_judge(self) -> Self:
        self.judge()
        if not is_remote_model(self.model):
            names = ", ".join(sorted(PROVIDERS.values()))
            raise ValueError(_("give the model as PROVIDER:NAME, of one of {names}", names=names))
        return self

    def judge(self) -> Judge:
        return Judge(self.rubric, model=self.model, name=self.name, sees=self.sees)

    def identity(self, project: str) -> Identity:
        return Identity(project, self.module_key, self.name, self.judge().structure(self.model))

    def command(self, which: str = f"--since={LOOK_BACK} --follow") -> str:
        """The shell command that runs this judge. `which` are flags that choose instances."""
        flags = [("name", self.name), ("rubric", self.rubric), ("model", self.model)]
        flags += [("sees", part) for part in self.sees]
        flags += [("environment", self.environment), ("tag", self.tag)]
        flags += [("sample", str(self.sample))] * (self.sample < 1)
        words = [f"--{flag}={shlex.quote(value)}" for flag, value in flags if value]
        key = shlex.quote(self.module_key)
        end = f"-- {key}" if self.module_key.startswith("-") else key
        return f"obagent judge {' '.join(words)} {which} {end}"
