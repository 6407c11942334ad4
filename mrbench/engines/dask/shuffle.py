"""Arrow blocks through Dask's peer-to-peer shuffle: M + R + 1 tasks for M x R blocks.

This module alone extends `distributed.shuffle`'s private classes. All the maps of a job share
one shuffle, so a join's two sides meet on the same worker.
"""

from __future__ import annotations

import pickle
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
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
from mrbench.engines.partition import partition
from mrbench.errors import OutOfSpace
from mrbench.profiler import journal
from mrbench.profiler.journal import Place, recording

_host = lru_cache(maxsize=None)(get_address_host)

# Which map of the job, and which of its tasks.
Sender = tuple[int, int]


class _Output(NamedTuple):
    """Of one map task."""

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
        name, turn = _core.ShuffleId(f"p2p-{number}-{execution}"), number % len(workers)
        # With `disk`, Dask makes a folder for the shuffle and removes it afterwards.
        return cls(name, True, execution, inputs, reducers, (*workers[turn:], *workers[:turn]))

    def barrier(self, place: Place, sent: Sequence[TaskRef]) -> Task:
        key = _core.barrier_key(self.id)
        return _core.P2PBarrierTask(key, _barrier, place, self.id, *sent, spec=self)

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


def reducers_workers(graph: Mapping[Any, Any]) -> dict[Key, str]:
    """Where each task that follows a barrier must run.

    Left to itself, Dask queues it on any worker, and moves it only when its turn comes there.
    """
    specs: dict[Key, Any] = {
        key: task.spec for key, task in graph.items() if isinstance(task, _core.P2PBarrierTask)
    }
    return {
        key: specs[barrier].worker_of(key[-1])
        for key, task in graph.items()
        for barrier in task.dependencies
        if barrier in specs
    }


def send(
    place: Place,
    id: _core.ShuffleId,
    reducers: int,
    sender: Sender,
    key: Sequence[str],
    tables: list[pa.Table],
) -> int:
    """Partition a map task's output and hand it to the worker's send buffer."""
    (table,) = tables
    with recording(place, sender[1]) as task:
        with task.doing("send"):
            with task.doing("partition"):
                schema, pieces = partition(table, key, reducers)
            if sender[1] == 0:
                # Every reducer hears from each map's first task, so it learns the columns even
                # where it gets no rows, and a missing block is an error and not an empty input.
                pieces = (
                    dict.fromkeys(range(reducers), pa.RecordBatch.from_pylist([], schema)) | pieces
                )
            blocks = {reducer: (rows.serialize(), len(rows)) for reducer, rows in pieces.items()}
            task.took(table)
            task.entry["bytes_out"] = sum(len(block) for block, _ in blocks.values())
            row_size = task.entry["bytes_in"] / max(len(table), 1)
            output = _Output(schema.serialize().to_pybytes(), blocks, row_size)
        with _core.handle_transfer_errors(id):
            return _core.get_worker_plugin().add_partition(output, sender, id)


def _barrier(place: Place, id: _core.ShuffleId, *run_ids: int) -> int:
    with recording(place, 0):
        return _core.p2p_barrier(id, *run_ids)


def receive(
    place: Place, id: _core.ShuffleId, reducer: int, fit: Callable[[int, int], None], run_id: int
) -> list[pa.Table]:
    """A table for each map of the job, unless `fit` refuses that many rows and bytes."""
    with recording(place, reducer) as task, _core.handle_unpack_errors(id):
        run = _core.get_worker_plugin().get_shuffle_run(id, run_id)
        tables: list[pa.Table] = run.get_output_partition(
            reducer, get_worker().get_current_task(), fit=fit
        )
        task.entry["rows_out"] = sum(map(len, tables))
    return tables


_asking: dict[str, float] = {}  # how long the scheduler took to describe a shuffle


def time_the_scheduler(dask_worker: Worker) -> None:
    """Else a slow scheduler would pass for a slow network, by holding up a first message."""
    runs = dask_worker.extensions["shuffle"].shuffle_runs

    async def fetch(shuffle_id: _core.ShuffleId, key: Key | None = None) -> Any:
        start = time.perf_counter()
        described = await type(runs)._fetch(runs, shuffle_id, key)
        if isinstance(getattr(described, "spec", None), Shuffle):
            _asking[shuffle_id] = time.perf_counter() - start
        return described

    runs._fetch = fetch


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
        self._made = self._now()
        self._asked = self._made - _asking.pop(spec.id, 0.0)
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
        self._inputs, self._spool = spec.inputs, Spool(folder / "blocks")
        self._worker_for = worker_for

    def _get_assigned_worker(self, i: int) -> str:
        return self._worker_for[i]

    def _shard_partition(self, data: _Output, partition_id: Sender) -> dict[str, Any]:
        reducers_of = defaultdict(list)
        for reducer in data.blocks:
            reducers_of[self._worker_for[reducer]].append(reducer)
        shards, handed = {}, int(self._now() * 1e6)
        for worker, reducers in reducers_of.items():
            own = [(reducer, *data.blocks[reducer]) for reducer in reducers]
            blocks = [(r, len(block), rows, int(rows * data.row_size)) for r, block, rows in own]
            joined = b"".join(block for _, block, _ in own)
            shards[worker] = Shard(*partition_id, handed, data.schema, blocks, joined)
        host = _host(self.local_address)
        away = (len(shard.data) for worker, shard in shards.items() if _host(worker) != host)
        journal.running().entry["bytes_crossed"] = sum(away)
        return shards

    async def send(self, address: str, shards: list[Any]) -> Any:
        if address == self.local_address:  # Dask would encrypt them, and loop them back
            return await self.receive(shards)
        start, message = self._now(), pickle.dumps(shards)
        delays = self.RETRY_DELAY_MIN, self.RETRY_DELAY_MAX
        reply = await retry(lambda: self._send(address, message), self.RETRY_COUNT, *delays)
        self._note("wait", start, self._now() - cast(dict[str, Any], reply).get("held", 0))
        return reply

    async def receive(self, data: list[Any] | bytes) -> Any:
        shards: list[Shard] = data if isinstance(data, list) else pickle.loads(data)
        handed = min(shard.handed for shard in shards) / 1e6
        held = max(0.0, self._made - max(self._asked, handed))
        reply = await super().receive(cast(list[Any], shards))
        self._note("wait", handed, self._now() - held)
        return {**reply, "held": held}

    async def _receive(self, data: list[Any]) -> None:
        self.raise_if_closed()
        new = [shard for shard in data if shard[:2] not in self.received]  # not a retried send
        self.received.update(shard[:2] for shard in new)
        start = self._now()
        try:
            self._spool.add(new)
        except OSError as error:
            where = f"{self._worker.local_directory} on {socket.gethostname()}"
            self._exception = OutOfSpace(
                f"cannot write to {where}: {error.strerror}. Set --scratch"
            )
        self._note("spill", start, self._now())

    def _get_output_partition(self, partition_id: int, key: Key, **options: Any) -> list[pa.Table]:
        self._require_whole()
        options["fit"](self._spool.rows[partition_id], self._spool.sizes[partition_id])
        with journal.running().doing("spill"):
            return self._spool.read(partition_id, self._inputs)

    def validate_data(self, data: Any) -> None:
        self._require_whole()

    def _require_whole(self) -> None:
        """Raised in tasks, since Dask would take a failed message for a fault of the network."""
        if self._exception:
            raise self._exception

    def _now(self) -> float:
        return self._journal.now() if self._journal else 0.0

    def _note(self, kind: journal.Background, start: float, end: float) -> None:
        if self._journal:
            self._journal.note(kind, start, end)

    def read(self, path: Path) -> NoReturn:
        raise NotImplementedError("Dask's buffer stays empty: the spool has the blocks")

    def deserialize(self, buffer: Any) -> NoReturn:
        raise NotImplementedError
