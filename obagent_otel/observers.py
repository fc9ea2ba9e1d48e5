"""React to a run while it goes on: count tokens, catch loops, stop a dangerous call."""

from typing import TYPE_CHECKING, Any

from obagent_otel._observers.built_in import LoopDetector, TokenMonitor
from obagent_otel._observers.context import Context, Observer
from obagent_otel._observers.halts import Halted
from obagent_otel._observers.injection import Depends, Inject, Variable
from obagent_otel._observers.observers import BaseObserver, CompositeObserver, observer

if TYPE_CHECKING:
    from obagent_otel._integrations.langchain.middleware import (
        ObserverMiddleware as ObserverMiddleware,
    )

# Without ObserverMiddleware, so that `import *` works where only langchain-core is installed.
__all__ = [
    "BaseObserver", "CompositeObserver", "Context", "Depends", "Halted", "Inject", "LoopDetector",
    "Observer", "TokenMonitor", "Variable", "observer",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name != "ObserverMiddleware":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from obagent_otel._integrations.langchain.middleware import ObserverMiddleware

    return ObserverMiddleware
