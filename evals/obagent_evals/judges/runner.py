"""Judges recorded instances in this process, and stores what it finds through the console."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import Any, Final

from obagent_evals.client import ConsoleClient, ConsoleError
from obagent_evals.judges.evidence import Case
from obagent_evals.judges.judgements import Identity, Judgement, Score, Streak
from obagent_evals.judges.recording import judge_instance

_READ_AT_ONCE: Final = 200
# So that a request stays under the console's limit of 1 MiB, whatever the reasons hold.
_STORED_AT_ONCE: Final = 200
_STORED_CHARS: Final = 50_000
_STORE_EVERY_S: Final = 5
_STORE_TRIES: Final = 6


class TooManyFailures(Exception):
    """Too many instances in a row got no score. The rest are left unjudged."""


class JudgeRunner:
    """`outcomes` counts the stored judgements by problem, which is "" for a score.

    `examples` has the first reason of each problem, and `total` is the sum of the scores.
    """

    def __init__(
        self,
        client: ConsoleClient,
        identity: Identity,
        score: Callable[[Case], Score],
        sees: Sequence[str],
        concurrency: int,
    ) -> None:
        self._client, self._identity, self._score = client, identity, score
        self._sees, self._concurrency = list(sees), concurrency
        self._unstored: list[Judgement] = []
        self._stored_at = time.monotonic()
        self._streak = Streak()
        self.outcomes: Counter[str] = Counter()
        self.examples: dict[str, str] = {}
        self.total = 0.0

    def run(self, instances: Sequence[Mapping[str, str]], on_done: Callable[[], None]) -> None:
        """Raises `TooManyFailures`. However it ends, the calls under way finish and are stored."""
        self._streak = Streak()
        waiting: set[Future[Judgement]] = set()
        pool = ThreadPoolExecutor(self._concurrency, "obagent-judge")
        try:
            for start in range(0, len(instances), _READ_AT_ONCE):
                wanted = {"instances": instances[start : start + _READ_AT_ONCE], "sees": self._sees}
                cases = self._client.post_json("/api/judges/cases", wanted)["cases"]
                waiting = {pool.submit(self._judge, case) for case in cases}
                for future in as_completed(waiting):
                    waiting.remove(future)
                    self._add(future.result())
                    on_done()
                    if self._streak.is_too_long:
                        raise TooManyFailures(self._streak.describe())
        finally:
            try:
                pool.shutdown(cancel_futures=True)
            finally:
                ended = (one for one in waiting if one.done() and not one.cancelled())
                for future in [one for one in ended if not one.exception()]:
                    self._add(future.result())
                self._store()

    def _judge(self, case: Case) -> Judgement:
        return judge_instance(self._identity, self._score, case)

    def _add(self, judgement: Judgement) -> None:
        self._unstored.append(judgement.shortened())
        self._streak.add(judgement)
        is_full = len(self._unstored) >= _STORED_AT_ONCE
        is_full |= sum(len(one.reason) for one in self._unstored) > _STORED_CHARS
        if is_full or time.monotonic() > self._stored_at + _STORE_EVERY_S:
            self._store()

    def _store(self) -> None:
        identity, judgements = self._identity, self._unstored
        body: dict[str, Any] = {"module_key": identity.module_key, "name": identity.name}
        body |= {
            "structure": identity.structure,
            "judgements": [one._asdict() for one in judgements],
        }
        # The calls were paid for, so wait out a server restart.
        for tries in range(1, _STORE_TRIES + 1) if judgements else ():
            try:
                self._client.post_json("/api/judges/judgements", body)
                break
            except ConsoleError as error:
                if tries == _STORE_TRIES or error.status not in (None, 429, 502, 503, 504):
                    self._unstored = []
                    raise
                time.sleep(2 ** (tries - 1))
        for one in judgements:
            self.outcomes[one.problem] += 1
            self.examples.setdefault(one.problem, one.reason)
            self.total += one.score or 0
        self._unstored, self._stored_at = [], time.monotonic()
