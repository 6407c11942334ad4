"""Opens a folder as a data set, refusing what a cheap look shows to be wrong."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from mrbench.errors import DataError
from mrbench.plan.expressions import decoded
from mrbench.queries.tpch.catalog import WARM_UP
from mrbench.queries.tpch.data import headers, layout, proportions, strict
from mrbench.queries.tpch.data.canonical import canonical
from mrbench.queries.tpch.data.definition import definition_of
from mrbench.queries.tpch.data.lenient import without_empty_rows
from mrbench.queries.tpch.data.names import recognised
from mrbench.queries.tpch.schema import CODES, FIXED_SIZE, PRIMARY_KEYS, ROWS_PER_SF
from mrbench.storage import parquet, text
from mrbench.storage.base import Storage, side_by_side
from mrbench.storage.dataset import Dataset
from mrbench.storage.shared import SHARED
from mrbench.storage.source import opened
from mrbench.storage.table import Piece, TableFile

# All in bytes of text.
_QUICK_TO_COUNT = 16 << 20
_HEAD = 16 << 10
_TAIL = 1 << 10


def open_dataset(folder: Path, sf: float | None = None, storage: Storage = SHARED) -> Dataset:
    """Open the eight tables. `sf` is given for data that we generated, which needs no look."""
    folder = storage.absolute(folder)
    tables = {}
    for name, paths in layout.table_paths(storage, folder).items():
        values = {path: layout.folder_values(path, folder, name) for path in paths}
        tables[name] = open_table(name, values, storage, look=not sf)
    dataset = Dataset(folder, sf or 0, tables, warm_up_sql=WARM_UP.sql(WARM_UP.parameters()))
    return dataset if sf else _measured(dataset)


def _measured(dataset: Dataset) -> Dataset:
    """Return the data set with its scale factor, or refuse tables that do not fit one."""
    tables = dataset.tables
    count_rows = cache(lambda table: _count(tables[table]))
    sf = count_rows("supplier") / ROWS_PER_SF["supplier"]
    hand_made = proportions.is_hand_made(count_rows) and not _is_generated(tables["supplier"])
    dataset = replace(dataset, sf=sf, hand_made=hand_made)
    for name in FIXED_SIZE:
        _require_each_once(dataset, name)
    if hand_made:
        return dataset
    counted = {name: count_rows(name) for name, files in tables.items() if not files[0].dialect}
    guessed = {name: _guess(files) for name, files in tables.items() if files[0].splits_anywhere}
    proportions.require_roughly(dataset, guessed | counted)
    if counted.keys() == tables.keys():
        proportions.require_exactly(dataset, counted)
    return dataset


def open_table(
    table: str, paths: Mapping[Path, dict[str, str]], storage: Storage = SHARED, look: bool = True
) -> tuple[TableFile, ...]:
    """Open those of a table's files that have rows. Each path comes with its folders' values."""
    found = TableFile.at(definition_of(table), list(paths), storage)
    described = side_by_side(lambda file: _described(file, paths[file.path]), found)
    files = [file for file in described if file.extent]
    if not files:
        raise DataError(f"{next(iter(paths))} has no rows")
    for file in files:
        if file.format != files[0].format:
            raise DataError(f"{table} is in two formats: see {files[0].url} and {file.url}")
    if not look:
        return tuple(files)
    padded = _padded(files[0])
    files = [replace(file, padded=padded) for file in files]
    side_by_side(_look_at, files)
    return tuple(files)


def _described(file: TableFile, values: dict[str, str]) -> TableFile:
    """Return the file with its format and columns, or refuse one that lacks a column."""
    if not file.size:
        if file.path.name.startswith("part-") and file.path.suffix != ".parquet":  # from Spark
            return replace(file, extent=0)
        raise DataError(f"{file.url} is empty")
    file = replace(file, constants=tuple(values.items()))
    file = _described_parquet(file) if parquet.is_parquet(file) else headers.described(file)
    for name in file.columns.names:
        if file.names.count(name) > 1:
            raise DataError(f"{file.url} has the column {name} twice")
        if name not in file.names and name not in values:
            could_be_index = not file.dialect and name in PRIMARY_KEYS[file.table]
            hint = ". Was it pandas' index?" if could_be_index else ""
            raise DataError(f"{file.url} has no column {name}{hint}")
    constants = tuple((name, value) for name, value in values.items() if name not in file.names)
    return replace(file, constants=constants)


def _described_parquet(file: TableFile) -> TableFile:
    footer = parquet.footer(file)
    headings = tuple(footer.columns.names)
    names = recognised(file.table, headings)
    return replace(
        file, extent=footer.extent, names=names, headings=() if names == headings else headings
    )


def _padded(file: TableFile) -> tuple[str, ...]:
    """Name the columns to trim, if they are padded as CHAR. Left so, they would match no filter."""
    codes = [name for name in file.columns.names if name in CODES]
    with opened(file):  # which adds the file's name to a fault
        if file.dialect:
            offset, head = _head(file)
            strict.of_text(offset, head, replace(file, padded=tuple(codes)))  # names any bad line
            rows = strict.parse(without_empty_rows(head), file)
        else:
            rows = parquet.sample(file, codes)
        # NULLs are for a check that can name their row.
        rows = canonical(rows.drop_null(), file, codes)
    # All of them, since a sample need not show a short value in each.
    blanks = (pc.match_substring_regex(decoded(values), "^ | $") for values in rows.columns)
    return tuple(codes) if any(pc.any(each).as_py() for each in blanks) else ()


def _look_at(file: TableFile) -> None:
    """Check a Parquet file's types, or the first lines of text and the last, which may be cut."""
    with opened(file) as source:
        if not file.dialect:
            no_rows = parquet.footer(file).columns.empty_table().rename_columns(file.names)
            canonical(no_rows, file, file.columns.names)
            return
        strict.of_text(*next(text.blocks(source, Piece.whole(file), _HEAD)), file)
        if file.splits_anywhere:
            for block in text.blocks(source, Piece(file, max(0, file.size - _TAIL), file.size)):
                strict.of_text(*block, file)


def _head(file: TableFile) -> tuple[int, bytes]:
    """Return the offset of the first rows of text, and those rows."""
    with opened(file) as source:
        return next(text.blocks(source, Piece.whole(file), _HEAD))


def _count(files: Sequence[TableFile]) -> int:
    return sum(_count_lines(file) if file.dialect else parquet.footer(file).rows for file in files)


def _count_lines(file: TableFile) -> int:
    with opened(file) as source:
        blocks = text.blocks(source, Piece.whole(file))
        return sum(without_empty_rows(lines).count(b"\n") for _, lines in blocks)


def _guess(files: Sequence[TableFile]) -> int:
    """Estimate the rows of text by the length of the first lines. Little text is counted."""
    if sum(each.size for each in files) < _QUICK_TO_COUNT:  # where empty rows could be most of it
        return _count(files)
    _, head = _head(max(files, key=lambda each: each.size))
    size = sum(each.size - text.dialect_of(each).start for each in files)
    return round(size * without_empty_rows(head).count(b"\n") / len(head))


def _all_rows(files: Sequence[TableFile]) -> Iterator[pa.Table]:
    return (block.rows for file in files for block in strict.read(Piece.whole(file)))


def _is_generated(suppliers: Sequence[TableFile]) -> bool:
    """Tell the first rows of generated tables, as `head` or LIMIT cuts them, from made-up ones."""
    names = (name for rows in _all_rows(suppliers) for name in rows["s_name"].to_pylist())
    return all(re.fullmatch(r"Supplier#\d{9}", name) for name in names)


def _require_each_once(dataset: Dataset, table: str) -> None:
    """Refuse a nation or region table with other rows. Each process of dbgen writes them whole."""
    where = proportions.place_of(dataset, table)
    seen: set[int] = set()
    for rows in _all_rows(dataset.tables[table]):
        keys = rows.column(0).to_pylist()
        if seen & set(keys) or len(set(keys)) < len(keys):
            raise DataError(f"{where} repeats its rows, which would multiply every sum")
        seen.update(keys)
    if len(seen) != FIXED_SIZE[table]:
        raise DataError(f"{where} has {len(seen)} rows, where TPC-H has {FIXED_SIZE[table]}")
