import logging
from datetime import datetime, timedelta

import pytest

from obagent_otel import testing
from obagent_otel._integrations.langchain import tracked_runs
from obagent_otel._observers import clock
from obagent_semconv import validate


@pytest.fixture
def recorded(caplog):
    """An in-memory capture, which must end as a valid trace with nothing open and a quiet log."""
    with testing.capture() as captured:
        yield captured
    assert captured.open_spans() == []
    assert not tracked_runs._by_id
    assert [problem for span in captured.spans for problem in validate(span.attributes)] == []
    noise = [r for r in caplog.get_records("call") if r.levelno >= logging.WARNING]
    assert [r.getMessage() for r in noise if r.name.startswith("asyncio")] == []


class FakeClock:
    """Time moves only in `advance`, which runs the timers that fall due, in the caller's thread."""

    def __init__(self):
        self.seconds = 0.0
        self.start = datetime(2026, 3, 6, 8, 58, 30)  # noqa: DTZ001  (a Friday)
        self.due = {}

    def now(self):
        return self.seconds

    def wall(self):
        return self.start + timedelta(seconds=self.seconds)

    def set(self, action, due_at):
        self.due.pop(action, None)
        if due_at is not None:
            self.due[action] = due_at

    def advance(self, seconds):
        end = self.seconds + seconds
        while self.due and min(self.due.values()) <= end:
            action = min(self.due, key=self.due.get)
            self.seconds = max(self.seconds, self.due.pop(action))
            action()
        self.seconds = max(self.seconds, end)


@pytest.fixture
def fake_clock(monkeypatch):
    monkeypatch.setattr(clock, "current", fake := FakeClock())
    return fake
