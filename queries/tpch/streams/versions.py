"""The data after some inserts and deletes. A version never changes, and neither do its files."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import pyarrow as pa

from mrbench.queries.tpch.schema import TABLES
from mrbench.queries.tpch.streams.updates import UpdateSet
from mrbench.storage.dataset import Dataset, Piece, Removed, Split, TableFile

_CHANGING = ("orders", "lineitem")


@dataclass(frozen=True)
class Version(Dataset):
    """`tables` has the files that it began with. `number` counts the modifications since."""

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

    def splits(self, table: str, count: int) -> list[Split]:
        """As many as before: the added files are dealt out among them."""
        splits = super().splits(table, count)
        if table not in _CHANGING:
            return splits
        added = [Piece(file, 0, file.extent) for file in self.added if file.table == table]
        return [
            Split(table, (*split.pieces, *added[at :: len(splits)]), self.removed)
            for at, split in enumerate(splits)
        ]

    def beside(self, files: UpdateSet) -> Self:
        """For a modification to read."""
        return replace(self, tables=self.tables | files)

    def inserted(self, written: pa.Table, folder: Path, files: UpdateSet) -> Self:
        added = (
            TableFile(
                row["table"],
                folder / row["name"],
                row["bytes"],
                "",
                row["row_groups"],
                tuple(TABLES[row["table"]].names),
            )
            for row in written.to_pylist()
        )
        return replace(self._next(files, "new_orders", "new_lineitem"), added=(*self.added, *added))

    def deleted(self, written: pa.Table, folder: Path, files: UpdateSet) -> Self:
        row = written.to_pylist()[0]
        removed = Removed(folder / row["name"], row["least"], row["most"])
        return replace(self._next(files, "old_orders"), removed=(*self.removed, removed))

    def _next(self, files: UpdateSet, *inputs: str) -> Self:
        applied = {name: (*self.applied.get(name, ()), *files[name]) for name in inputs}
        return replace(self, number=self.number + 1, applied=self.applied | applied)

    def for_reference(self) -> Dataset:
        # Update files are small, so it costs little to allow for irregular ones.
        irregular = self.irregular | self.applied.keys()
        return Dataset(self.folder, self.sf, self.tables | self.applied, irregular)
