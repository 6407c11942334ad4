"""Arrow blocks through Dask's peer-to-peer shuffle, whose private classes this extends.

To Dask, the shuffle of a step has one output partition for each worker, whatever M and R are.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn, cast

from dask.task_spec import Task, TaskRef
from dask.typing import Key
from distributed import Worker
from distributed.shuffle import _core
from distributed.shuffle._worker_plugin import ShuffleWorkerPlugin
from distributed.utils_comm import retry

from mrbench.engines.dask.outbox import Outbox, Shard
from mrbench.engines.dask.private.cluster_workers import thread_count
from mrbench.engines.dask.private.worker import SCRATCH_THREAD
from mrbench.engines.parcels import Parcel
from mrbench.engines.spool import Spool
from mrbench.errors import OutOfSpace
from mrbench.profiler import journal
from mrbench.profiler.io_log import Activity, Operation, ip_of

ShuffleId = _core.ShuffleId

# A worker gathers this much for each worker that it sends to, and for each of its own reducers.
_MESSAGE_BYTES = 2 << 20
_BLOCK_BYTES = 1 << 20
_MOST_BUFFERED_PER_THREAD = 32 << 20
_MOST_BUFFERED = 256 << 20
# With so many full buffers waiting for the disk, messages wait too, and so do their senders.
_MOST_WRITES = 2


@dataclass(frozen=True)
class Shuffle(_core.ShuffleSpec[int]):
    """What the scheduler knows of one step's shuffle."""

    execution: str
    step: int
    reducers: int  # of all the step's jobs
    workers: tuple[str, ...]

    @classmethod
    def of_step(cls, execution: str, step: int, reducers: int, workers: Sequence[str]) -> Shuffle:
        # Without `disk`, since Dask would make and remove a folder on the worker's event loop.
        return cls(shuffle_id(execution, step), False, execution, step, reducers, tuple(workers))

    def barrier_task(self, function: Callable[..., object], sent: Sequence[TaskRef]) -> Task:
        """Make the task that calls `function` with the shuffle's id and what the senders return."""
        return _core.P2PBarrierTask(_core.barrier_key(self.id), function, self.id, *sent, spec=self)

    @property
    def output_partitions(self) -> Generator[int]:
        yield from range(len(self.workers))

    def pick_worker(self, partition: int, workers: Sequence[str]) -> str:
        # Blocks for a lost worker would wait out a timeout before the execution could be dropped.
        own = self.workers[partition]
        return own if own in workers else workers[0]

    def create_run_on_worker(
        self,
        run_id: int,
        span_id: str | None,
        worker_for: dict[int, str],
        plugin: ShuffleWorkerPlugin,
    ) -> Run:
        return Run(self, run_id, span_id, worker_for, plugin)


def shuffle_id(execution: str, step: int) -> ShuffleId:
    return ShuffleId(f"p2p-{step}-{execution}")


def run_for_sending(shuffle: ShuffleId) -> Run:
    """Return this worker's end of a shuffle, which begins if no worker has asked for it yet."""
    with _core.handle_transfer_errors(shuffle):
        return cast(Run, _core.get_worker_plugin().get_or_create_shuffle(shuffle))


def wait_for_delivery(shuffle: ShuffleId, run_ids: Sequence[int]) -> int:
    """Wait until every worker has sent and stored all its blocks, and return the run id."""
    return _core.p2p_barrier(shuffle, *run_ids)


def spool_of(shuffle: ShuffleId, run_id: int) -> Spool:
    """Return the blocks that a finished shuffle has delivered to this worker."""
    with _core.handle_unpack_errors(shuffle):
        run = cast(Run, _core.get_worker_plugin().get_shuffle_run(shuffle, run_id))
    run.require_stored()
    return run.spool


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


@dataclass
class _Message:
    """Shards that Dask pickles in one go, where it would take a list apart."""

    shards: list[Shard]
    source: str  # the sender's IP address
    sent: float  # by the journals' clock
    #: By this process's `perf_counter`. For the receiver, that is when the message arrived.
    made: float = field(default_factory=time.perf_counter)

    @property
    def size(self) -> int:
        return sum(shard.size for shard in self.shards)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Message, (self.shards, self.source, self.sent)


class Run(_core.ShuffleRun[Any, Any]):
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
        self._journal = journal.of(spec.execution)
        self._step = spec.step
        self._ip = ip_of(worker.address)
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
            executor=SCRATCH_THREAD,
            rpc=worker.rpc,
            digest_metric=worker.digest_metric,
            scheduler=worker.scheduler,
            memory_limiter_disk=plugin.memory_limiter_disk,
            memory_limiter_comms=plugin.memory_limiter_comms,
            disk=spec.disk,
            loop=worker.loop,
        )
        workers = [worker_for[partition] for partition in spec.output_partitions]
        most = min(_MOST_BUFFERED, _MOST_BUFFERED_PER_THREAD * thread_count(worker))
        own_reducers = spec.reducers / len(workers)
        self.spool = Spool(folder, min(most, _BLOCK_BYTES * own_reducers))
        self._room_to_store = asyncio.Semaphore(_MOST_WRITES)
        self._failed_write = ""
        self.outbox = Outbox(
            workers, worker.address, min(most, _MESSAGE_BYTES * len(workers)), self._now
        )

    def hand_over(self, shards: dict[str, Shard]) -> None:
        """Put shards into Dask's send buffer, by worker, and wait while that is full."""
        self.require_stored()
        if shards:
            with _core.handle_transfer_errors(self.id):
                self.add_partition(shards, None)

    def require_stored(self) -> None:
        """Raise a failed write in a task. In a message, Dask would blame the network for it."""
        if self._failed_write:
            raise OutOfSpace(self._failed_write)

    def _shard_partition(self, data: dict[str, Shard], partition_id: None) -> dict[str, Any]:
        return data

    async def send(self, address: str, shards: list[Any]) -> Any:
        if address == self.local_address:  # Dask would encrypt them, and loop them back
            return await self.receive(_Message(shards, self._ip, self._now()))
        start = self._now()
        delays = self.RETRY_DELAY_MIN, self.RETRY_DELAY_MAX
        reply = await retry(lambda: self._send_once(address, shards), self.RETRY_COUNT, *delays)
        self._add_span("wait", start, self._now() - reply.get("scheduler_delay", 0))
        return reply

    async def _send_once(self, address: str, shards: list[Shard]) -> dict[str, Any]:
        message = _Message(shards, self._ip, self._now())
        reply = cast(dict[str, Any], await self._send(address, cast(Any, message)))
        target = ip_of(address)
        if target != self._ip and reply["status"] == "OK":
            # It had arrived while the receiver waited for the scheduler, or for its disk.
            self._log("send", message.size, message.sent, self._now() - reply["held_s"], target)
        return reply

    async def receive(self, data: Any) -> Any:
        queued = min(shard.queued for shard in data.shards)
        scheduler_delay = max(0.0, self._lookup_end - max(self._lookup_start, queued))
        reply = await super().receive(data.shards)
        self._add_span("wait", queued, self._now() - scheduler_delay)
        held = time.perf_counter() - data.made
        if data.source != self._ip:
            self._log("receive", data.size, data.sent, self._now() - held)
        return {**reply, "scheduler_delay": scheduler_delay, "held_s": held}

    async def _receive(self, data: list[Any]) -> None:
        async with self._room_to_store:
            self.raise_if_closed()
            # A send that was retried may arrive twice.
            new = [shard for shard in data if shard.id not in self.received]
            self.received.update(shard.id for shard in new)
            due = self.spool.add([parcel for shard in new for parcel in shard.unpacked()])
            # The reply lets the barrier pass, so a repeat waits for its original's write too.
            if due or len(new) < len(data):
                await self.offload(self._store, due)

    def _store(self, parcels: list[Parcel]) -> None:
        start = self._now()
        try:
            self.spool.store(parcels, self._writing)
        except OutOfSpace as error:
            self._failed_write = str(error)
        self._add_span("spill", start, self._now())

    @contextmanager
    def _writing(self, size: int) -> Iterator[None]:
        start = self._now()
        yield
        self._log("write", size, start, self._now())

    async def close(self) -> None:
        await super().close()
        # Dask's buffers refer back to the run, so only a rare full collection would free these.
        self._journal = None
        self.received.clear()
        self.outbox.discard()
        await asyncio.wrap_future(SCRATCH_THREAD.submit(self.spool.close))

    def _now(self) -> float:
        return self._journal.now() if self._journal else 0.0

    def _add_span(self, kind: journal.SpanKind, start: float, end: float) -> None:
        if self._journal:
            self._journal.add_span(kind, start, end)

    def _log(
        self, activity: Activity, size: int, start: float, end: float, target: str | None = None
    ) -> None:
        if self._journal:
            self._journal.log(Operation(self._step, activity, size, start, end, target))

    def _unused(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("Dask's buffer stays empty: the spool has the blocks")

    read = deserialize = _get_assigned_worker = _get_output_partition = _unused
