"""Watches say when a `BaseObserver` is called: on events, on time, or on both."""

from obagent_otel._observers.watches import (
    AllOf,
    AnyOf,
    CadenceWatch,
    CronWatch,
    DelayWatch,
    EventWatch,
    IntervalWatch,
    Sequence,
    Watch,
)

__all__ = [
    "AllOf", "AnyOf", "CadenceWatch", "CronWatch", "DelayWatch", "EventWatch", "IntervalWatch",
    "Sequence", "Watch",
]  # fmt: skip
