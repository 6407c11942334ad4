"""One round of a streams run: a single stream, then several at once, beside modifications."""

import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import cast

from mrbench.engines.base import Limits, Outcome
from mrbench.experiment.bench import Bench
from mrbench.plan import Job, Parameters
from mrbench.queries.throughput import Modification, Snapshot, StreamsWorkload, Updates, WrongRows
from mrbench.storage.dataset import Dataset


@dataclass
class Step:
    """One execution. A modification's version is the one that it started from."""

    query: int
    stream: int
    version: Snapshot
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
        self, bench: Bench, updates: Updates, folder: Path, counts: tuple[int, int]
    ) -> None:
        """There is a concurrent stream for each update set but the first."""
        self._bench, self._updates, self._folder, self._counts = bench, updates, folder, counts
        self._streams = len(updates.pairs) - 1
        self._queries = [self._prepared(stream) for stream in range(len(updates.pairs))]
        #: The latest. Queries take it once, at their start, and a modification replaces it whole.
        self.version = updates.first
        self.steps: list[Step] = []
        self.size = sum(len(each) + 2 for each in self._queries)
        self._finished = threading.Semaphore(0)  # counts the concurrent streams' queries
        self._modifying = True
        room = bench.room()
        # A query of each stream may have its broadcast sides on a worker at the same time.
        room = replace(room, side_memory=room.side_memory / self._streams)
        limit = Limits(bench.settings.timeout, memory=room)
        self._sitting = bench.engine.execution_group(self.size, limit)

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
                self._sitting.abandoned.set()  # the threads are waited for

    def _prepared(self, stream: int) -> list[tuple[int, Parameters, Job]]:
        settings = self._bench.settings
        drawn = {
            n: settings.parameters(n, stream)
            for n in cast(StreamsWorkload, settings.workload).sequence(stream)
            if n in settings.numbers
        }
        return [(number, values, settings.plan(number, values)) for number, values in drawn.items()]

    def _alone(self) -> None:
        self._modify(self._updates.pairs[0][0], 0)
        self._query(0)
        self._modify(self._updates.pairs[0][1], 0)

    def _query(self, stream: int) -> None:
        for number, parameters, plan in self._queries[stream]:
            if self._sitting.abandoned.is_set():
                return
            version, started = self.version, datetime.now(UTC)
            outcome = self._sitting.execute(plan, version.dataset, *self._counts)
            step = Step(
                number,
                stream,
                version,
                version.dataset,
                parameters,
                plan,
                *self._counts,
                started,
                outcome,
            )
            self.steps.append(step)
            if stream:
                self._finished.release()

    def _modify_beside(self) -> None:
        """Spread over the queries. Else they would all be over before most queries began."""
        pairs = [each for pair in self._updates.pairs[1:] for each in pair]
        queries, seen = self._streams * len(self._queries[0]), 0
        for done, modification in enumerate(pairs):
            while seen < done * queries // len(pairs) and not self._sitting.abandoned.is_set():
                seen += self._finished.acquire(timeout=0.5)
            self._modify(modification, self._streams + 1)

    def _modify(self, modification: Modification, stream: int) -> None:
        if self._sitting.abandoned.is_set() or not self._modifying:
            return
        version, folder, started = self.version, self._folder, datetime.now(UTC)
        maps, reduces = modification.task_counts(*self._counts)
        plan, inputs = modification.plan(folder), modification.inputs(version)
        # Urgent, or each of them would wait out a query of every stream, and outlast them all.
        outcome = self._sitting.execute(plan, inputs, maps, reduces, urgent=True)
        number = modification.number
        step = Step(number, stream, version, inputs, {}, plan, maps, reduces, started, outcome)
        if outcome.answer is not None:
            try:
                self.version = modification.commit(version, outcome.answer, folder)
            except WrongRows as wrong:
                step.fault = str(wrong)
        # After a failure nothing more changes, so that a version's number says what it holds.
        self._modifying = self.version is not version
        self.steps.append(step)
