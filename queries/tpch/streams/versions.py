"""The data after some inserts and deletes. A version never changes, and neither do its files."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import pyarrow as pa

from mrbench.queries.tpch.data.definition import definition_of
from mrbench.queries.tpch.schema import TABLES
from mrbench.queries.tpch.streams.updates import UpdateSet
from mrbench.storage.dataset import Dataset
from mrbench.storage.splits import Removed, Splits
from mrbench.storage.table import Piece, TableFile

_CHANGING = ("orders", "lineitem")


@dataclass(frozen=True)
class Version(Dataset):
    """A snapshot: the files that it began with, in `tables`, and `number` modifications since."""

    number: int = 0
    added: tuple[TableFile, ...] = ()
    removed: tuple[Removed, ...] = ()
    #: The update files behind those, from which DuckDB makes the same version for itself.
    applied: dict[str, tuple[TableFile, ...]] = field(default_factory=dict)

    @classmethod
    def first(cls, dataset: Dataset) -> Self:
        return cls(dataset.folder, dataset.sf, dataset.tables, dataset.irregular)

    @property
    def dataset(self) -> Self:
        return self

    def splits(self, table: str, count: int) -> Splits:
        """Return as many splits as before, with the added files dealt out among them."""
        splits = super().splits(table, count)
        if table not in _CHANGING:
            return splits
        added = [Piece.whole(file) for file in self.added if file.table == table]
        step = len(splits)
        dealt = {at: tuple(added[at::step]) for at in range(min(step, len(added)))}
        return replace(splits, added=dealt, removed=self.removed)

    def beside(self, files: UpdateSet) -> Self:
        """Return the data together with an update set, for a modification to read."""
        return replace(self, tables=self.tables | files)

    def inserted(self, written: pa.Table, folder: Path, files: UpdateSet) -> Self:
        """Return the next version, with the files that an insert has written."""
        added = (
            TableFile(
                definition_of(row["table"]),
                folder / row["name"],
                size=row["bytes"],
                stamp="",
                extent=row["row_groups"],
                names=tuple(TABLES[row["table"]].names),
            )
            for row in written.to_pylist()
        )
        return replace(self._next(files, "new_orders", "new_lineitem"), added=(*self.added, *added))

    def deleted(self, written: pa.Table, folder: Path, files: UpdateSet) -> Self:
        """Return the next version, without the keys that a delete has written down."""
        row = written.to_pylist()[0]
        removed = Removed(folder / row["name"], row["least"], row["most"])
        return replace(self._next(files, "old_orders"), removed=(*self.removed, removed))

    def _next(self, files: UpdateSet, *inputs: str) -> Self:
        applied = {name: (*self.applied.get(name, ()), *files[name]) for name in inputs}
        return replace(self, number=self.number + 1, applied=self.applied | applied)

    def for_reference(self) -> Dataset:
        inserts = {table: f"new_{table}" for table in _CHANGING if f"new_{table}" in self.applied}
        deletes = dict.fromkeys(_CHANGING, "old_orders") if "old_orders" in self.applied else {}
        # Update files are small, so it costs little to allow for irregular ones.
        irregular = self.irregular.union(self.applied)
        tables = self.tables | self.applied
        return Dataset(self.folder, self.sf, tables, irregular, inserts=inserts, deletes=deletes)
