"""TPC-H, as the harness sees it."""

from functools import partial
from pathlib import Path

from mrbench.plan import Query
from mrbench.queries.base import Executor
from mrbench.queries.throughput import StreamsWorkload, Updates
from mrbench.queries.tpch.catalog import CATALOG, WARM_UP
from mrbench.queries.tpch.data import check, integrity
from mrbench.queries.tpch.data.discover import open_dataset
from mrbench.queries.tpch.data.generate import Recipe
from mrbench.queries.tpch.data.layout import looks_like_tpch
from mrbench.queries.tpch.schema import SCHEMAS
from mrbench.queries.tpch.streams import sequences, update_sets
from mrbench.queries.tpch.streams.updates import open_sets
from mrbench.storage.base import Storage
from mrbench.storage.dataset import Dataset
from mrbench.storage.shared import SHARED


class Tpch(StreamsWorkload):
    catalog = CATALOG
    schemas = SCHEMAS

    def open(self, folder: Path, storage: Storage = SHARED) -> Dataset:
        return open_dataset(folder, storage=storage)

    def recognises(self, folder: Path, storage: Storage = SHARED) -> bool:
        return looks_like_tpch(storage, storage.absolute(folder))

    def check(self, dataset: Dataset, fingerprint: str, cache: Path, executor: Executor) -> Dataset:
        read_splits = partial(executor.map, title="Checking every value of the data")
        dataset = check.check_once(dataset, fingerprint, cache, read_splits)
        title = "Checking that every key matches and no line item is missing"
        integrity.check_once(dataset, fingerprint, cache, partial(executor.compute, title=title))
        return dataset

    def warm_up_query(self) -> Query:
        return WARM_UP

    def generated(self, sf: float, format: str, folder: Path, cached: bool) -> Recipe:
        return Recipe(sf, format, folder, cached)

    def default_streams(self, sf: float) -> int:
        return sequences.least_streams(sf)

    def sequence(self, stream: int) -> list[int]:
        return sequences.order_of(stream)

    def require_update_sets(self, folder: Path, count: int) -> None:
        open_sets(folder, count)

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
        if given:
            sets = open_sets(given, count)
        else:
            sets = update_sets.generate(dataset, count, folder, executor)
        return update_sets.checked(dataset, fingerprint, sets, bool(given), cache, executor)


def create() -> Tpch:
    return Tpch()
