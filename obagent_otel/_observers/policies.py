"""Shows alerts to the model."""

from collections.abc import Iterable
from typing import Any

from obagent_otel._core import context
from obagent_otel._core.call_frames import ALERTS_HEADING
from obagent_otel._observers.events import ObserverAlert
from obagent_otel._observers.observed_run import observed_run_of


class AlertPolicy:
    """Appends a run's new alerts to the system prompt of its next model call.

    Give it to `observe.run(assembly=[...])` for `call`, `react` and `ObserverMiddleware`. It keeps
    nothing itself, so one serves any number of runs.
    """

    name = "alert"

    def apply(self, system_prompt: str = "") -> str:
        """For a hand-built prompt: returns it with the current run's new alerts appended."""
        frame = context.current_frame()
        run = observed_run_of(frame)
        return with_alerts(system_prompt, run.pending_alerts.take() if run is not None else [])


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
