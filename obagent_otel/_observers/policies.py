"""Shows alerts to the model."""

from collections.abc import Iterable
from typing import Any

from obagent_otel._core import context, process
from obagent_otel._core.call_frames import ALERTS_HEADING
from obagent_otel._observers.events import ObserverAlert

# A run that never shows its alerts must not collect them without end.
_MAX_WAITING = 100


class AlertPolicy:
    """Puts a run's alerts behind the system prompt of its next model call, each once in a run.

    Give it to `observe.run(assembly=[...])` for `call`, `react` and `ObserverMiddleware`. It keeps
    nothing itself, so one serves any number of runs.
    """

    name = "alert"

    def apply(self, system_prompt: str = "") -> str:
        """For a hand-built prompt: the same, with the current run's new alerts behind it."""
        frame = context.current_frame()
        hub = frame.run.hub if frame is not None else None
        return with_alerts(system_prompt, hub.unshown.take() if hub is not None else [])


class Unshown:
    """The alerts of one run that the model has not seen."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[str, ...], ObserverAlert] = {}
        self._shown: set[tuple[str, ...]] = set()

    def add(self, alert: ObserverAlert) -> None:
        with process.lock:
            if (key := _key(alert)) not in self._shown:
                self._waiting[key] = alert
            if len(self._waiting) > _MAX_WAITING:
                del self._waiting[next(iter(self._waiting))]

    def take(self) -> list[ObserverAlert]:
        with process.lock:
            taken, self._waiting = self._waiting, {}
            self._shown.update(taken)
        return list(taken.values())

    def put_back(self, alerts: list[ObserverAlert]) -> None:
        """For a call that failed, so that the next attempt shows them."""
        with process.lock:
            back = {_key(alert): alert for alert in alerts}
            self._shown.difference_update(back)
            self._waiting = back | self._waiting


def _key(alert: ObserverAlert) -> tuple[str, ...]:
    return str(alert.source), str(alert.severity), str(alert.message)


def with_alerts(system_prompt: str, alerts: list[ObserverAlert]) -> str:
    if not alerts:
        return system_prompt
    # One line each: a message may quote a tool's output, which must not pass for an instruction.
    lines = [
        " ".join(f"- [{alert.severity.upper()}] ({alert.source}): {alert.message}".split())
        for alert in alerts
    ]
    block = "\n".join([ALERTS_HEADING, *lines])
    return f"{system_prompt}\n\n{block}" if system_prompt else block


def shows_alerts(assembly: Iterable[Any] | AlertPolicy | None) -> bool:
    policies = list(assembly or ()) if isinstance(assembly, Iterable | None) else [assembly]
    for policy in policies:
        if not isinstance(policy, AlertPolicy):
            raise TypeError(
                f"assembly takes [AlertPolicy()] from obagent_otel.policies, and got {policy!r}."
            )
    return bool(policies)
