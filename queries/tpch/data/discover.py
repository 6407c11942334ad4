"""Opens a folder as a data set, refusing what a cheap look shows to be wrong."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from mrbench.errors import DataError
from mrbench.plan.expressions import decoded
from mrbench.queries.tpch.data import proportions
from mrbench.queries.tpch.schema import CODES, FIXED_SIZE, INPUTS, PRIMARY_KEYS, ROWS_PER_SF
from mrbench.storage import dialects, layout, parquet, scan, strict, text
from mrbench.storage.canonical import canonical
from mrbench.storage.dataset import Dataset, Piece, TableFile, size_and_stamp

_QUICK_TO_COUNT = 16 << 20  # bytes
_SAMPLE = 16 << 10  # bytes of text


def open_dataset(folder: Path, sf: float | None = None) -> Dataset:
    """`sf` is given for data that we have generated, whose rows need no counting."""
    folder = folder.absolute()
    try:
        tables = {
            name: open_table(
                name, {p: layout.folder_values(p, folder, name) for p in paths}, not sf
            )
            for name, paths in layout.table_paths(folder).items()
        }
        if sf:
            return Dataset(folder, sf, tables)
        count_rows = cache(lambda table: _count(tables[table]))
        sf = count_rows("supplier") / ROWS_PER_SF["supplier"]
        hand_made = proportions.is_hand_made(count_rows) and not _is_generated(tables["supplier"])
        dataset = Dataset(folder, sf, tables, hand_made=hand_made)
        for name in FIXED_SIZE:
            _require_each_once(dataset, name)
        if dataset.hand_made:
            return dataset
        counted = {name: count_rows(name) for name, files in tables.items() if not files[0].dialect}
        guessed = {
            name: _guess(files) for name, files in tables.items() if files[0].splits_anywhere
        }
    except OSError as error:
        raise DataError(f"cannot read {error.filename}: {error.strerror}") from error
    proportions.require_roughly(dataset, guessed | counted)
    if counted.keys() == tables.keys():
        proportions.require_exactly(dataset, counted)
    return dataset


def open_table(
    table: str, paths: Mapping[Path, dict[str, str]], look: bool = True
) -> tuple[TableFile, ...]:
    """Each path comes with what its folders say of columns. Files without rows are left out."""
    files = [file for path in paths if (file := _described(table, path, paths[path])).extent]
    if not files:
        raise DataError(f"{next(iter(paths))} has no rows")
    for file in files:
        if file.format != files[0].format:
            raise DataError(f"{table} is in two formats: see {files[0].path} and {file.path}")
    if not look:
        return tuple(files)
    padded = _padded(files[0])
    files = [replace(file, padded=padded) for file in files]
    for file in files:
        _look_at(file)
    return tuple(files)


def _described(table: str, path: Path, values: dict[str, str]) -> TableFile:
    if path.exists() and not path.is_file():  # opening a pipe would wait for ever
        raise DataError(f"{path} is not a regular file")
    file = TableFile(table, path, *size_and_stamp(path), constants=tuple(values.items()))
    if not file.size:
        if path.name.startswith("part-") and path.suffix != ".parquet":  # as Spark leaves them
            return replace(file, extent=0)
        raise DataError(f"{path} is empty")
    with path.open("rb") as source:
        is_parquet = source.read(4) == b"PAR1" or path.suffix.lower() == ".parquet"
    file = parquet.described(file) if is_parquet else dialects.described(file)
    for name in INPUTS[table].names:
        if file.names.count(name) > 1:
            raise DataError(f"{path} has the column {name} twice")
        if name not in file.names and name not in values:
            hint = ". Was it pandas' index?" if is_parquet and name in PRIMARY_KEYS[table] else ""
            raise DataError(f"{path} has no column {name}{hint}")
    constants = tuple((name, value) for name, value in values.items() if name not in file.names)
    return replace(file, constants=constants)


def _padded(file: TableFile) -> tuple[str, ...]:
    """As a database writes CHAR columns. Left so, they would match no filter."""
    codes = [name for name in INPUTS[file.table].names if name in CODES]
    with scan.opened(file.path) as source:
        if file.dialect:
            offset, head = _head(source, file)
            strict.of_text(offset, head, replace(file, padded=tuple(codes)))  # names any bad line
            rows = strict.parse(text.without_empty_rows(head), file)
        else:
            rows = parquet.sample(file, codes)
        # NULLs are for a check that can name their row.
        rows = canonical(rows.drop_null(), file, codes)
    # All of them, since a sample need not show a short value in each.
    blanks = (pc.match_substring_regex(decoded(values), "^ | $") for values in rows.columns)
    return tuple(codes) if any(pc.any(each).as_py() for each in blanks) else ()


def _look_at(file: TableFile) -> None:
    """A Parquet file's types; or the first lines of text, and the last, where it may be cut off."""
    with scan.opened(file.path) as source:
        if not file.dialect:
            canonical(parquet.types_of(file), file, INPUTS[file.table].names)
            return
        strict.of_text(*_head(source, file), file)
        if file.splits_anywhere:
            for block in text.blocks(source, Piece(file, max(0, file.size - 1024), file.size)):
                strict.of_text(*block, file)


def _head(source: BinaryIO, file: TableFile) -> tuple[int, bytes]:
    """The first rows of text, and their offset."""
    return next(text.blocks(source, Piece(file, 0, file.extent), _SAMPLE))


def _count(files: Sequence[TableFile]) -> int:
    return sum((text if file.dialect else parquet).count_rows(file) for file in files)


def _guess(files: Sequence[TableFile]) -> int:
    """Rows of text, by the length of the first lines. Little text is counted instead."""
    if sum(each.size for each in files) < _QUICK_TO_COUNT:  # where empty rows could be most of it
        return _count(files)
    file = max(files, key=lambda each: each.size)
    with scan.opened(file.path) as source:
        _, head = _head(source, file)
    size = sum(each.size - text.dialect_of(each).start for each in files)
    return round(size * text.without_empty_rows(head).count(b"\n") / len(head))


def _all_rows(files: Sequence[TableFile]) -> Iterator[pa.Table]:
    return (block.rows for file in files for block in strict.read(Piece(file, 0, file.extent)))


def _is_generated(suppliers: Sequence[TableFile]) -> bool:
    """Tells the first rows of generated tables, as `head` or LIMIT cuts them, from made-up ones."""
    names = (name for rows in _all_rows(suppliers) for name in rows["s_name"].to_pylist())
    return all(re.fullmatch(r"Supplier#\d{9}", name) for name in names)


def _require_each_once(dataset: Dataset, table: str) -> None:
    """Each process of a parallel dbgen writes nation and region whole."""
    files, schema = dataset.tables[table], INPUTS[table]
    seen: set[int] = set()
    for rows in _all_rows(files):
        keys = rows[schema.names[0]].to_pylist()
        if seen & set(keys) or len(set(keys)) < len(keys):
            where = proportions.place_of(dataset, table)
            raise DataError(f"{where} repeats its rows, which would multiply every sum")
        seen.update(keys)
    if len(seen) != FIXED_SIZE[table]:
        where = proportions.place_of(dataset, table)
        raise DataError(f"{where} has {len(seen)} rows, where TPC-H has {FIXED_SIZE[table]}")
