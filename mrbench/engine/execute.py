"""One timed execution of a plan on a Dask cluster."""

import math
import time
import uuid
import warnings
from dataclasses import dataclass, field

import pyarrow as pa
from distributed import Client, Future, Worker, futures_of

from mrbench.data.dataset import Dataset
from mrbench.engine import shuffle, stages, watch
from mrbench.engine.sizing import plan_splits
from mrbench.errors import MrbenchError, root_cause
from mrbench.plan import Job
from mrbench.profiler import journal
from mrbench.profiler.clocks import clock_errors
from mrbench.profiler.tables import Evidence

_SETTLE_S = 600
_GRACE_S = 3


@dataclass(frozen=True)
class Limit:
    seconds: float | None = None
    #: Whether workers may be restarted to end the tasks of a query that has run out of time.
    restart: bool = False


_NO_LIMIT = Limit()
_interrupted: set[str] = set()


@dataclass
class Outcome:
    evidence: Evidence = field(default_factory=Evidence)
    answer: pa.Table | None = None
    error: str | None = None
    workers: set[str] | None = None  # those that ran it; None if any came or went meanwhile
    timed_out: bool = False
    standstill: float = 0.0  # the longest of any worker or the driver, in seconds


def execute(
    client: Client, plan: Job, dataset: Dataset, maps: int, reduces: int, limit: Limit = _NO_LIMIT
) -> Outcome:
    """The clock runs from before the files are split until the answer is on the driver."""
    _clear_up(client)
    execution, outcome = uuid.uuid4().hex, Outcome()
    evidence, errors = outcome.evidence, clock_errors(client)
    if not errors:
        return outcome
    zero, zero_clock = time.time(), time.perf_counter()
    client.run(_begin, execution, zero, {w: e for w, e in errors.items() if e}, on_error="ignore")
    watch.start_pulse(execution)
    futures: list[Future[list[pa.Table]]] = []
    start = time.perf_counter()
    try:
        splits = plan_splits(plan, dataset, maps)
        evidence.planned = time.perf_counter() - start
        graph = stages.build(plan, dataset, splits, reduces, execution, sorted(errors))
        with warnings.catch_warnings():  # its advice is about data in a graph, and ours has none
            warnings.filterwarnings("ignore", "Sending large graph")
            evidence.links, futures = graph.links, futures_of(client.persist(graph.answer))
        evidence.submitted = time.perf_counter() - start
        if _finishes(client, futures, set(errors), start + (limit.seconds or math.inf)):
            evidence.done = time.perf_counter() - start
            tables = (table for each in futures for table in each.result(timeout=_SETTLE_S))
            outcome.answer = pa.concat_tables(tables)
    except _OutOfTime:
        outcome.timed_out = True
    except (MrbenchError, KeyboardInterrupt):
        _interrupted.add(execution)
        raise
    except Exception as raised:
        outcome.error = _describe(raised)
    finally:
        evidence.seconds = time.perf_counter() - start
        client.cancel(futures)  # an exception's traceback would keep them, and their tasks, alive
        standstills = [watch.stop_pulse(execution)]

    standstills += client.run(watch.stop_pulse, execution, on_error="ignore").values()
    _settle(client, execution, restart=outcome.timed_out and limit.restart)
    journals = client.run(journal.drain, execution, on_error="ignore")
    evidence.journals = {worker: pages for worker, pages in journals.items() if pages}
    evidence.zero, outcome.standstill = zero_clock - start, max(standstills)
    ended = outcome.answer is not None or outcome.error is not None or outcome.timed_out
    if ended and errors.keys() == journals.keys() == evidence.journals.keys():
        outcome.workers = set(errors)
    return outcome


def _clear_up(client: Client) -> None:
    """Workers outlive an interrupt where a cluster is held open, and so would its tasks."""
    for execution in _interrupted.copy():
        _settle(client, execution, restart=False)
        client.run(watch.stop_pulse, execution, on_error="ignore")
        client.run(journal.drain, execution, on_error="ignore")
        _interrupted.discard(execution)


def _begin(execution: str, zero: float, errors: dict[str, float], dask_worker: Worker) -> None:
    journal.begin(execution, zero, errors, dask_worker)
    shuffle.time_the_scheduler(dask_worker)
    watch.start_pulse(execution)


class _OutOfTime(Exception):
    pass


def _finishes(
    client: Client, futures: list[Future[list[pa.Table]]], workers: set[str], deadline: float
) -> bool:
    """Not once the workers change: the time is lost, and with none left Dask would never end."""
    roll = watch.Roll(client)
    for future in futures:
        while not future.done():
            try:
                future.exception(timeout=min(1, max(0.001, deadline - time.perf_counter())))
            except TimeoutError:
                if roll.call() != workers:
                    return False
                if time.perf_counter() > deadline:
                    raise _OutOfTime from None
    return True


def _settle(client: Client, execution: str, restart: bool) -> None:
    """Wait out a failed execution's last tasks, which would otherwise slow the next one."""
    began = time.monotonic()
    while any((busy := client.run(_is_busy_with, execution, on_error="ignore")).values()):
        if restart and time.monotonic() > began + _GRACE_S:
            known, restart = client.scheduler_info(n_workers=-1)["workers"], False
            stuck = [worker for worker in known if busy.get(worker) and known[worker]["nanny"]]
            client.restart_workers(stuck, timeout=_SETTLE_S, raise_for_error=False)
        if time.monotonic() > began + _SETTLE_S:
            raise MrbenchError(f"a failed query still occupies the workers after {_SETTLE_S} s")
        time.sleep(0.01)


def _is_busy_with(execution: str, dask_worker: Worker) -> bool:
    return any(execution in str(key) for key in dask_worker.state.tasks)


def _describe(error: BaseException) -> str:
    error = root_cause(error)  # the shuffle wraps what went wrong
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
