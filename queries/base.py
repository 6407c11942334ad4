"""What the harness needs from a workload. docs/development.md shows how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import pyarrow as pa

from mrbench.errors import UsageError
from mrbench.plan import Job, Query
from mrbench.plan.schema import Schemas
from mrbench.progress import Progress
from mrbench.storage.base import Storage
from mrbench.storage.dataset import Dataset
from mrbench.storage.location import Location
from mrbench.storage.shared import SHARED

T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True)
class Catalog:
    """A workload's queries. It loads no reader, so that stored results can be described by it.

    No two workloads use the same number.
    """

    name: str
    title: str
    #: Raised whenever a plan changes, so that unlike runs are never compared in silence.
    version: int
    queries: Mapping[int, Query] = field(default_factory=dict)
    #: A subset that stands for all the queries: its times, by these weights, add up to their total.
    quick: Mapping[int, float] = field(default_factory=dict)
    #: The names of the jobs that change the data during a streams run.
    modifications: Mapping[int, str] = field(default_factory=dict)
    #: Whether --sf and --format choose the data. If not, `sf` is the data's size in GB.
    has_scale_factor: bool = True
    #: The one format of its generated data, if --format does not choose it.
    format: str | None = None
    #: The least share of its input's bytes that an execution writes.
    output_share: float = 0
    #: Up to this size a query's rows take so little time that it is its own floor.
    negligible_sf: float = 0
    #: What its answers are checked against, in words, if that is no SQL.
    checked_against: str | None = None
    #: What the owner of a benchmark requires beside results that are derived from it.
    notices: Sequence[str] = ()


class Executor(Protocol):
    """Something that does untimed work where the data is. Every engine is one."""

    def map(self, function: Callable[[T], U], items: Sequence[T], title: str) -> list[U]: ...

    def compute(self, plan: Job, dataset: Dataset, title: str = "") -> pa.Table: ...


class GeneratedData(Protocol):
    """A data set of one size and format in a folder, which may not have been written yet."""

    @property
    def size(self) -> float:
        """About how many bytes it takes."""

    def seconds(self, cores: int) -> float:
        """Estimate how long so many cores take to make it, if the disk keeps up."""

    def is_made(self) -> bool: ...

    def require_space(self, other_bytes: float = 0) -> None:
        """Refuse a folder that cannot hold it and so many bytes more."""

    def make(self, progress: Progress, executor: Executor | None = None) -> Dataset:
        """Open it, writing it first if need be: through the executor, or else on this host."""


class GeneratedInParts(GeneratedData, Protocol):
    """A generated data set whose parts can be written one by one, on any storage."""

    #: The file in its folder that says what was generated.
    manifest_name: ClassVar[str]

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides its bytes."""

    @property
    def parts(self) -> int: ...

    def write_part(self, draft: Path, parts: int, number: int) -> dict[str, Path]:
        """Write a part into a folder, and return its files by their names in the data set."""

    def open_at(self, folder: Path, storage: Storage) -> Dataset:
        """Open it, once all its parts are in this folder."""


class Workload(ABC):
    """Tables, where their rows come from, and the queries over them."""

    catalog: Catalog
    schemas: Schemas

    @abstractmethod
    def open(self, folder: Path, storage: Storage = SHARED) -> Dataset:
        """Open a user's files, refusing what a look that is cheap on a login node shows."""

    @abstractmethod
    def check(self, dataset: Dataset, fingerprint: str, cache: Path, executor: Executor) -> Dataset:
        """Read all of a user's files, unless they have passed before, and return what to time."""

    @abstractmethod
    def warm_up_query(self) -> Query:
        """Return the query that workers run on the start of each table before anything is timed."""

    def sample(self, dataset: Dataset, size: int, executor: Executor) -> Dataset | None:
        """Return about so many bytes of each opened table, for a dry run to calibrate on.

        None stands for a small generated set, whose tables have more keys in common.
        """
        return None

    def recognises(self, folder: Path, storage: Storage = SHARED) -> bool:
        """Say whether a user's folder is meant to hold its tables, even if some are missing."""
        return False

    def generated(self, sf: float, format: str, folder: Path, cached: bool) -> GeneratedInParts:
        """Describe a data set to generate. In the cache, the folder is ours alone."""
        raise UsageError(f"{self.catalog.title} has no generator: give --data")


class ReadBack(NamedTuple):
    """What the files that a plan wrote were found to hold."""

    answer: pa.Table
    rows: int
    #: Says what is wrong with them, if that shows without a reference.
    fault: str | None = None


class ChecksItself(ABC):
    """A workload whose files DuckDB cannot read. It checks its output on the workers."""

    @abstractmethod
    def expected(
        self, dataset: Dataset, fingerprint: str, cache: Path, executor: Executor
    ) -> pa.Table:
        """Return the answer that the output of this data must give."""

    @abstractmethod
    def read_back(self, parts: Sequence[Location], executor: Executor) -> ReadBack:
        """Read the files that the reducers wrote, which are given in their order."""
