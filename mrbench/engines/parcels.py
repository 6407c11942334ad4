"""Map output on its way to reducers, gathered so that neither messages nor blocks are small."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from mrbench.engines.routing import Routed
from mrbench.engines.widths import parsed_schema


class Packed(NamedTuple):
    """A parcel whose rows are one Arrow message, which pickle need not copy."""

    input: int
    schema: bytes
    data: pa.Buffer
    reducers: bytes
    lengths: bytes
    row_size: float

    @property
    def size(self) -> int:
        """The bytes that it takes in a message."""
        return len(self.schema) + len(self.data) + len(self.reducers) + len(self.lengths)


@dataclass(slots=True)
class Parcel:
    """Routed rows of one of a job's maps."""

    input: int  # the number of the stage that sent them
    schema: bytes
    routed: Routed

    @classmethod
    def of(cls, input: int, routed: Routed) -> Self:
        return cls(input, routed.rows.schema.serialize().to_pybytes(), routed)

    @property
    def size(self) -> float:
        """The bytes that its rows will take once widened, which is more than they do now."""
        return len(self.routed.rows) * self.routed.row_size

    def packed(self) -> Packed:
        routed = self.routed
        blocks = routed.reducers.tobytes(), routed.lengths.tobytes()
        return Packed(self.input, self.schema, routed.rows.serialize(), *blocks, routed.row_size)

    @classmethod
    def unpacked(cls, packed: Packed) -> Self:
        input, schema, data, reducers, lengths, row_size = packed
        rows = pa.ipc.read_record_batch(data, parsed_schema(schema))
        blocks = np.frombuffer(reducers, np.int64), np.frombuffer(lengths, np.int64)
        return cls(input, schema, Routed(rows, *blocks, row_size))


def alike(parcels: Iterable[Parcel]) -> dict[tuple[int, bytes], list[Routed]]:
    """Group parcels' rows by input and schema, since tasks narrow their numbers differently."""
    groups = defaultdict(list)
    for parcel in parcels:
        groups[parcel.input, parcel.schema].append(parcel.routed)
    return groups


class ParcelBuffer:
    """Holds parcels, from any threads, until there are enough to pass on together."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._parcels: list[Parcel] = []
        self._size = 0.0
        self._lock = threading.RLock()

    def add(self, parcels: list[Parcel]) -> list[Parcel]:
        """Return all that it holds if these parcels fill it, and otherwise none."""
        with self._lock:
            self._parcels += parcels
            self._size += sum(each.size for each in parcels)
            return self.drain() if self._size >= self._limit else []

    def drain(self) -> list[Parcel]:
        with self._lock:
            parcels = self._parcels
            self._parcels = []
            self._size = 0.0
        return parcels
