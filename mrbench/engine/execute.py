"""One timed execution of a plan on a Dask cluster."""

import time
import uuid
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from distributed import Client, Future, KilledWorker, Worker, futures_of

from mrbench.data.dataset import Dataset
from mrbench.engine import journal, stages
from mrbench.engine.sizing import plan_splits
from mrbench.errors import DataError, MrbenchError
from mrbench.plan import Job

_SETTLE_S = 600


@dataclass
class Outcome:
    seconds: float
    answer: pa.Table | None = None
    error: str | None = None
    workers: set[str] = field(default_factory=set)  # those that were there from start to end
    changed: bool = False  # whether any others were there at either
    tasks: list[dict[str, Any]] = field(default_factory=list)


def execute(client: Client, plan: Job, dataset: Dataset, maps: int, reduces: int) -> Outcome:
    """The clock runs from before the files are split until the answer is on the driver."""
    execution = uuid.uuid4().hex
    errors = _clock_errors(client)
    answer = error = None
    futures: list[Future[list[pa.Table]]] = []
    start, clock = time.time(), time.perf_counter()
    try:
        stage = stages.build(plan, dataset, plan_splits(plan, dataset, maps), reduces, execution)
        futures = futures_of(client.persist(stage))
        answer = pa.concat_tables(table for future in futures for table in future.result())
    except DataError:
        raise
    except Exception as raised:
        error = _describe(raised)
    finally:
        seconds = time.perf_counter() - clock
        client.cancel(futures)  # an exception's traceback would keep them, and their tasks, alive

    _settle(client, execution)
    journals = client.run(journal.drain, execution, on_error="ignore")
    workers = errors.keys() & journals.keys()
    tasks = [
        entry | {"worker": worker, "start": entry["start"] - errors[worker] - start}
        for worker in workers
        for entry in journals[worker]
    ]
    return Outcome(seconds, answer, error, workers, errors.keys() != journals.keys(), tasks)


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
    if isinstance(error, KilledWorker):
        return "A task kept killing its worker. If memory ran out, raise --maps and --reduces"
    while error.__cause__:  # the shuffle wraps what went wrong
        error = error.__cause__
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
