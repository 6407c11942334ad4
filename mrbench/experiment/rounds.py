"""One round of a streams run: a single stream, then several at once, beside modifications."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from mrbench.engines.dask.execute import Limit, Outcome, Sitting
from mrbench.experiment.bench import Bench
from mrbench.experiment.update_sets import Update
from mrbench.plan import Job, Parameters
from mrbench.queries import modifications
from mrbench.queries.streams import order_of
from mrbench.records.format import DELETE, INSERT
from mrbench.storage.dataset import Dataset
from mrbench.storage.versions import Version

_SETS_IN_THE_DATA = 1_000


@dataclass
class Step:
    """One execution. A modification's version is the one that it started from."""

    query: int
    stream: int
    version: Version
    inputs: Dataset  # that version, and a modification's update set
    parameters: Parameters
    plan: Job
    maps: int
    reduces: int
    started: datetime
    outcome: Outcome
    fault: str | None = None  # of a modification that wrote other rows than it was given


class Round:
    def __init__(
        self, bench: Bench, updates: list[Update], folder: Path, counts: tuple[int, int]
    ) -> None:
        """There is a concurrent stream for each update set but the first."""
        self._bench, self._updates, self._folder, self._counts = bench, updates, folder, counts
        self._streams = len(updates) - 1
        self._queries = [self._prepared(stream) for stream in range(len(updates))]
        #: The latest. Queries take it once, at their start, and a modification replaces it whole.
        self.version = Version.first(bench.dataset)
        self.steps: list[Step] = []
        self.size = sum(len(each) + 2 for each in self._queries)
        self._finished = threading.Semaphore(0)  # counts the concurrent streams' queries
        self._modifying = True
        room = bench.room()
        # A query of each stream may have its broadcast sides on a worker at the same time.
        room = replace(room, side_memory=room.side_memory / self._streams)
        limit = Limit(bench.settings.timeout, room=room)
        self._sitting = Sitting(bench.workers.client, self.size, limit)

    def run(self, tick: Callable[[int], None]) -> None:
        """`tick` hears now and then how many executions are over."""
        together = [partial(self._query, stream + 1) for stream in range(self._streams)]
        phases: list[list[Callable[[], None]]] = [[self._alone], [*together, self._modify_beside]]
        with self._sitting, ThreadPoolExecutor(self._streams + 1) as threads:
            try:
                for streams in phases:
                    running = {threads.submit(each) for each in streams}
                    while running:
                        ended, running = wait(running, 1, FIRST_EXCEPTION)
                        for each in ended:
                            each.result()
                        tick(len(self.steps))
            finally:
                self._sitting.spoilt.set()  # the threads are waited for

    def _prepared(self, stream: int) -> list[tuple[int, Parameters, Job]]:
        settings = self._bench.settings
        drawn = {
            n: settings.parameters(n, stream) for n in order_of(stream) if n in settings.numbers
        }
        return [(number, values, settings.plan(number, values)) for number, values in drawn.items()]

    def _alone(self) -> None:
        self._modify(INSERT, self._updates[0], 0)
        self._query(0)
        self._modify(DELETE, self._updates[0], 0)

    def _query(self, stream: int) -> None:
        for number, parameters, plan in self._queries[stream]:
            if self._sitting.spoilt.is_set():
                return
            version, started = self.version, datetime.now(UTC)
            outcome = self._sitting.execute(plan, version, *self._counts)
            step = Step(
                number, stream, version, version, parameters, plan, *self._counts, started, outcome
            )
            self.steps.append(step)
            if stream:
                self._finished.release()

    def _modify_beside(self) -> None:
        """Spread over the queries. Else they would all be over before most queries began."""
        pairs = [(kind, update) for update in self._updates[1:] for kind in (INSERT, DELETE)]
        queries, seen = self._streams * len(self._queries[0]), 0
        for done, (kind, update) in enumerate(pairs):
            while seen < done * queries // len(pairs) and not self._sitting.spoilt.is_set():
                seen += self._finished.acquire(timeout=0.5)
            self._modify(kind, update, self._streams + 1)

    def _modify(self, kind: int, update: Update, stream: int) -> None:
        if self._sitting.spoilt.is_set() or not self._modifying:
            return
        version, folder, started = self.version, self._folder, datetime.now(UTC)
        maps, reduces = self._counts
        if kind == INSERT:
            plan, commit = modifications.insert(folder), version.inserted
            expected = {
                "orders": update.rows["new_orders"],
                "lineitem": update.rows["new_lineitem"],
            }
            # Every later query opens each file that a reducer writes.
            maps, reduces = (max(2, math.ceil(each / _SETS_IN_THE_DATA)) for each in self._counts)
        else:
            plan, commit = modifications.delete(folder), version.deleted
            expected = {"orders": update.rows["old_orders"]}
        inputs = version.beside(update.files)
        # Urgent, or each of them would wait out a query of every stream, and outlast them all.
        outcome = self._sitting.execute(plan, inputs, maps, reduces, urgent=True)
        files = [] if outcome.answer is None else outcome.answer.to_pylist()
        rows = {name: sum(f["rows"] for f in files if f["table"] == name) for name in expected}
        step = Step(kind, stream, version, inputs, {}, plan, maps, reduces, started, outcome)
        if rows == expected:
            self.version = commit(outcome.answer, folder, update.files)
        else:
            self._modifying = False  # so that a version's number still says what it holds
            step.fault = None if outcome.answer is None else f"Changed {rows}, expected {expected}"
        self.steps.append(step)
