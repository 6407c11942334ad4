"""What sort, word count, grep and PageRank share: one query, over one table of a folder's files."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, ClassVar

import pyarrow as pa

from mrbench.cgroups import usable_cores
from mrbench.errors import DataError
from mrbench.files import writing_to
from mrbench.plan import Query
from mrbench.plan.schema import Schemas
from mrbench.queries.base import Executor, Workload
from mrbench.queries.generation import Files, Generation, generated_sf, own_folder
from mrbench.storage.base import Entry, Storage
from mrbench.storage.dataset import Dataset
from mrbench.storage.layout import HIDDEN, data_files, in_natural_order
from mrbench.storage.location import Location
from mrbench.storage.shared import SHARED
from mrbench.storage.splits import Split
from mrbench.storage.table import Dialect, TableDefinition, TableFile

BYTES_PER_SF = 1e9
#: Of a file that is neither compressed nor has anything before its first row.
PLAIN = Dialect("", quoted=False, skipped=0, start=0, compression=None, syntax="txt")

_CHECKED_PER_TASK = 64 << 20  # bytes
_MOST_CHECK_TASKS = 8_192


@dataclass(frozen=True)
class Generator:
    """What writes one table's files."""

    #: Raised whenever its files change.
    version: int
    core_seconds_per_sf: float
    #: Yields the bytes of a part, given the scale factor, the part's number and the count of parts.
    blocks: Callable[[float, int, int], Iterable[bytes | pa.Buffer]]
    #: Fills in how its files are written.
    described: Callable[[TableFile], TableFile]


class OneTable(Workload):
    definition: ClassVar[TableDefinition]
    generator: ClassVar[Generator]

    def __init__(self) -> None:
        self.schemas: Schemas = {self.definition.schema.name: self.definition.schema}

    @abstractmethod
    def described(self, file: TableFile) -> TableFile:
        """Fill in from its start how a user's file is written. Without rows, its extent is 0."""

    def checked_files(self, files: list[TableFile], executor: Executor) -> list[TableFile]:
        """Read all of the user's files, and return them as they are to be timed."""
        return files

    def recognises(self, folder: Path, storage: Storage = SHARED) -> bool:
        return True

    def open(self, folder: Path, storage: Storage = SHARED) -> Dataset:
        """Take every file to be written as the first one is, until they are checked."""
        folder = storage.absolute(folder)
        files = self.files_in(folder, storage)
        first = next((each for each in map(self.described, files) if each.extent), None)
        if not first:
            raise DataError(f"{storage.url(folder)} has no {self.definition.schema.name}")
        size = float(f"{sum(file.size for file in files) / BYTES_PER_SF:.3g}")
        sizes = {file.path.name: file.size for file in files}
        sf = generated_sf(Location(folder, storage), sizes) or size
        return _dataset(folder, sf, [replace(file, dialect=first.dialect) for file in files])

    def files_in(self, folder: Path, storage: Storage) -> list[TableFile]:
        """List the files that are neither empty nor hidden, without opening any."""
        paths = in_natural_order(_listed(folder, storage))
        files = TableFile.at(self.definition, paths, storage)
        return [replace(file, extent=file.size) for file in files if file.size]

    def check(self, dataset: Dataset, fingerprint: str, cache: Path, executor: Executor) -> Dataset:
        unread = [replace(file, dialect=None) for file in dataset.files]
        files = executor.map(self.described, unread, "Looking at each file")
        checked = self.checked_files([file for file in files if file.extent], executor)
        return _dataset(dataset.folder, dataset.sf, checked)

    def warm_up_query(self) -> Query:
        (query,) = self.catalog.queries.values()
        return query

    def generated(self, sf: float, format: str, folder: Path, cached: bool) -> Generation:
        return _Parts(sf, format, folder, cached, workload=self)


def splits_to_check(files: Sequence[TableFile]) -> Sequence[Split]:
    """Cut files into tasks of untimed reading."""
    dataset = _dataset(Path(), 0, files)
    (table,) = dataset.tables
    count = min(1 + dataset.size(table) // _CHECKED_PER_TASK, _MOST_CHECK_TASKS)
    return list(dataset.splits(table, count))


def _listed(folder: Path, storage: Storage) -> list[Path]:
    with storage.reading(folder):
        top = Entry(folder, is_folder=not storage.is_file(folder))
    return list(data_files(storage, top, HIDDEN))


def _dataset(folder: Path, sf: float, files: Sequence[TableFile]) -> Dataset:
    return Dataset(folder, sf, {files[0].table: tuple(files)})


@dataclass(frozen=True, kw_only=True)
class _Parts(Generation):
    """A generated table, in files that are named as a Hadoop job's maps would name them."""

    workload: OneTable

    @property
    def size(self) -> float:
        return BYTES_PER_SF * self.sf

    @property
    def core_seconds_per_sf(self) -> float:
        return self.workload.generator.core_seconds_per_sf

    @property
    def generator(self) -> dict[str, Any]:
        return {"mrbench": self.workload.generator.version}

    def data_files(self) -> list[Path]:
        return _listed(self.folder, SHARED)

    def write_part(
        self, draft: Path, parts: int, number: int, given_up: Event | None = None
    ) -> Files:
        path = own_folder(draft) / f"part-m-{number:05}"
        with writing_to(draft.parent), path.open("wb") as file:
            for block in self.workload.generator.blocks(self.sf, number, parts):
                if given_up and given_up.is_set():
                    break
                file.write(block)
        return {path.name: path}

    def write_here(self, draft: Path, tick: Callable[[], None]) -> Files:
        given_up = Event()
        with ThreadPoolExecutor(usable_cores()) as threads:
            try:
                write = partial(self.write_part, draft, self.parts, given_up=given_up)
                parts = [threads.submit(write, number) for number in range(self.parts)]
                files: Files = {}
                for part in parts:
                    while wait([part], timeout=0.2).not_done:
                        tick()
                    files |= part.result()
                return files
            finally:
                given_up.set()  # the threads are waited for

    def open_at(self, folder: Path, storage: Storage) -> Dataset:
        files = self.workload.files_in(folder, storage)
        described = [self.workload.generator.described(file) for file in files]
        return _dataset(folder, self.sf, described)
