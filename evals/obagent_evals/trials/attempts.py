"""One side of a trial on one recorded instance. Such runs are all the state that a trial has."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple

from obagent_evals.trials.arguments import Callee
from obagent_evals.trials.choosing import Example, revived
from obagent_evals.trials.workers import Caller
from obagent_otel import observe
from obagent_otel._annotating import annotate
from obagent_otel._core import endings
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.frames import KEY_ATTRIBUTE, Frame, ModuleFrame
from obagent_otel._core.values import Copier
from obagent_otel.observe import _declaring
from obagent_otel.observe._blocks import InputBlock, render
from obagent_otel.observe._handles import handle_of
from obagent_otel.observe._lineage import bare
from obagent_otel.observe._wrapping import Steps
from obagent_semconv import attributes as oa
from obagent_semconv import json_text

Side = Literal["a", "b"]


class ModelCall(NamedTuple):
    ask: Callable[[], Any]
    structure: dict[str, Any]


class Attempt(NamedTuple):
    """With no `work`, the recorded output is scored and nothing is run."""

    side: Side
    example: Example
    work: Callee | ModelCall | None


class Setting(NamedTuple):
    """What every attempt of a trial shares. `on_error` hears who raised what."""

    trial_id: str
    plan: dict[str, Any]
    scorers: Sequence[Callee]
    call: Caller
    on_error: Callable[[str, BaseException], None]


class _Holder(ModuleFrame):
    """The module around the work. It keeps its steps, since a single one may stand in for it."""

    def __init__(self, root: ModuleFrame, name: str, kind: str) -> None:
        super().__init__(root.run, root, name, kind)
        self.steps: list[Frame] = []

    def admit(self, child: Frame, fanout: FanoutGroup | None) -> bool:
        self.steps.append(child)
        return False

    def nest(self, root: ModuleFrame) -> None:
        self.steps.append(root)


def make(attempt: Attempt, setting: Setting) -> None:
    """What the user's code raises is the attempt's outcome, and does not pass on."""
    from obagent_otel._observers.halts import Halted

    example, origin = attempt.example, {n: attempt.example[n] for n in ("run_id", "inst_id")}
    what = "as recorded" if attempt.work is None else "candidate" if attempt.side == "b" else "old"
    scope = observe.run(
        example["agent"],
        project=example["project"],
        objective=f"Trial of {example['module_key']}: {attempt.side.upper()}, {what}",
        parent_run_id=origin["run_id"],
        parent_inst_id=origin["inst_id"],
        # Deleting a user's runs then takes these copies of their input too.
        user_id=example["user_id"],
    )
    with suppress(Halted), scope as run:
        root = run._root
        root.run.attributes[oa.TRIAL_ID] = setting.trial_id
        if attempt.work is None:
            scored, output = root, revived(example["output"])
            root.set_output(output)
            has_output, subject = example["status"] == endings.SUCCESS, origin
        else:
            scored, output = _run(attempt, root, setting)
            has_output = scored.ending is not None and scored.ending.status == endings.SUCCESS
            subject = {"run_id": scored.run.run_id, "inst_id": scored.span_id}
            run.finish(status=scored.ending.status if scored.ending else endings.SUCCESS)
        unscored = [
            scorer.name
            for scorer in (setting.scorers if has_output else ())
            if not _score(scorer, output, example, scored, setting)
        ]
        root.attrs.values[oa.TRIAL_ATTEMPT] = json_text.dumps(
            {
                "side": attempt.side,
                "origin": origin,
                "subject": subject,
                "scored_id": scored.span_id,
                "unscored": unscored,
                "plan": setting.plan,
            }
        )


def _run(attempt: Attempt, root: ModuleFrame, setting: Setting) -> tuple[ModuleFrame, Any]:
    """The module whose outcome counts, ended, and the output to score."""
    example, work = attempt.example, attempt.work
    assert work is not None
    name = "candidate" if attempt.side == "b" else "baseline"
    holder = _Holder(root, name, example["kind"])
    blocks = _blocks(example)
    holder.prompt = partial(render, blocks)
    if isinstance(work, ModelCall):
        holder.module_key = example["module_key"]
        holder.set_slots(_slots(example))
        holder.structure = work.structure
        holder.declare({})
    else:
        _declaring.declare(holder, {"source": work.function}, blocks)
    holder.start()
    result, error = None, None
    try:
        with Steps(holder):
            if isinstance(work, ModelCall):
                result = work.ask()
            else:
                result = bare(setting.call(work.function, work.arguments(example)))
    except BaseException as raised:
        # Exiting would otherwise read as an interrupt, whose outcome is unknown.
        is_exit = isinstance(raised, SystemExit)
        error = RuntimeError(f"it exited with {raised.args}") if is_exit else raised
        if not endings.is_directive(raised):
            setting.on_error(f"The {name}", error)

    subject = _sole_module(holder, example["module_key"], error) or holder
    if subject is holder and holder.module_key != example["module_key"]:
        holder.module_key = example["module_key"]
        holder.declare({})
    if error is None and not holder.has_output:
        holder.set_output(result)
    holder.end(endings.ending_of(error))
    is_mere_call = isinstance(work, Callee) and _passes_through(subject, work.function)
    output = result if is_mere_call and result is not None else subject.output
    return subject, Copier(lambda messages: messages).copy(output)


def _sole_module(holder: _Holder, key: str, error: BaseException | None) -> ModuleFrame | None:
    """A function that only runs one declared module is that module, with its own `ok`."""
    [step] = holder.steps if len(holder.steps) == 1 else [None]
    if not isinstance(step, ModuleFrame) or not step.declared or step.ending is None:
        return None
    if step.caller is None and step.module_key != key:
        # A run stands only for a run. This one is merely around the work.
        return None
    raised_after_it = error is not None and step.ending.status == endings.SUCCESS
    return None if raised_after_it or holder.has_output else step


def _passes_through(subject: ModuleFrame, function: Any) -> bool:
    """Whether the function's result may differ from the module's output, and is what counts.

    That is so for a plain function around a decorated one. A `with` block states its own output.
    """
    is_decorated = hasattr(getattr(function, "func", function), KEY_ATTRIBUTE)
    is_block = not subject.ok_on_success or subject.caller is None
    return not subject.has_output or not (is_decorated or is_block or isinstance(subject, _Holder))


def _score(
    scorer: Callee, output: Any, example: Example, scored: ModuleFrame, setting: Setting
) -> bool:
    """False if it raised. It runs beside the subject, so its time and cost are not counted."""
    try:
        with observe.module(f"scorer.{scorer.name}", kind="code", title=scorer.name) as module:
            score = setting.call(scorer.function, scorer.arguments(example, revived(output)))
            if score is not None and (isinstance(score, str) or not math.isfinite(float(score))):
                raise TypeError(f"it returned {score!r:.60}, and not a number or a bool")
            module.set_output(score, ok=True)
    except Exception as error:
        setting.on_error(f"The scorer {scorer.name}", error)
        return False
    if score is not None:
        annotate(handle_of(scored), scorer.name, score, author="trial")
    return True


def _slots(example: Example) -> list[dict[str, Any]]:
    slots = []
    for key, value in revived(example["slots"]).items():
        details = example["slot_details"][key]
        is_repeat = example["slots"][key] in (details.get("items"), details.get("images"))
        slots.append({"key": key, "value": None if is_repeat else value, **details})
    return slots


def _blocks(example: Example) -> list[InputBlock]:
    return [InputBlock(**slot) for slot in _slots(example)]
