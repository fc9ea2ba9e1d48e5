"""Loads and shapes a run, and caches the last few, since a page asks for its run repeatedly."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from functools import cached_property
from typing import Annotated, Final

from fastapi import Depends, HTTPException, Request

from obagent_collector.store.reader import Reader
from obagent_console.reads.rows import FlatRun
from obagent_console.run.exchange import Exchange
from obagent_console.run.facts import RunFacts
from obagent_console.run.queries import RunKey, Summary, find_run, read_run
from obagent_console.run.rounds import RoundCutter
from obagent_console.run.tree import RunTree
from obagent_console.web.dependencies import TheReader
from obagent_console.web.formats import clipped
from obagent_console.web.language import _, _n

_CACHED_RUNS: Final = 4


class RunNotFound(HTTPException):
    def __init__(self, run_id: str) -> None:
        detail = _(
            "No run has the id {run_id}. It may still be on its way, or have been deleted.",
            run_id=clipped(run_id, 40),
        )
        super().__init__(404, detail)


class LoadedRun:
    """Shared between requests, so nothing may change it."""

    def __init__(self, flat: FlatRun, revision: str) -> None:
        self.run = flat.run
        self.revision = revision
        self.tree = RunTree(flat)
        self.cutter = RoundCutter(self.tree)

    @cached_property
    def facts(self) -> RunFacts:
        return RunFacts(self.tree)

    @cached_property
    def exchange(self) -> Exchange:
        return Exchange(self.facts)

    def part(self, round_number: int | None) -> tuple[FlatRun, set[str]]:
        """The whole run or one round of it, with the ids of that round's frames."""
        found = self.cutter.found
        if round_number is None:
            return self.tree.flat, set()
        if 1 <= round_number <= len(found.rounds):
            return self.cutter.cut(round_number)
        if found.rounds:
            reason = _n("This run has {n} round.", "This run has {n} rounds.", len(found.rounds))
        elif not found.anchor:
            reason = _("This run declares no round anchor.")
        else:
            reason = _("The round anchor “{anchor}” never ran.", anchor=found.anchor)
            if found.near_matches:
                reason += " " + _("Did you mean {names}?", names=", ".join(found.near_matches))
        raise HTTPException(404, f"{_('There is no round {n}.', n=round_number)} {reason}")


class RunCache:
    """Shared by all readers. What one scope has read is never given to another."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._runs: OrderedDict[Hashable, LoadedRun] = OrderedDict()

    def get(self, reader: Reader, key: RunKey) -> LoadedRun | None:
        with self._lock:
            return self._runs.get((reader.projects, key))

    def put(self, reader: Reader, key: RunKey, loaded: LoadedRun) -> None:
        with self._lock:
            self._runs[reader.projects, key] = loaded
            self._runs.move_to_end((reader.projects, key))
            if len(self._runs) > _CACHED_RUNS:
                self._runs.popitem(last=False)


class RunLoader:
    def __init__(self, reader: Reader, cache: RunCache) -> None:
        self._reader = reader
        self._cache = cache

    def find(self, run_id: str) -> Summary:
        if summary := find_run(self._reader, run_id):
            return summary
        raise RunNotFound(run_id)

    def load(self, run_id: str) -> LoadedRun:
        """Always current: a cached run is used only if its revision is unchanged."""
        summary = self.find(run_id)
        loaded = self._cache.get(self._reader, summary.key)
        if loaded is None or loaded.revision != summary.revision:
            flat = read_run(self._reader, summary)
            if not (flat.instances or flat.flow_nodes or flat.context_spans):
                # It is being deleted.
                raise RunNotFound(run_id)
            loaded = LoadedRun(flat, summary.revision)
        self._cache.put(self._reader, summary.key, loaded)
        return loaded


async def _runs(request: Request, reader: TheReader) -> RunLoader:
    return RunLoader(reader, request.app.state.run_cache)


TheRuns = Annotated[RunLoader, Depends(_runs)]
