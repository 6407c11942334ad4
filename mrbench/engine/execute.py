"""One timed execution of a plan on a Dask cluster."""

import time
import uuid
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from distributed import Client, Future, Worker, futures_of

from mrbench.data.dataset import Dataset
from mrbench.engine import journal, stages, watch
from mrbench.engine.sizing import plan_splits
from mrbench.errors import MrbenchError, root_cause
from mrbench.plan import Job

_SETTLE_S = 600


@dataclass
class Outcome:
    seconds: float
    answer: pa.Table | None = None
    error: str | None = None
    workers: set[str] | None = None  # those that ran it; None if any came or went meanwhile
    tasks: list[dict[str, Any]] = field(default_factory=list)
    standstill: float = 0.0  # the longest of any worker or the driver, in seconds


def execute(client: Client, plan: Job, dataset: Dataset, maps: int, reduces: int) -> Outcome:
    """The clock runs from before the files are split until the answer is on the driver."""
    execution = uuid.uuid4().hex
    errors = _clock_errors(client)
    client.run(watch.start_pulse, execution, on_error="ignore")
    watch.start_pulse(execution)
    answer = error = None
    futures: list[Future[list[pa.Table]]] = []
    start, clock = time.time(), time.perf_counter()
    try:
        stage = stages.build(plan, dataset, plan_splits(plan, dataset, maps), reduces, execution)
        futures = futures_of(client.persist(stage))
        answer = _result(client, futures, set(errors))
    except MrbenchError:
        raise
    except Exception as raised:
        error = _describe(raised)
    finally:
        seconds = time.perf_counter() - clock
        client.cancel(futures)  # an exception's traceback would keep them, and their tasks, alive
        standstills = [watch.stop_pulse(execution)]

    standstills += client.run(watch.stop_pulse, execution, on_error="ignore").values()
    _settle(client, execution)
    journals = client.run(journal.drain, execution, on_error="ignore")
    tasks = [
        entry | {"worker": worker, "start": entry["start"] - errors[worker] - start}
        for worker in errors.keys() & journals.keys()
        for entry in journals[worker]
    ]
    steady = errors.keys() == journals.keys() and (answer is not None or error is not None)
    return Outcome(seconds, answer, error, set(errors) if steady else None, tasks, max(standstills))


def _result(
    client: Client, futures: list[Future[list[pa.Table]]], workers: set[str]
) -> pa.Table | None:
    """None once the workers change: the time is lost, and with none left Dask would never end."""
    roll = watch.Roll(client)
    for future in futures:
        while not future.done():
            try:
                future.exception(timeout=1)
            except TimeoutError:
                if not workers or roll.call() != workers:
                    return None
    return pa.concat_tables(table for each in futures for table in each.result(timeout=_SETTLE_S))


def _clock_errors(client: Client) -> dict[str, float]:
    """How far each worker's clock is ahead of ours, as far as one round trip can prove it."""
    asked = time.time()
    clocks: dict[str, float] = client.run(_now, on_error="ignore")
    answered = time.time()
    return {worker: now - min(max(now, asked), answered) for worker, now in clocks.items()}


def _now() -> float:
    return time.time()


def _settle(client: Client, execution: str) -> None:
    """Wait out a failed execution's last tasks, which would otherwise slow the next one."""
    deadline = time.monotonic() + _SETTLE_S
    while any(client.run(_is_busy_with, execution, on_error="ignore").values()):
        if time.monotonic() > deadline:
            raise MrbenchError(f"a failed query still occupies the workers after {_SETTLE_S} s")
        time.sleep(0.01)


def _is_busy_with(execution: str, dask_worker: Worker) -> bool:
    return any(execution in str(key) for key in dask_worker.state.tasks)


def _describe(error: BaseException) -> str:
    error = root_cause(error)  # the shuffle wraps what went wrong
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
