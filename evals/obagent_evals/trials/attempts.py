"""One side of a trial on one example. These runs are a trial's only state."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from obagent_evals.datasets.examples import Example, input_id
from obagent_evals.trials.arguments import UserFunction
from obagent_evals.trials.results import EXPECTED_SLOT, STORED_FIELDS, Result, Side
from obagent_evals.trials.scoring import Scorer
from obagent_evals.trials.tools import Tools, recorded_calls
from obagent_evals.trials.workers import Caller
from obagent_otel import observe
from obagent_otel._annotating import annotate
from obagent_otel._core import endings
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.frames import KEY_ATTRIBUTE, Frame, ModuleFrame
from obagent_otel._core.messages import json_value, restore_messages
from obagent_otel._core.redaction import redact
from obagent_otel._core.stubs import finished_tools
from obagent_otel._core.values import Copier
from obagent_otel.observe import _declaring
from obagent_otel.observe._blocks import InputBlock, render
from obagent_otel.observe._handles import handle_of
from obagent_otel.observe._lineage import bare
from obagent_otel.observe._wrapping import Steps
from obagent_semconv import attributes as oa
from obagent_semconv import json_text, otel

_ERROR_CHARS = 1_000


class ModelCall(NamedTuple):
    ask: Callable[[], Any]
    structure: dict[str, Any]


class Attempt(NamedTuple):
    """With no `work`, the recorded output is scored and nothing is run."""

    side: Side
    example: Example
    work: UserFunction | ModelCall | None
    repeat: int = 0


class TrialContext(NamedTuple):
    """What every attempt of a trial shares. Only an offline one counts tokens itself."""

    trial_id: str
    plan: dict[str, Any]
    scorers: Sequence[Scorer]
    call: Caller
    tools: Tools
    count_tokens: Callable[[ModuleFrame], int | None] | None


class _Wrapper(ModuleFrame):
    """The module around the work. It keeps its steps, since a single module replaces it."""

    def __init__(self, root: ModuleFrame, name: str, kind: str) -> None:
        super().__init__(root.run, root, name, kind)
        self.steps: list[Frame] = []

    def merge_child(self, child: Frame, fanout: FanoutGroup | None) -> bool:
        self.steps.append(child)
        return False

    def on_nested_run(self, root: ModuleFrame) -> None:
        self.steps.append(root)


def run_attempt(attempt: Attempt, context: TrialContext) -> Result:
    """What the user's code raises becomes the attempt's outcome, and does not propagate."""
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
    result = Result(
        side=attempt.side,
        example_id=example["id"],
        repeat=attempt.repeat,
        status=endings.HALTED,
        ok=None,
        scores={},
        unscored=[],
    )
    with suppress(Halted), scope as run:
        root = run._root
        root.run.attributes[oa.TRIAL_ID] = context.trial_id
        # A dataset may change or be a file, and the trial's pages must still show the example.
        expected = {"key": EXPECTED_SLOT, "name": "Expected", "value": example.get("expected")}
        root.set_slots([*_slots(example), *[expected] * ("expected" in example)])
        calls: Any = recorded_calls(example)
        made: Example = {"flow": example.get("baseline_calls", example.get("tool_calls"))}
        if attempt.work is None:
            scored, output = _replay_recording(example, root, is_dataset="dataset" in context.plan)
            result.error = example.get("error", "")
        else:
            with context.tools.in_attempt(example) as calls, finished_tools() as flow:
                scored, output = _run(attempt, root, context, result)
            made = {"flow": flow, "structure": scored.structure, "call": None}
        if scored is root:
            result.status, result.ok = example["status"], example["ok"]
            result.run_id, result.inst_id = origin.values()
        else:
            _measure(scored, context, result)
            run.finish(status=result.status)
        if isinstance(attempt.work, ModelCall) and isinstance(output, list):
            calls = [x for x in output if isinstance(x, dict) and x.keys() == {"name", "args"}]
        root.set_output(output)
        if result.status == endings.SUCCESS:
            _store_output(output, calls, root, context, result)
            for scorer in context.scorers:
                if scorer.applies_to(example):
                    scoring = partial(scorer.score, context.call, example | made, output, calls)
                    _score(scorer.name, scoring, scored, context, result)
        root.attrs.values[oa.TRIAL_ATTEMPT] = json_text.dumps(
            {name: getattr(result, name) for name in STORED_FIELDS}
            | {"origin": origin, "subject": {"run_id": result.run_id, "inst_id": result.inst_id}}
            | {"scored_id": scored.span_id, "input_id": input_id(example)}
            | {"session_id": example.get("session_id", ""), "plan": context.plan}
        )
    return result


def _measure(subject: ModuleFrame, context: TrialContext, result: Result) -> None:
    result.run_id, result.inst_id = subject.run.run_id, subject.span_id
    result.status = (subject.ending or endings.RETURNED).status
    result.ok, result.ok_stated = subject.ok, subject.ok_stated
    result.duration_ms = (subject.end_ns - subject.start_ns) / 1e6
    result.version = subject.version.fingerprint if subject.version else ""
    result.tokens = context.count_tokens(subject) if context.count_tokens else None


def _store_output(
    output: Any, calls: Any, root: ModuleFrame, context: TrialContext, result: Result
) -> None:
    """A report leaves the process as spans do, so it holds only what the mask lets pass."""
    config = root.run.config
    redacted = redact(config, oa.OUTPUT, json_value(output), any_shape=True)
    result.output, result.is_masked = ... if redacted.withheld else redacted.value, redacted.masked
    if any(scorer.takes_tool_calls for scorer in context.scorers):
        result.tool_calls = [
            one | {"args": redact(config, otel.TOOL_CALL_ARGUMENTS, json_value(one["args"])).value}
            for one in calls or ()
        ]


def _note_error(who: str, error: BaseException, frame: ModuleFrame, result: Result) -> None:
    text = redact(frame.run.config, otel.EXCEPTION_MESSAGE, endings.describe(error)).value
    result.raised.append((who, (text or type(error).__name__)[:_ERROR_CHARS]))


def _replay_recording(
    example: Example, root: ModuleFrame, *, is_dataset: bool
) -> tuple[ModuleFrame, Any]:
    """A dataset outlives its source instances, so their outcome is recorded again in the trial."""
    output = restore_messages(example["output"])
    if not is_dataset:
        return root, output
    wrapper = _Wrapper(root, "baseline", example["kind"])
    wrapper.module_key = example["module_key"]
    wrapper.set_slots(_slots(example))
    wrapper.declared = isinstance(example.get("structure"), dict)
    if wrapper.declared:
        wrapper.structure = example["structure"]
        wrapper.declare({})
    wrapper.start()
    wrapper.set_output(output)
    wrapper.ok, status = example.get("ok"), example.get("status", endings.SUCCESS)
    wrapper.ok_on_success = "status" not in example
    wrapper.ok_stated = example.get("ok_stated", wrapper.ok is False and status == endings.SUCCESS)
    wrapper.end(endings.Ending(status if status in endings.STATUSES else endings.FAILED))
    return wrapper, output


def _run(
    attempt: Attempt, root: ModuleFrame, context: TrialContext, outcome: Result
) -> tuple[ModuleFrame, Any]:
    """The module whose outcome counts, ended, and the output to score."""
    example, work = attempt.example, attempt.work
    assert work is not None
    name = "candidate" if attempt.side == "b" else "baseline"
    wrapper = _Wrapper(root, name, example["kind"])
    blocks = blocks_of(example)
    wrapper.prompt = partial(render, blocks)
    if isinstance(work, ModelCall):
        wrapper.module_key = example["module_key"]
        wrapper.set_slots(_slots(example))
        wrapper.structure = work.structure
        wrapper.declare({})
    else:
        _declaring.declare(wrapper, {"source": work.function}, blocks)
    wrapper.start()
    result, error = None, None
    try:
        with Steps(wrapper):
            if isinstance(work, ModelCall):
                result = work.ask()
            else:
                result = bare(context.call(work.function, work.arguments(example)))
    except BaseException as raised:
        # Exiting would otherwise read as an interrupt, whose outcome is unknown.
        is_exit = isinstance(raised, SystemExit)
        error = RuntimeError(f"it exited with {raised.args}") if is_exit else raised
    # The user's code may have caught it, and gone on with a result that means nothing.
    error = context.tools.refusal() or error
    if error is not None and not endings.is_directive(error):
        _note_error(f"The {name}", error, root, outcome)
        outcome.error = outcome.raised[-1][1]

    key = example["module_key"] if context.plan.get("has_key", True) else ""
    # A module that a refusal passed through counts as interrupted, and would be left out.
    subject = (None if context.tools.refusal() else _sole_module(wrapper, key, error)) or wrapper
    if subject is wrapper and wrapper.module_key != example["module_key"]:
        wrapper.module_key = example["module_key"]
        wrapper.declare({})
    if error is None and not wrapper.has_output:
        wrapper.set_output(result)
    wrapper.end(endings.ending_of(error))
    # With no module named, it is the function that is tried.
    is_plain_call = isinstance(work, UserFunction) and (
        not key or _passes_through(subject, work.function)
    )
    output = result if is_plain_call and result is not None else subject.output
    return subject, Copier(lambda messages: messages).copy(output)


def _sole_module(wrapper: _Wrapper, key: str, error: BaseException | None) -> ModuleFrame | None:
    """A function that only runs one declared module is that module, with its own `ok`."""
    [step] = wrapper.steps if len(wrapper.steps) == 1 else [None]
    if not isinstance(step, ModuleFrame) or not step.declared or step.ending is None:
        return None
    if step.caller is None and key and step.module_key != key:
        # This run only surrounds the work, and is not the module that is tried.
        return None
    raised_after_it = error is not None and step.ending.status == endings.SUCCESS
    return None if raised_after_it or wrapper.has_output else step


def _passes_through(subject: ModuleFrame, function: Any) -> bool:
    """Whether the function's result may differ from the module's output, and is what counts.

    That is so for a plain function around a decorated one. A `with` block states its own output.
    """
    is_decorated = hasattr(getattr(function, "func", function), KEY_ATTRIBUTE)
    is_block = not subject.ok_on_success or subject.caller is None
    return not subject.has_output or not (is_decorated or is_block or isinstance(subject, _Wrapper))


def _score(
    name: str,
    scoring: Callable[[], Any],
    scored: ModuleFrame,
    context: TrialContext,
    result: Result,
) -> None:
    """It runs beside the subject, so its time and cost are not counted."""
    try:
        with (
            context.tools.scoring(),
            observe.module(f"scorer.{name}", kind="code", title=name) as module,
        ):
            score = scoring()
            module.set_output(score and score.value, ok=True)
    except Exception as error:
        _note_error(f"The scorer {name}", error, scored, result)
        result.unscored.append(name)
        return
    if score is not None:
        result.scores[name] = score.value
        annotate(handle_of(scored), name, score.value, score.reason, author="trial")


def _slots(example: Example) -> list[dict[str, Any]]:
    slots = []
    for key, value in restore_messages(example["slots"]).items():
        details = {"name": key} | example["slot_details"].get(key, {})
        is_repeat = example["slots"][key] in (details.get("items"), details.get("images"))
        slots.append({"key": key, "value": None if is_repeat else value, **details})
    return slots


def blocks_of(example: Example) -> list[InputBlock]:
    return [InputBlock(**slot) for slot in _slots(example)]
