"""Arrow blocks through Dask's peer-to-peer shuffle, whose private classes this extends."""

from __future__ import annotations

import pickle
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, cast

import pyarrow as pa
from dask.task_spec import Task, TaskRef
from dask.typing import Key
from distributed import Worker, get_worker
from distributed.comm.addressing import get_address_host
from distributed.shuffle import _core
from distributed.shuffle._worker_plugin import ShuffleWorkerPlugin
from distributed.utils_comm import retry

from mrbench.engines.dask.spool import Shard, Spool
from mrbench.errors import OutOfSpace
from mrbench.profiler import journal

ShuffleId = _core.ShuffleId
#: Which map of the job, and which of its tasks.
Sender = tuple[int, int]
#: Refuses a reducer's input of so many rows and bytes.
RequireFit = Callable[[int, int], None]

_host_of = cache(get_address_host)


class MapOutput(NamedTuple):
    """What one map task hands to the shuffle."""

    schema: bytes
    blocks: dict[int, tuple[pa.Buffer, int]]  # by reducer: a record batch, and its rows
    row_size: float  # in memory


@dataclass(frozen=True)
class Shuffle(_core.ShuffleSpec[int]):
    """What the scheduler knows of one job's shuffle."""

    execution: str
    inputs: int
    reducers: int
    workers: tuple[str, ...]

    @classmethod
    def numbered(
        cls, execution: str, number: int, inputs: int, reducers: int, workers: Sequence[str]
    ) -> Shuffle:
        """Describe a shuffle of an execution. Each has its first reducer on another worker."""
        name = ShuffleId(f"p2p-{number}-{execution}")
        first = number % len(workers)
        # With `disk`, Dask makes a folder for the shuffle and removes it afterwards.
        return cls(name, True, execution, inputs, reducers, (*workers[first:], *workers[:first]))

    def barrier_task(self, function: Callable[..., int], sent: Sequence[TaskRef]) -> Task:
        """Make the task that calls `function` with the shuffle's id and what the senders return."""
        return _core.P2PBarrierTask(_core.barrier_key(self.id), function, self.id, *sent, spec=self)

    @property
    def output_partitions(self) -> Generator[int]:
        yield from range(self.reducers)

    def pick_worker(self, partition: int, workers: Sequence[str]) -> str:
        # Blocks for a lost worker would wait out a timeout before the execution could be dropped.
        own = self.worker_of(partition)
        return own if own in workers else workers[0]

    def worker_of(self, reducer: int) -> str:
        return self.workers[reducer * len(self.workers) // self.reducers]

    def create_run_on_worker(
        self,
        run_id: int,
        span_id: str | None,
        worker_for: dict[int, str],
        plugin: ShuffleWorkerPlugin,
    ) -> _Run:
        return _Run(self, run_id, span_id, worker_for, plugin)


def workers_of_reducers(graph: Mapping[Any, Any]) -> dict[Key, str]:
    """Return where each task that follows a barrier must run.

    Left to itself, Dask queues it on any worker, and moves it only when its turn comes there.
    """
    shuffles: dict[Key, Any] = {
        key: task.spec for key, task in graph.items() if isinstance(task, _core.P2PBarrierTask)
    }
    return {
        key: shuffles[barrier].worker_of(key[-1])
        for key, task in graph.items()
        for barrier in task.dependencies
        if barrier in shuffles
    }


def add_output(shuffle_id: ShuffleId, sender: Sender, output: MapOutput) -> int:
    """Hand a map task's blocks to its worker's send buffer, and return the shuffle's run id."""
    with _core.handle_transfer_errors(shuffle_id):
        return _core.get_worker_plugin().add_partition(output, sender, shuffle_id)


def wait_for_delivery(shuffle_id: ShuffleId, run_ids: Sequence[int]) -> int:
    """Wait until every worker has sent and stored all its blocks, and return the run id."""
    return _core.p2p_barrier(shuffle_id, *run_ids)


def read_input(
    shuffle_id: ShuffleId, run_id: int, reducer: int, require_fit: RequireFit
) -> list[pa.Table]:
    """Return a reducer's table from each map of the job."""
    with _core.handle_unpack_errors(shuffle_id):
        run = _core.get_worker_plugin().get_shuffle_run(shuffle_id, run_id)
        key = get_worker().get_current_task()
        tables: list[pa.Table] = run.get_output_partition(reducer, key, require_fit=require_fit)
    return tables


_lookup_seconds: dict[ShuffleId, float] = {}  # how long the scheduler took to describe a shuffle


def time_scheduler_lookups(worker: Worker) -> None:
    """Make a worker time how long it waits for the scheduler to describe each of our shuffles.

    Otherwise a slow scheduler would pass for a slow network, by holding up a first message.
    """
    runs = worker.extensions["shuffle"].shuffle_runs

    async def timed_fetch(shuffle_id: ShuffleId, key: Key | None = None) -> Any:
        start = time.perf_counter()
        described = await type(runs)._fetch(runs, shuffle_id, key)
        if isinstance(getattr(described, "spec", None), Shuffle):
            _lookup_seconds[shuffle_id] = time.perf_counter() - start
        return described

    runs._fetch = timed_fetch


class _Run(_core.ShuffleRun[Any, Any]):
    """One worker's end of a shuffle."""

    def __init__(
        self,
        spec: Shuffle,
        run_id: int,
        span_id: str | None,
        worker_for: dict[int, str],
        plugin: ShuffleWorkerPlugin,
    ) -> None:
        self._worker = worker = plugin.worker
        self._journal = journal.of(spec.execution)
        # While this worker asked the scheduler about the shuffle, blocks for it had to wait.
        self._lookup_end = self._now()
        self._lookup_start = self._lookup_end - _lookup_seconds.pop(spec.id, 0.0)
        folder = Path(worker.local_directory, f"shuffle-{spec.id}-{run_id}")
        super().__init__(
            id=spec.id,
            run_id=run_id,
            span_id=span_id,
            local_address=worker.address,
            directory=str(folder),
            executor=plugin._executor,
            rpc=worker.rpc,
            digest_metric=worker.digest_metric,
            scheduler=worker.scheduler,
            memory_limiter_disk=plugin.memory_limiter_disk,
            memory_limiter_comms=plugin.memory_limiter_comms,
            disk=spec.disk,
            loop=worker.loop,
        )
        self._inputs = spec.inputs
        self._spool = Spool(folder / "blocks")
        self._worker_for = worker_for

    def _get_assigned_worker(self, i: int) -> str:
        return self._worker_for[i]

    def _shard_partition(self, data: MapOutput, partition_id: Sender) -> dict[str, Any]:
        """Join a map task's blocks into one shard for each worker."""
        reducers_of = defaultdict(list)
        for reducer in data.blocks:
            reducers_of[self._worker_for[reducer]].append(reducer)
        queued_us = int(self._now() * 1e6)
        shards = {}
        for worker, reducers in reducers_of.items():
            own = [(reducer, *data.blocks[reducer]) for reducer in reducers]
            index = [(r, len(block), rows, int(rows * data.row_size)) for r, block, rows in own]
            joined = b"".join(block for _, block, _ in own)
            shards[worker] = Shard(*partition_id, queued_us, data.schema, index, joined)
        host = _host_of(self.local_address)
        journal.running().entry["bytes_crossed"] = sum(
            len(shard.data) for worker, shard in shards.items() if _host_of(worker) != host
        )
        return shards

    async def send(self, address: str, shards: list[Any]) -> Any:
        if address == self.local_address:  # Dask would encrypt them, and loop them back
            return await self.receive(shards)
        start = self._now()
        message = pickle.dumps(shards)
        delays = self.RETRY_DELAY_MIN, self.RETRY_DELAY_MAX
        reply = await retry(lambda: self._send(address, message), self.RETRY_COUNT, *delays)
        scheduler_delay = cast(dict[str, Any], reply).get("scheduler_delay", 0)
        self._add_span("wait", start, self._now() - scheduler_delay)
        return reply

    async def receive(self, data: list[Any] | bytes) -> Any:
        shards: list[Shard] = data if isinstance(data, list) else pickle.loads(data)
        queued = min(shard.queued_us for shard in shards) / 1e6
        scheduler_delay = max(0.0, self._lookup_end - max(self._lookup_start, queued))
        reply = await super().receive(cast(list[Any], shards))
        self._add_span("wait", queued, self._now() - scheduler_delay)
        return {**reply, "scheduler_delay": scheduler_delay}

    async def _receive(self, data: list[Any]) -> None:
        self.raise_if_closed()
        # A send that was retried may arrive twice.
        new = [shard for shard in data if (shard.input, shard.task) not in self.received]
        self.received.update((shard.input, shard.task) for shard in new)
        start = self._now()
        try:
            self._spool.add(new)
        except OSError as error:
            where = f"{self._worker.local_directory} on {socket.gethostname()}"
            self._exception = OutOfSpace(
                f"cannot write to {where}: {error.strerror}. Set --scratch"
            )
        self._add_span("spill", start, self._now())

    def _get_output_partition(self, partition_id: int, key: Key, **options: Any) -> list[pa.Table]:
        self._raise_if_failed()
        options["require_fit"](self._spool.rows[partition_id], self._spool.sizes[partition_id])
        with journal.running().doing("spill"):
            return self._spool.read(partition_id, self._inputs)

    def validate_data(self, data: Any) -> None:
        self._raise_if_failed()

    def _raise_if_failed(self) -> None:
        """Raise a failed write in a task. In a message, Dask would blame the network for it."""
        if self._exception:
            raise self._exception

    def _now(self) -> float:
        return self._journal.now() if self._journal else 0.0

    def _add_span(self, kind: journal.SpanKind, start: float, end: float) -> None:
        if self._journal:
            self._journal.add_span(kind, start, end)

    def read(self, path: Path) -> NoReturn:
        raise NotImplementedError("Dask's buffer stays empty: the spool has the blocks")

    def deserialize(self, buffer: Any) -> NoReturn:
        raise NotImplementedError
