"""The observers that come built in."""

import hashlib
from collections import deque
from contextlib import suppress
from typing import Any

import orjson

from obagent_otel._core.runtime import runtime
from obagent_otel._guard import warn_once
from obagent_otel._observers.context import Context, Stack
from obagent_otel._observers.events import (
    ModelResponse,
    ObserverAlert,
    Severity,
    TaskCompleted,
    ToolCallEvent,
    Usage,
)
from obagent_otel._observers.observers import BaseObserver
from obagent_otel._observers.watches import EventWatch, whole_number


class _Resettable(BaseObserver):
    _sync_to_thread = False
    _resets = 0

    def reset(self) -> None:
        """Clears its counts, in open runs too."""
        self._resets += 1

    def _state(self, ctx: Context) -> dict[str, Any]:
        if ctx.state.get("resets") != self._resets:
            ctx.state.clear()
            ctx.state["resets"] = self._resets
        return ctx.state


class TokenMonitor(_Resettable):
    """Gives one WARNING and one CRITICAL as a run's tokens reach the two thresholds.

    At `halt_threshold`, if there is one, it halts the run. With `across_runs`, the thresholds
    apply to `total_tokens`, which is the sum over all runs since `reset()`.
    """

    def __init__(
        self,
        warn_threshold: int = 50_000,
        alert_threshold: int = 100_000,
        *,
        name: str = "token-monitor",
        halt_threshold: int | None = None,
        across_runs: bool = False,
    ) -> None:
        watch = EventWatch((ModelResponse, TaskCompleted))
        super().__init__(name, watch, across_runs=across_runs)
        self._thresholds = {
            Severity.WARNING: _tokens("warn_threshold", warn_threshold),
            Severity.CRITICAL: _tokens("alert_threshold", alert_threshold),
        }
        if halt_threshold is not None:
            self._thresholds[Severity.FATAL] = _tokens("halt_threshold", halt_threshold)
        self._total_tokens = 0
        self._open_runs: list[str] = []

    @property
    def total_tokens(self) -> int:
        return self._total_tokens

    def reset(self) -> None:
        with runtime.lock:
            super().reset()
            self._total_tokens = 0

    def register(self, stack: Stack, context: Context) -> None:
        super().register(stack, context)
        self._open_runs.append(run_id := context.run_id)
        stack.callback(self._open_runs.remove, run_id)
        limit = self._thresholds.get(Severity.FATAL)
        if self.across_runs and limit is not None and self._total_tokens >= limit:
            # A budget that is spent must not allow each new run one more call.
            context.send(self._alert(Severity.FATAL, self._total_tokens))

    def process(self, events: list[Any], ctx: Context) -> ObserverAlert | None:
        for event in events:
            if isinstance(event, ModelResponse) and event.usage == Usage():
                warn_once(
                    f"obagent: {self.name} cannot count a reply of {event.model or 'a model'} that "
                    "reports no usage, so its thresholds may be passed unnoticed. For a stream, "
                    "ask for usage, as with stream_usage=True."
                )
        with runtime.lock:
            state = self._state(ctx)
            for event in events:
                usage = event.usage
                parts = (usage.prompt_tokens or 0) + (usage.completion_tokens or 0)
                tokens = max(usage.total_tokens or 0, parts)
                state["tokens"] = state.get("tokens", 0) + tokens
                # In a nested run that it observes too, it has counted each call already.
                if not (isinstance(event, TaskCompleted) and event.task_id in self._open_runs):
                    self._total_tokens += tokens
            total = self._total_tokens if self.across_runs else state["tokens"]
            reached = [level for level, limit in self._thresholds.items() if total >= limit]
            is_news = reached and reached[-1] not in state.get("reached", ())
            state["reached"] = reached
        return self._alert(reached[-1], total) if is_news or Severity.FATAL in reached else None

    def _alert(self, severity: Severity, total: int) -> ObserverAlert:
        limit = self._thresholds[severity]
        what = "the limit" if severity is Severity.FATAL else f"the {severity} threshold"
        message = f"{total:,} tokens have been used, and {what} is {limit:,.0f}."
        data = {"total_tokens": total, "threshold": limit}
        return ObserverAlert(self.name, severity, message, data)


class LoopDetector(_Resettable):
    """Warns when the latest tool calls are one call, or one cycle of calls, over and over.

    One call must come `repeat_threshold` times in a row. A longer cycle must come once less, and
    at least twice, so A-B-A-B is a loop by default. It must fit in the last `window_size` calls.
    Each loop is reported once in a run.
    """

    def __init__(
        self,
        window_size: int = 10,
        repeat_threshold: int = 3,
        *,
        name: str = "loop-detector",
        across_runs: bool = False,
    ) -> None:
        super().__init__(name, EventWatch(ToolCallEvent), across_runs=across_runs)
        self._repeats = whole_number("repeat_threshold", repeat_threshold)
        self._window_size = whole_number("window_size", window_size)
        if window_size < repeat_threshold:
            warn_once(
                f"obagent: {name} remembers {window_size} calls, so it will never see "
                f"{repeat_threshold} repeats. Raise its window_size."
            )

    def process(self, events: list[Any], ctx: Context) -> ObserverAlert | None:
        # Calls whose arguments are unknown cannot be said to repeat.
        newest = [(e.name, _digest(e.id if e._lacks_arguments else e.arguments)) for e in events]
        with runtime.lock:
            state = self._state(ctx)
            window = state.setdefault("calls", deque(maxlen=self._window_size))
            window.extend(newest)
            cycle, repeats = self._loop_at_end(list(window))
            # B-A is the loop that A-B was.
            key = frozenset(cycle)
            if not cycle or key in state.setdefault("reported", set()):
                return None
            state["reported"].add(key)
        tools = [name for name, _ in cycle]
        what = f"The tool {tools[0]}" if len(tools) == 1 else f"The cycle {' -> '.join(tools)}"
        message = (
            f"{what} was called {repeats} times in a row with the same arguments. "
            "This looks like a loop: try another way."
        )
        return ObserverAlert(
            self.name, Severity.WARNING, message, {"tools": tools, "repeats": repeats}
        )

    def _loop_at_end(self, calls: list[tuple[str, bytes]]) -> tuple[list[tuple[str, bytes]], int]:
        for length in range(1, max(1, len(calls) // 2) + 1):
            repeats = self._repeats if length == 1 else max(2, self._repeats - 1)
            cycle = calls[-length:]
            is_cycle = length == 1 or len(set(cycle)) > 1
            if is_cycle and calls[-length * repeats :] == cycle * repeats:
                return cycle, repeats
        return [], 0


def _tokens(name: str, value: object) -> float:
    if not isinstance(value, int | float) or not value >= 0:
        raise ValueError(f"{name} must be a number of tokens, not {value!r}.")
    return value


def _digest(arguments: str) -> bytes:
    """Equal for arguments that differ only in the order of keys or in spacing."""
    text = arguments.encode(errors="replace")
    with suppress(orjson.JSONDecodeError):
        text = orjson.dumps(orjson.loads(text), option=orjson.OPT_SORT_KEYS)
    return hashlib.blake2b(text, digest_size=16).digest()
