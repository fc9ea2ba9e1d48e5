"""The SDK's process-wide state: its settings, its sink, and what a fork resets."""

import atexit

# Imported first, so that its fork hook takes its lock only after ours has waited.
import concurrent.futures.thread  # noqa: F401
import itertools
import os
import random
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.resources import Resource

from obagent_otel._compat.process_pools import has_used_a_pool
from obagent_otel._export.lifecycle import Workers, call_before_sigterm
from obagent_otel._export.resources import resource
from obagent_otel._guard import guard, warn_once
from obagent_otel._settings import resolving
from obagent_otel._settings.table import LOCAL_SERVER, SdkConfig
from obagent_otel._spans import Sink

if TYPE_CHECKING:
    from obagent_otel._export.pipeline import Pipeline

_LONGEST_FLUSH_S = 86_400
_LONGEST_WAIT_BEFORE_FORK_S = 30
_diverted: ContextVar[Sink | None] = ContextVar("obagent_otel.diverted", default=None)


class Runtime:
    def __init__(self) -> None:
        # Guards the short steps that place and end frames. It is reentrant because the garbage
        # collector may close a dropped generator, and so end its module, in the middle of one.
        self.lock = threading.RLock()
        # Held while the SDK imports or builds something on first use. A fork waits for it, since
        # the child would wait for ever on a module that another thread was half way through.
        self.loading = threading.RLock()
        # Differs in a forked child, which must not send again what its parent has begun.
        self.generation = 0
        # Orders events across threads: `next(clock)` is atomic.
        self.clock = itertools.count(1)
        # The recorded runs that are open. Work outside them all has probably lost its context.
        self.open_runs: weakref.WeakSet[Any] = weakref.WeakSet()
        # Whether any observer has been given so far, to a run or to `configure`.
        self.has_observers = False
        self.workers = Workers(self.exit)
        # Not the shared generator: the program may have seeded it, and expects its own sequence.
        self._random = random.Random()
        self._fork_resets: list[Callable[[], None]] = []
        self._override: Sink | None = None
        self._handles_sigterm = False
        self.reset()

    def reset(self) -> None:
        """Forgets every `configure` call and what was read. Open runs keep their endpoint."""
        self._in_code: dict[str, Any] = {}
        self._config: SdkConfig | None = None
        self._current: tuple[SdkConfig | None, Pipeline | None] = (None, None)
        self._by_wal_folder: weakref.WeakValueDictionary[Path, Pipeline]
        self._by_wal_folder = weakref.WeakValueDictionary()

    def new_id(self, digits: int) -> str:
        return (self._random.getrandbits(digits * 4) or 1).to_bytes(digits // 2).hex()

    @property
    def config(self) -> SdkConfig:
        return self._config or self.configure({})

    def configure(self, settings: Mapping[str, Any]) -> SdkConfig:
        given = {name: resolving.read_argument(name, value) for name, value in settings.items()}
        merged = self._in_code | given
        self._in_code = {name: value for name, value in merged.items() if value is not None}
        config, problems = resolving.resolve(self._in_code)
        self._config = config
        self.has_observers |= bool(config.observers)
        for problem in problems:
            warn_once(f"obagent: {problem}")
        if config.flush_on_sigterm and not self._handles_sigterm:
            self._handles_sigterm = call_before_sigterm(self._flush_on_sigterm)
        return config

    def resource(self) -> Resource:
        with self.loading:
            return resource(self.config)

    def sink(self) -> Sink | None:
        """The current sink.

        None when disabled, or when there is no endpoint, which logs a warning.
        """
        if (diverted := _diverted.get()) is not None:
            return diverted
        return self._override if self._override is not None else self._pipeline()

    @contextmanager
    def divert(self, sink: Sink) -> Iterator[None]:
        """As `use_sink`, for only the runs that open in this context."""
        token = _diverted.set(sink)
        try:
            yield
        finally:
            _diverted.reset(token)

    @contextmanager
    def use_sink(self, sink: Sink) -> Iterator[None]:
        """Sends the whole process's new runs to `sink`, whatever the settings."""
        earlier, self._override = self._override, sink
        try:
            yield
        finally:
            self._override = earlier

    def flush(self, timeout_s: float) -> bool:
        provider = self.config.tracer_provider
        if provider is None or self._override is not None:
            return self.flush_sink(timeout_s)
        deadline = time.monotonic() + timeout_s
        force_flush = getattr(provider, "force_flush", None)
        passed_on = bool(force_flush and force_flush(int(min(timeout_s, _LONGEST_FLUSH_S) * 1000)))
        # OTel's own processors do not flush their exporter, which may be ours.
        return self.workers.flush(_bounded(deadline - time.monotonic())) and passed_on

    def flush_sink(self, timeout_s: float) -> bool:
        """`flush`, without a host's provider, which may be the caller."""
        if (sink := self.sink()) is not None:
            return sink.flush(_bounded(timeout_s))
        return self.workers.flush(_bounded(timeout_s)) and not self.config.enabled

    def flush_at_shutdown(self) -> None:
        """A flush that waits only for an endpoint that responds."""
        self.workers.flush_at_shutdown(self.config.timeout)

    def exit(self) -> None:
        if self.workers.is_exiting:
            return
        self.workers.is_exiting = True
        with guard:
            if has_used_a_pool() and not self.workers.alive():
                self._send_pool_backlog()
            self.workers.finish()

    def on_fork(self, reset: Callable[[], None]) -> None:
        """Registers a function to call in each forked child, for state that higher layers keep."""
        self._fork_resets.append(reset)

    def _before_fork(self) -> None:
        self.loading.acquire(timeout=_LONGEST_WAIT_BEFORE_FORK_S)

    def _after_fork_in_parent(self) -> None:
        with suppress(RuntimeError):
            self.loading.release()

    def _after_fork_in_child(self) -> None:
        self.lock, self.loading = threading.RLock(), threading.RLock()
        self.generation += 1
        self._random.seed()
        self.workers.forget_parent()
        for reset in self._fork_resets:
            reset()

    def _flush_on_sigterm(self) -> None:
        if self.config.flush_on_sigterm:
            self.flush_at_shutdown()

    def _send_pool_backlog(self) -> None:
        """A parent that recorded nothing itself still sends what its pool's workers left."""
        from obagent_otel._export.target import Target

        config = self.config
        if config.endpoint and any((config.wal_dir / Target.of(config).name).glob("*.wal")):
            self._pipeline()

    def _pipeline(self) -> "Pipeline | None":
        config = self.config
        if config is not self._current[0]:
            with self.loading:
                if config is not self._current[0]:
                    found = None
                    with guard:
                        found = self._open_pipeline(config)
                    self._current = (config, found)
        return self._current[1]

    def _open_pipeline(self, config: SdkConfig) -> "Pipeline | None":
        if not config.enabled:
            return None
        if not config.endpoint:
            warn_once(
                "obagent: no endpoint is set, so nothing is recorded. Set OBAGENT_ENDPOINT, for "
                f"example to {LOCAL_SERVER}, or OBAGENT_DISABLED=1 to silence this."
            )
            return None
        # Imported late: protobuf is slow to load, and a program with no endpoint needs none of it.
        from obagent_otel._export.pipeline import Pipeline
        from obagent_otel._export.target import Target

        target = Target.of(config)
        if resolving.uses_otel_endpoint(config):
            what = "prompts and outputs included" if config.capture_content else "without content"
            warn_once(
                f"obagent: sending traces, {what}, to {target.url}, which "
                f"{config.sources['endpoint']} names. Set OBAGENT_ENDPOINT to send them elsewhere."
            )
        folder = config.wal_dir / target.name
        if found := self._by_wal_folder.get(folder):
            found.reconfigure(config, target)
        else:
            found = self._by_wal_folder[folder] = Pipeline(config, target, self.workers)
        return found


def _bounded(timeout_s: float) -> float:
    return min(max(0, timeout_s), _LONGEST_FLUSH_S)


runtime = Runtime()


def flush(timeout: float | None = None) -> bool:
    """Waits until every span that has ended is delivered, and returns whether it was.

    It returns after `timeout` seconds at most, by default the `timeout` setting, and what is left
    is then on disk. It is False too if a span was dropped, rejected or set aside since the last
    flush, or if there is no endpoint.
    """
    return runtime.flush(runtime.config.timeout if timeout is None else timeout)


# Registered on import, so that it runs after the exit handlers that the program adds later.
atexit.register(runtime.exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=runtime._before_fork,
        after_in_parent=runtime._after_fork_in_parent,
        after_in_child=runtime._after_fork_in_child,
    )
