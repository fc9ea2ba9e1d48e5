"""Which sink is in force."""

import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from obagent_otel._export import lifecycle
from obagent_otel._guard import guard, warn_once
from obagent_otel._settings.resolving import uses_otel_endpoint
from obagent_otel._settings.table import SdkConfig
from obagent_otel._spans import Sink
from obagent_otel.config import sdk_config

if TYPE_CHECKING:
    from obagent_otel._export.pipeline import Pipeline

_LONGEST_FLUSH_S = 86_400

_stand_in: Sink | None = None
_current: "tuple[SdkConfig | None, Pipeline | None]" = (None, None)
_by_wal_folder: "weakref.WeakValueDictionary[Path, Pipeline]" = weakref.WeakValueDictionary()
# By process id, since a fork copies a lock that another thread holds.
_locks: dict[int, threading.RLock] = {}


def active_sink() -> Sink | None:
    """Where spans go now. None when disabled, or with no endpoint, of which it warns once."""
    return _stand_in if _stand_in is not None else pipeline()


@contextmanager
def use_sink(sink: Sink) -> Iterator[None]:
    """Sends the whole process's new runs to `sink`, whatever the settings."""
    global _stand_in
    earlier, _stand_in = _stand_in, sink
    try:
        yield
    finally:
        _stand_in = earlier


def pipeline() -> "Pipeline | None":
    global _current
    config = sdk_config()
    if config is not _current[0]:
        with _locks.setdefault(os.getpid(), threading.RLock()):
            if config is not _current[0]:
                found = None
                with guard:
                    found = _pipeline_for(config)
                _current = (config, found)
    return _current[1]


def flush(timeout: float | None = None) -> bool:
    """Waits until every span that has ended is delivered, and returns whether it was.

    It returns after `timeout` seconds at most, by default the `timeout` setting, and what is left
    is then on disk. It is False too if a span was dropped, rejected or set aside since the last
    flush, or if there is no endpoint.
    """
    config = sdk_config()
    timeout_s = config.timeout if timeout is None else timeout
    if config.tracer_provider is None or _stand_in is not None:
        return flush_own(timeout_s)
    deadline = time.monotonic() + timeout_s
    force_flush = getattr(config.tracer_provider, "force_flush", None)
    passed_on = bool(force_flush and force_flush(int(min(timeout_s, _LONGEST_FLUSH_S) * 1000)))
    # The stock processors flush no exporter, and ours may be behind one.
    return lifecycle.flush_all(_bounded(deadline - time.monotonic())) and passed_on


def flush_own(timeout_s: float) -> bool:
    """`flush`, without a host's provider, which may be the caller."""
    if (sink := active_sink()) is not None:
        return sink.flush(_bounded(timeout_s))
    return lifecycle.flush_all(_bounded(timeout_s)) and not sdk_config().enabled


def _bounded(timeout_s: float) -> float:
    return min(max(0, timeout_s), _LONGEST_FLUSH_S)


def _pipeline_for(config: SdkConfig) -> "Pipeline | None":
    if not config.enabled:
        return None
    if not config.endpoint:
        warn_once(
            "obagent: no endpoint is set, so nothing is recorded. Set OBAGENT_ENDPOINT, for "
            "example to http://127.0.0.1:8931, or OBAGENT_DISABLED=1 to silence this."
        )
        return None
    # Imported late: protobuf is slow to load, and a program with no endpoint needs none of it.
    from obagent_otel._export.pipeline import Pipeline
    from obagent_otel._export.target import Target

    target = Target.of(config)
    if uses_otel_endpoint(config):
        content = "prompts and outputs included" if config.capture_content else "without content"
        warn_once(
            f"obagent: sending traces, {content}, to {target.url}, which "
            f"{config.sources['endpoint']} names. Set OBAGENT_ENDPOINT to send them elsewhere."
        )
    folder = config.wal_dir / target.name
    if found := _by_wal_folder.get(folder):
        found.retune(config, target)
    else:
        found = _by_wal_folder[folder] = Pipeline(config, target)
    return found
