"""Arrow blocks through Dask's peer-to-peer shuffle: M + R + 1 tasks for M x R blocks.

This module alone extends `distributed.shuffle`'s private classes. All the maps of a job share
one shuffle, so a join's two sides meet on the same worker.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from dask.task_spec import Task, TaskRef
from dask.typing import Key
from distributed.shuffle import _core
from distributed.shuffle._worker_plugin import ShuffleWorkerPlugin

from mrbench.engine.journal import Place, recording
from mrbench.engine.partition import partition

# Which map of the job, and which of its tasks.
Sender = tuple[int, int]
# Arrow IPC streams by reducer.
Blocks = dict[int, bytes]


@dataclass(frozen=True)
class Shuffle(_core.ShuffleSpec[int]):
    """What the scheduler knows of one job's shuffle."""

    inputs: int
    reducers: int

    @classmethod
    def named(cls, name: str, inputs: int, reducers: int) -> Shuffle:
        # The disk buffer is bounded. The memory one is not, and Dask cannot spill it.
        return cls(_core.ShuffleId(name), True, inputs, reducers)

    def barrier(self, place: Place, sent: Sequence[TaskRef]) -> Task:
        key = _core.barrier_key(self.id)
        return _core.P2PBarrierTask(key, _barrier, place, self.id, *sent, spec=self)

    @property
    def output_partitions(self) -> Generator[int]:
        yield from range(self.reducers)

    def pick_worker(self, partition: int, workers: Sequence[str]) -> str:
        return workers[partition * len(workers) // self.reducers]

    def create_run_on_worker(
        self,
        run_id: int,
        span_id: str | None,
        worker_for: dict[int, str],
        plugin: ShuffleWorkerPlugin,
    ) -> _Run:
        return _Run(self, run_id, span_id, worker_for, plugin)


def send(
    place: Place, shuffle: Shuffle, sender: Sender, key: Sequence[str], tables: list[pa.Table]
) -> int:
    """Partition a map task's output and hand it to the worker's send buffer."""
    (table,) = tables
    with recording(place, "send", sender[1]) as counts:
        pieces = partition(table, key, shuffle.reducers)
        if sender[1] == 0:
            # Every reducer hears from each map's first task, so it learns the columns even
            # where it gets no rows, and a missing block is an error and not an empty input.
            pieces = dict.fromkeys(range(shuffle.reducers), table.schema.empty_table()) | pieces
        blocks = {reducer: _serialise(piece) for reducer, piece in pieces.items()}
        counts.took(table)
        counts.bytes_out = sum(map(len, blocks.values()))
        with _core.handle_transfer_errors(shuffle.id):
            return _core.get_worker_plugin().add_partition(blocks, sender, shuffle.id)


def _barrier(place: Place, id: _core.ShuffleId, *run_ids: int) -> int:
    with recording(place, "barrier", 0):
        return _core.p2p_barrier(id, *run_ids)


def receive(place: Place, shuffle: Shuffle, reducer: int, run_id: int) -> list[pa.Table]:
    """One reducer's rows: a table for each map of the job."""
    with recording(place, "receive", reducer) as counts, _core.handle_unpack_errors(shuffle.id):
        tables: list[pa.Table] = _core.get_worker_plugin().get_output_partition(
            shuffle.id, run_id, reducer
        )
        counts.rows_out = sum(map(len, tables))
    return tables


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
        worker = plugin.worker
        super().__init__(
            id=spec.id,
            run_id=run_id,
            span_id=span_id,
            local_address=worker.address,
            directory=str(Path(worker.local_directory, f"shuffle-{spec.id}-{run_id}")),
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
        self._worker_for = worker_for

    def _get_assigned_worker(self, i: int) -> str:
        return self._worker_for[i]

    def _shard_partition(self, data: Blocks, partition_id: Sender) -> dict[str, tuple[Any, Any]]:
        shards = defaultdict(list)
        for reducer, block in data.items():
            shards[self._worker_for[reducer]].append((reducer, block))
        return {worker: (partition_id, blocks) for worker, blocks in shards.items()}

    async def _receive(self, data: list[tuple[Any, Any]]) -> None:
        self.raise_if_closed()
        for (input, task), blocks in data:
            if (input, task) in self.received:  # a retried send
                continue
            self.received.add((input, task))
            try:
                await self._write_to_disk({(r, input): bytes(block) for r, block in blocks})
            except Exception as error:
                self._exception = error
                raise

    def _get_output_partition(self, partition_id: int, key: Key, **_: Any) -> list[pa.Table]:
        inputs = (self._read_from_disk((partition_id, each)) for each in range(self._inputs))
        return [pa.concat_tables(blocks) for blocks in inputs]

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
