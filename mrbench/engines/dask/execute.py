"""Timed executions of plans on a Dask cluster."""

import asyncio
import itertools
import math
import threading
import time
import uuid
import warnings
from collections.abc import Sequence
from typing import Any, Self, cast

import pyarrow as pa
from distributed import Client, Future, Worker, futures_of

from mrbench.engines.base import ExecutionGroup, Limits, Outcome
from mrbench.engines.dask import shuffle, sides, stages, watch
from mrbench.engines.sizing import plan_splits
from mrbench.errors import MrbenchError, OutOfSpace, root_cause
from mrbench.plan import Job
from mrbench.profiler import journal
from mrbench.profiler.clocks import clock_errors
from mrbench.storage.dataset import Dataset

_SETTLE_S = 600
_GRACE_S = 3

# Its advice is about data in a graph, and ours has none.
warnings.filterwarnings("ignore", "Sending large graph")


#: Workers outlive an interrupt where a cluster is held open, and so would its tasks.
_interrupted: set["DaskExecutionGroup"] = set()


class DaskExecutionGroup(ExecutionGroup):
    """Up to `count` executions, from any threads, with no bookkeeping between them.

    Their outcomes lack the workers' journals, and the verdict on the workers, until it ends.
    """

    def __init__(self, client: Client, count: int, limit: Limits) -> None:
        self._client, self._limit, self._id = client, limit, uuid.uuid4().hex
        self._names = [f"{self._id}n{turn}n" for turn in range(count)]
        self._turns = itertools.count()
        self._outcomes: dict[str, Outcome] = {}
        #: Once set, executions are given up. Workers that come or go set it.
        self.abandoned = threading.Event()

    def __enter__(self) -> Self:
        for earlier in [each for each in _interrupted if each._client is self._client]:
            earlier._collect()
            _interrupted.discard(earlier)
        errors = clock_errors(self._client)
        self._workers, wrong = sorted(errors), {w: error for w, error in errors.items() if error}
        zero, self._zero = time.time(), time.perf_counter()
        self._client.run(_begin, self._id, self._names, zero, wrong, on_error="ignore")
        watch.start_pulse(self._id)
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        standstill = watch.stop_pulse(self._id)
        if raised:
            _interrupted.add(self)
            return
        standstills, journals = self._collect()
        steady = self._workers == sorted(journals) == sorted(w for w in journals if journals[w])
        for name, outcome in self._outcomes.items():
            outcome.records.journals = {w: pages[name] for w, pages in journals.items() if pages}
            outcome.standstill = max([standstill, *standstills])
            outcome.workers = set(self._workers) if steady and outcome.ended else None

    def execute(
        self, plan: Job, dataset: Dataset, maps: int, reduces: int, urgent: bool = False
    ) -> Outcome:
        """The clock runs from before the files are split until the answer is on the driver.

        Its tasks go after those of earlier executions, unless it is urgent.
        """
        client, limit, turn = self._client, self._limit, next(self._turns)
        name = self._names[turn]
        self._outcomes[name] = outcome = Outcome()
        if not self._workers:
            self.abandoned.set()
            return outcome
        futures: list[Future[list[pa.Table]]] = []
        evidence, start = outcome.records, time.perf_counter()
        evidence.start, deadline = start - self._zero, start + (limit.seconds or math.inf)
        try:
            splits = plan_splits(plan, dataset, maps)
            evidence.planned = time.perf_counter() - start
            graph = stages.build(
                plan,
                dataset,
                splits,
                reduces,
                name,
                self._workers,
                limit.memory,
                0 if urgent else turn,
            )
            if time.perf_counter() > deadline:  # spare the scheduler a graph that comes too late
                raise _OutOfTime
            evidence.links, futures = graph.links, futures_of(client.persist(graph.answer))
            evidence.submitted = time.perf_counter() - start
            if self._finishes(futures, deadline):
                evidence.done = time.perf_counter() - start
                outcome.answer = self._fetched(futures, deadline)
        except _OutOfTime:
            outcome.timed_out = True
        except MrbenchError:
            raise
        except Exception as raised:
            outcome.error = _describe(raised)
        finally:
            evidence.seconds = time.perf_counter() - start
            # An exception's traceback would keep them, and their tasks, alive.
            client.cancel(futures)
        return outcome

    def _fetched(self, futures: list[Future[list[pa.Table]]], deadline: float) -> pa.Table | None:
        """Watched too: if the answer's worker dies now, Dask waits for ever to make it again."""
        gathering = self._client.gather(futures, asynchronous=True)
        loop = cast(Any, self._client.loop).asyncio_loop
        fetch = asyncio.run_coroutine_threadsafe(gathering, loop)
        try:
            if not self._finishes([fetch], deadline):
                return None
            return pa.concat_tables(table for tables in fetch.result() for table in tables)
        finally:
            fetch.cancel()

    def _finishes(self, futures: Sequence[Any], deadline: float) -> bool:
        """Not once the workers change: the time is lost, and with none left Dask never ends."""
        roll = watch.WorkerWatch(self._client)
        for future in futures:
            while not future.done():
                try:
                    future.exception(timeout=min(1, max(0.001, deadline - time.perf_counter())))
                except TimeoutError:
                    if roll.call() != set(self._workers):
                        self.abandoned.set()
                    if self.abandoned.is_set():
                        return False
                    if time.perf_counter() > deadline:
                        raise _OutOfTime from None
        return True

    def _collect(self) -> tuple[list[float], dict[str, dict[str, journal.Pages]]]:
        """Each worker's standstill, and its journals."""
        client = self._client
        standstills = client.run(watch.stop_pulse, self._id, on_error="ignore")
        late = any(each.timed_out for each in self._outcomes.values())
        _settle(client, self._id, restart=late and self._limit.restart)
        client.run_on_scheduler(sides.forget, self._names)
        return [*standstills.values()], client.run(journal.drain, self._names, on_error="ignore")


def _begin(
    sitting: str, executions: list[str], zero: float, errors: dict[str, float], dask_worker: Worker
) -> None:
    journal.begin(executions, zero, errors, dask_worker)
    shuffle.time_the_scheduler(dask_worker)
    watch.start_pulse(sitting)


class _OutOfTime(Exception):
    pass


def _settle(client: Client, sitting: str, restart: bool) -> None:
    """Wait out a failed execution's last tasks, which would otherwise slow the next one."""
    began = time.monotonic()
    while any((busy := client.run(_is_busy_with, sitting, on_error="ignore")).values()):
        if restart and time.monotonic() > began + _GRACE_S:
            known, restart = client.scheduler_info(n_workers=-1)["workers"], False
            stuck = [worker for worker in known if busy.get(worker) and known[worker]["nanny"]]
            client.restart_workers(stuck, timeout=_SETTLE_S, raise_for_error=False)
        if time.monotonic() > began + _SETTLE_S:
            raise MrbenchError(f"a failed query still occupies the workers after {_SETTLE_S} s")
        time.sleep(0.01)


def _is_busy_with(sitting: str, dask_worker: Worker) -> bool:
    return any(sitting in str(key) for key in dask_worker.state.tasks)


def _describe(error: BaseException) -> str:
    error = root_cause(error)  # the shuffle wraps what went wrong
    text = " ".join(str(error).split())
    return (
        text[0].upper() + text[1:]
        if isinstance(error, OutOfSpace)
        else f"{type(error).__name__}: {text}"
    )
