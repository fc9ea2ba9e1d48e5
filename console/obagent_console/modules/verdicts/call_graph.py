"""The callers and callees of some instances, from the runs that they are in."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from obagent_console.modules.instances import Call, Outcome

_SAMPLED_RUNS: Final = 20


def in_latest_runs(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """Those in the latest few runs. Reading whole runs is too slow to do for all."""
    latest = sorted(outcomes, key=lambda outcome: outcome.started_at, reverse=True)
    run_ids = list(dict.fromkeys(outcome.run_id for outcome in latest))[:_SAMPLED_RUNS]
    return [outcome for outcome in latest if outcome.run_id in run_ids]


class CallGraph:
    def __init__(self, calls: Sequence[Call]) -> None:
        self._by_id = {(call.trace_id, call.inst_id): call for call in calls}
        self._callees: dict[tuple[str, str], list[Call]] = defaultdict(list)
        for call in calls:
            self._callees[call.trace_id, call.caller].append(call)

    def calls(self, outcomes: Iterable[Outcome]) -> list[Call]:
        found = (self._by_id.get((outcome.trace_id, outcome.inst_id)) for outcome in outcomes)
        return [call for call in found if call]

    def callers(self, calls: Iterable[Call]) -> list[Call]:
        found = (self._by_id.get((call.trace_id, call.caller)) for call in calls)
        return [call for call in found if call]

    def callees(self, calls: Iterable[Call]) -> list[Call]:
        return [found for call in calls for found in self._callees[call.trace_id, call.inst_id]]

    def descendants(self, calls: Iterable[Call]) -> Iterator[Call]:
        seen: set[Call] = set()
        level = set(self.callees(calls))
        while level:
            yield from level
            seen |= level
            level = set(self.callees(level)) - seen
