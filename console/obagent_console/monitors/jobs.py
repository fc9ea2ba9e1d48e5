"""The background jobs that check monitors and send their notices."""

import time
from contextlib import suppress
from itertools import chain
from typing import Final

import sqlalchemy as sa

from obagent_collector.log import warn_rate_limited
from obagent_collector.metadata import MetadataError
from obagent_collector.services import Services
from obagent_collector.store.reader import Reader
from obagent_console.monitors import delivery, rules, storage
from obagent_console.monitors.notices import body_of
from obagent_console.monitors.storage import Monitor
from obagent_console.monitors.versions import VersionWatcher

_MIN_INTERVAL_S: Final = 10
_MAX_INTERVAL_S: Final = 40
# A monitor waits this many times as long as its last check took, to leave the store to readers.
_INTERVAL_FACTOR: Final = 10
_POLL_S: Final = 1
_LEASE_S: Final = 45


def start(services: Services) -> None:
    services.start_job("monitors", _Scheduler(services).step)
    services.start_job("notices", lambda: 0 if delivery.send_due(services.metadata) else _POLL_S)


class _Scheduler:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._watchers: dict[str, VersionWatcher] = {}
        self._due: dict[str, float] = {}

    def step(self) -> float:
        monitors = storage.read_monitors(self._services.metadata)
        for gone in self._due.keys() - {monitor.id for monitor in monitors}:
            del self._due[gone]
            self._watchers.pop(gone, None)
        for monitor in monitors:
            began = time.monotonic()
            if began < self._due.get(monitor.id, 0):
                continue
            if self._services.leases.hold(f"monitor {monitor.id}", _LEASE_S):
                self._check(monitor)
            interval_s = min(
                max(_INTERVAL_FACTOR * (time.monotonic() - began), _MIN_INTERVAL_S), _MAX_INTERVAL_S
            )
            self._due[monitor.id] = time.monotonic() + interval_s
        return _POLL_S

    def _check(self, monitor: Monitor) -> None:
        """A failure is shown on the page, and does not stop the other monitors."""
        metadata, failure = self._services.metadata, ""
        states = storage.read_states(metadata, monitor)
        # It may have been deleted meanwhile.
        with suppress(sa.exc.IntegrityError):
            try:
                self._record_changes(monitor, states)
            except (sa.exc.IntegrityError, MetadataError):
                raise
            except Exception as error:
                warn_rate_limited("monitor", f"The check of monitor {monitor.id} failed.", error)
                failure = type(error).__name__
            if failure != (before := states.get(storage.FAILURE, "")):
                storage.change_state(metadata, monitor, storage.FAILURE, before, failure, None)

    def _record_changes(self, monitor: Monitor, states: dict[str, str]) -> None:
        services, config = self._services, monitor.config
        reader = Reader(services.store, [config.project])
        if monitor.id not in self._watchers:
            self._watchers[monitor.id] = VersionWatcher(config, reader, services.metadata)
        versions = () if config.by == "none" else self._watchers[monitor.id].check(states)
        for subject, state, notice in chain(rules.check(monitor, reader, states), versions):
            body = notice and body_of(notice, monitor, services.settings.public_url)
            old = states.get(subject, "")
            storage.change_state(services.metadata, monitor, subject, old, state, body)
