"""Arrow blocks through Dask's peer-to-peer shuffle: M + R + 1 tasks for M x R blocks.

This module alone extends `distributed.shuffle`'s private classes. All the maps of a job share
one shuffle, so a join's two sides meet on the same worker.
"""

from __future__ import annotations

import pickle
import time
from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
from dask.task_spec import Task, TaskRef
from dask.typing import Key
from distributed import Worker
from distributed.comm.addressing import get_address_host
from distributed.shuffle import _core
from distributed.shuffle._worker_plugin import ShuffleWorkerPlugin

from mrbench.engine.partition import partition
from mrbench.profiler import journal
from mrbench.profiler.journal import Place, recording

# Which map of the job, and which of its tasks.
Sender = tuple[int, int]
# Arrow IPC streams by reducer.
Blocks = dict[int, bytes]
# A sender, when it handed these blocks over in microseconds, and blocks for one worker.
Shard = tuple[Sender, int, list[tuple[int, bytes]]]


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
        # The disk buffer is bounded. The memory one is not, and Dask cannot spill it.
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
    place: Place, shuffle: Shuffle, sender: Sender, key: Sequence[str], tables: list[pa.Table]
) -> int:
    """Partition a map task's output and hand it to the worker's send buffer."""
    (table,) = tables
    with recording(place, sender[1]) as task:
        with task.doing("send"):
            with task.doing("partition"):
                pieces = partition(table, key, shuffle.reducers)
            if sender[1] == 0:
                # Every reducer hears from each map's first task, so it learns the columns even
                # where it gets no rows, and a missing block is an error and not an empty input.
                pieces = dict.fromkeys(range(shuffle.reducers), table.schema.empty_table()) | pieces
            blocks = {reducer: _serialise(piece) for reducer, piece in pieces.items()}
            task.took(table)
            task.entry["bytes_out"] = sum(map(len, blocks.values()))
        with _core.handle_transfer_errors(shuffle.id):
            return _core.get_worker_plugin().add_partition(blocks, sender, shuffle.id)


def _barrier(place: Place, id: _core.ShuffleId, *run_ids: int) -> int:
    with recording(place, 0):
        return _core.p2p_barrier(id, *run_ids)


def receive(place: Place, shuffle: Shuffle, reducer: int, run_id: int) -> list[pa.Table]:
    """One reducer's rows: a table for each map of the job."""
    with recording(place, reducer) as task, _core.handle_unpack_errors(shuffle.id):
        tables: list[pa.Table] = _core.get_worker_plugin().get_output_partition(
            shuffle.id, run_id, reducer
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
        super().__init__(
            id=spec.id,
            run_id=run_id,
            span_id=span_id,
            local_address=worker.address,
            directory=str(Path(worker.local_directory, f"shuffle-{spec.id}-{run_id}")),
            executor=plugin._executor,
            rpc=worker.rpc,
            digest_metric=self._digest,
            scheduler=worker.scheduler,
            memory_limiter_disk=plugin.memory_limiter_disk,
            memory_limiter_comms=plugin.memory_limiter_comms,
            disk=spec.disk,
            loop=worker.loop,
        )
        self._inputs = spec.inputs
        self._worker_for = worker_for

    def _get_assigned_worker(self, i: int) -> str:
        return self._worker_for[i]

    def _shard_partition(self, data: Blocks, partition_id: Sender) -> dict[str, Any]:
        shards = defaultdict(list)
        for reducer, block in data.items():
            shards[self._worker_for[reducer]].append((reducer, block))
        host, handed = get_address_host(self.local_address), int(self._now() * 1e6)
        away = (blocks for to, blocks in shards.items() if get_address_host(to) != host)
        crossed = sum(len(block) for blocks in away for _, block in blocks)
        journal.running().entry["bytes_crossed"] = crossed
        return {worker: (partition_id, handed, blocks) for worker, blocks in shards.items()}

    async def send(self, address: str, shards: list[Any]) -> Any:
        if address == self.local_address:  # Dask would encrypt them, and loop them back
            return await self.receive(shards)
        start, reply = self._now(), cast(dict[str, Any], await super().send(address, shards))
        self._note("wait", start, self._now() - reply.get("held", 0))
        return reply

    async def receive(self, data: list[Any] | bytes) -> Any:
        shards: list[Shard] = pickle.loads(data) if isinstance(data, bytes) else data
        handed = min(at for _, at, _ in shards) / 1e6
        held = max(0.0, self._made - max(self._asked, handed))
        reply = await super().receive(cast(list[Any], shards))
        self._note("wait", handed, self._now() - held)
        return {**reply, "held": held}

    async def _receive(self, data: list[Any]) -> None:
        self.raise_if_closed()
        for (input, task), _, blocks in data:
            if (input, task) in self.received:  # a retried send
                continue
            self.received.add((input, task))
            try:
                await self._write_to_disk({(r, input): bytes(block) for r, block in blocks})
            except Exception as error:
                self._exception = error
                raise

    def _get_output_partition(self, partition_id: int, key: Key, **_: Any) -> list[pa.Table]:
        with journal.running().doing("spill"):
            inputs = (self._read_from_disk((partition_id, each)) for each in range(self._inputs))
            return [pa.concat_tables(blocks) for blocks in inputs]

    def _digest(self, name: Any, value: float) -> None:
        self._worker.digest_metric(name, value)
        if name[2:] == ("background-disk", "disk-write", "seconds"):
            self._note("spill", self._now() - value, self._now())

    def _now(self) -> float:
        return self._journal.now() if self._journal else 0.0

    def _note(self, kind: journal.Background, start: float, end: float) -> None:
        if self._journal:
            self._journal.note(kind, start, end)

    def read(self, path: Path) -> tuple[list[pa.Table], int]:
        with pa.OSFile(str(path)) as file:
            streams = pa.BufferReader(file.read_buffer())
        blocks = []
        while streams.tell() < streams.size():
            blocks.append(self.deserialize(streams))
        return blocks, streams.size()

    def deserialize(self, buffer: Any) -> pa.Table:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        return pa.ipc.open_stream(buffer, options=options).read_all()


def _serialise(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())
