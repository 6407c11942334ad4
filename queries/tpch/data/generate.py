"""TPC-H's data sets, which tpchgen-cli writes."""

from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mrbench.queries.generation import Files, Generation
from mrbench.queries.tpch.data import tpchgen
from mrbench.queries.tpch.data.discover import open_dataset
from mrbench.queries.tpch.data.layout import candidates
from mrbench.storage.base import Storage
from mrbench.storage.dataset import Dataset
from mrbench.storage.shared import SHARED

# At SF1. Longer keys make each unit a little larger at higher scale factors.
_BYTES_PER_SF = {"tbl": 1.1e9, "parquet": 0.36e9}


class Recipe(Generation):
    manifest_name = "mrbench-data.json"
    core_seconds_per_sf = 8  # in either format

    @property
    def size(self) -> float:
        return _BYTES_PER_SF[self.format] * self.sf

    @property
    def generator(self) -> dict[str, Any]:
        return {"tpchgen-cli": version("tpchgen-cli")}

    @property
    def parts(self) -> int:
        """In the cache it has several, so that workers can share the job."""
        return super().parts if self.cached else 1

    def data_files(self) -> list[Path]:
        return [path for paths in candidates(SHARED, self.folder).values() for path in paths]

    def write_part(self, draft: Path, parts: int, number: int) -> Files:
        part = tpchgen.Part(self.sf, self.format, number + 1, parts, draft)
        return tpchgen.write_part(part, threads=1)

    def write_here(self, draft: Path, tick: Callable[[], None]) -> Files:
        whole = tpchgen.Part(self.sf, self.format, None, self.parts, draft)
        return tpchgen.write_part(whole, tick=tick)

    def in_order_of_publishing(self, files: Files) -> list[str]:
        """Region is one file and goes last, so a folder that has all the tables is whole."""
        return sorted(files, key=lambda name: name.startswith("region"))

    def open_at(self, folder: Path, storage: Storage) -> Dataset:
        return open_dataset(folder, self.sf, storage)
