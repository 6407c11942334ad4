"""What a workload adds in order to run as concurrent streams beside changes to its data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from mrbench.plan import Job
from mrbench.queries.base import Executor, Workload
from mrbench.storage.dataset import Dataset


class Snapshot(Protocol):
    """The data after some modifications. It never changes, and neither do its files."""

    @property
    def number(self) -> int:
        """How many modifications it has had."""

    @property
    def dataset(self) -> Dataset:
        """What our queries read."""

    def for_reference(self) -> Dataset:
        """Describe the same rows by the original files and the update sets alone."""


class WrongRows(Exception):
    """A modification changed other rows than it was given."""


class Modification(Protocol):
    """A job that writes new files and changes none."""

    @property
    def number(self) -> int: ...

    def plan(self, folder: Path) -> Job: ...

    def inputs(self, before: Snapshot) -> Dataset: ...

    def task_counts(self, maps: int, reduces: int) -> tuple[int, int]:
        """Return its own counts, from those of the queries."""

    def commit(self, before: Snapshot, answer: pa.Table, folder: Path) -> Snapshot:
        """Return the snapshot that has the files which the answer lists, or raise WrongRows."""


@dataclass(frozen=True)
class Updates:
    first: Snapshot
    #: For each stream: the modification before its queries, and the one after them.
    pairs: list[tuple[Modification, Modification]]
    #: Of the data and all the update sets.
    fingerprint: str


class StreamsWorkload(Workload, ABC):
    @abstractmethod
    def default_streams(self, sf: float) -> int: ...

    @abstractmethod
    def sequence(self, stream: int) -> list[int]:
        """Return the order in which a stream runs the queries. Stream 0 runs alone."""

    @abstractmethod
    def require_update_sets(self, folder: Path, count: int) -> None:
        """Refuse a user's folder in which a cheap look does not find so many sets."""

    @abstractmethod
    def updates(
        self,
        dataset: Dataset,
        fingerprint: str,
        count: int,
        *,
        given: Path | None,
        folder: Path,
        cache: Path,
        executor: Executor,
    ) -> Updates:
        """Check the first `count` sets in `given`, or else generate that many in `folder`."""
