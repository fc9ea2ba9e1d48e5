"""The two exceptions of a halt."""

from collections.abc import Sequence

from obagent_otel._observers.events import HaltEvent, ObserverAlert, Severity

_FATAL = "FATAL: "


class Halted(Exception):
    """An observer halted the run. `source` names it, and `alerts` holds its FATAL alert."""

    def __init__(
        self, reason: str, source: str = "", alerts: Sequence[ObserverAlert] = (), run_id: str = ""
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.source = source
        self.alerts = list(alerts)
        self.run_id = run_id


class HaltSignal(BaseException):
    """Carries a halt to the end of the run's block, past any `except Exception`."""


def reason_of(alert: ObserverAlert) -> str:
    return f"{_FATAL}{alert.message}"


def alert_of(halt: HaltEvent) -> ObserverAlert:
    return ObserverAlert(halt.source, Severity.FATAL, halt.reason.removeprefix(_FATAL))
