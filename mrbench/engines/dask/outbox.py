"""Merges the output of a worker's map tasks, so that each message to another worker is large."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mrbench.engines.dask.placement import reducer_bounds
from mrbench.engines.layout import SendStage
from mrbench.engines.parcels import Packed, Parcel, ParcelBuffer, alike
from mrbench.engines.routing import Numbers, Routed
from mrbench.profiler.io_log import ip_of


@dataclass
class Shard:
    """What one worker sends another at one time."""

    id: tuple[str, int]
    queued: float  # when the sender began to make it
    parcels: list[Parcel | Packed]  # packed, unless they stay on their worker
    size: int

    def unpacked(self) -> list[Parcel]:
        return [p if isinstance(p, Parcel) else Parcel.unpacked(p) for p in self.parcels]

    def __sizeof__(self) -> int:
        """Tell Dask's send buffer what it holds."""
        return self.size


@dataclass(frozen=True)
class _Destinations:
    """Where the reducers of one job are."""

    bounds: Numbers  # of each worker's range of them
    workers: Sequence[str]  # of each range
    on_other_host: NDArray[np.bool_]  # by reducer


class Outbox:
    """The output of one step's map tasks on one worker, until there is enough to send."""

    def __init__(
        self, workers: Sequence[str], own: str, buffer_size: float, clock: Callable[[], float]
    ) -> None:
        self._workers = workers
        self._own = own
        self._clock = clock
        self._buffer = ParcelBuffer(buffer_size)
        self._destinations: dict[int, _Destinations] = {}  # by input
        self._added: set[tuple[int, int]] = set()
        self._announcements: list[Parcel] = []
        own_host = ip_of(own)
        self._is_on_other_host = {each: ip_of(each) != own_host for each in workers}
        self._shard_numbers = itertools.count()

    def add(self, stage: SendStage, index: int, routed: Routed) -> dict[str, Shard]:
        """Take a map task's output, and return the shards that are now due, by worker."""
        input = stage.id.number
        if (input, index) in self._added:  # by an attempt at the step that Dask is repeating
            return {}
        self._added.add((input, index))
        self._destinations_of(stage)
        parcel = Parcel.of(input, routed)
        if index == 0:
            self._announcements.append(Parcel(input, parcel.schema, routed.emptied()))
        return self._shards(self._buffer.add([parcel]), [])

    def drain(self) -> dict[str, Shard]:
        """Return the last shards.

        Every worker with reducers hears from each map's first task. So it learns the columns even
        where it gets no rows, and a missing block is an error and not an empty input.
        """
        return self._shards(self._buffer.drain(), self._announcements)

    def discard(self) -> None:
        """Free the output that has not been sent."""
        self._buffer.drain()

    def share_for_other_hosts(self, stage: SendStage, routed: Routed) -> float:
        """Return the fraction of the rows that leave this host."""
        leaving = self._destinations_of(stage).on_other_host[routed.reducers]
        return int(routed.lengths[leaving].sum()) / max(len(routed.rows), 1)

    def _shards(self, parcels: list[Parcel], announcements: list[Parcel]) -> dict[str, Shard]:
        queued = self._clock()
        by_worker: defaultdict[str, list[Parcel]] = defaultdict(list)
        for (input, schema), outputs in alike(parcels).items():
            destinations = self._destinations[input]
            parts = defaultdict(list)
            for routed in outputs:
                for place, part in routed.cut(destinations.bounds):
                    parts[destinations.workers[place]].append(part)
            for worker, own in parts.items():
                by_worker[worker].append(Parcel(input, schema, Routed.joined(own)))
        for parcel in announcements:
            destinations = self._destinations[parcel.input]
            for place in np.flatnonzero(np.diff(destinations.bounds)).tolist():
                by_worker[destinations.workers[place]].append(parcel)
        return {worker: self._shard(worker, own, queued) for worker, own in by_worker.items()}

    def _shard(self, worker: str, parcels: list[Parcel], queued: float) -> Shard:
        name = self._own, next(self._shard_numbers)
        if worker == self._own:
            return Shard(name, queued, [*parcels], sum(p.routed.rows.nbytes for p in parcels))
        packed = [parcel.packed() for parcel in parcels]
        return Shard(name, queued, [*packed], sum(each.size for each in packed))

    def _destinations_of(self, stage: SendStage) -> _Destinations:
        if stage.id.number not in self._destinations:
            first = stage.first_worker % len(self._workers)
            workers = [*self._workers[first:], *self._workers[:first]]
            bounds = reducer_bounds(stage, len(workers))
            elsewhere = [self._is_on_other_host[worker] for worker in workers]
            on_other_host = np.repeat(elsewhere, np.diff(bounds))
            self._destinations[stage.id.number] = _Destinations(bounds, workers, on_other_host)
        return self._destinations[stage.id.number]
