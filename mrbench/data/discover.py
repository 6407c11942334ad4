"""Opens a folder as a data set, refusing what a cheap look shows to be wrong."""

import re
from dataclasses import replace
from pathlib import Path
from typing import get_args

from mrbench.data import scan
from mrbench.data.dataset import Dataset, Format, TableFile, size_and_stamp
from mrbench.errors import DataError
from mrbench.schema import FIXED_SIZE, SUPPLIERS_PER_SF, TABLES


def open_dataset(folder: Path) -> Dataset:
    folder = folder.absolute()
    try:
        format, paths = _find(folder)
        tables = {name: tuple(_open(name, path) for path in paths[name]) for name in TABLES}
        suppliers = sum(map(scan.READERS[f".{format}"].count_rows, tables["supplier"]))
    except OSError as error:
        raise DataError(f"cannot read {error.filename}: {error.strerror}") from error
    dataset = Dataset(folder, format, suppliers / SUPPLIERS_PER_SF, tables)
    for name in FIXED_SIZE:
        _check_names(dataset, name)
    return dataset


def table_paths(folder: Path, table: str, format: str) -> list[Path]:
    """`orders.tbl`, or the parts `orders/orders.1.tbl` and so on, as tpchgen-cli writes them."""
    parts = [
        (int(match[1]), path)
        for path in (folder / table).glob("*")
        if (match := re.fullmatch(rf"{table}\.(\d+)\.{format}", path.name))
    ]
    whole = folder / f"{table}.{format}"
    return [whole] * (whole.exists() or whole.is_symlink()) + [path for _, path in sorted(parts)]


def _find(folder: Path) -> tuple[Format, dict[str, list[Path]]]:
    next(folder.iterdir(), None)  # says why, if the folder cannot be read
    found: dict[Format, dict[str, list[Path]]] = {
        format: {name: paths for name in TABLES if (paths := table_paths(folder, name, format))}
        for format in get_args(Format)
    }
    if all(len(tables) == len(TABLES) for tables in found.values()):
        raise DataError(f"{folder} holds both .tbl and .parquet tables: give each its own folder")
    format = max(found, key=lambda each: len(found[each]))
    if not found[format]:
        raise DataError(f"{folder} has no tables: it needs lineitem.tbl or .parquet, and so on")
    if missing := [f"{name}.{format}" for name in TABLES if name not in found[format]]:
        raise DataError(f"{folder} has no {', '.join(missing)}")
    _check_parts(folder, format, found[format])
    return format, found[format]


def _check_parts(folder: Path, format: Format, tables: dict[str, list[Path]]) -> None:
    most = max(map(len, tables.values()))
    for name, paths in tables.items():
        if paths[0].parent == folder and len(paths) > 1:
            raise DataError(f"{folder} has {name} twice: as {paths[0].name} and in {name}/")
    for name, paths in tables.items():
        if paths[0].parent != folder:
            wanted = (
                f"{name}.{at + 1}.{format}" for at in range(1 if name in FIXED_SIZE else most)
            )
            if gaps := sorted(set(wanted) - {path.name for path in paths}):
                raise DataError(f"{folder / name} has no {gaps[0]}")


def _open(table: str, path: Path) -> TableFile:
    size, stamp = size_and_stamp(path)
    if not size:
        raise DataError(f"{path} is empty")
    file = TableFile(table, path, size, stamp, extent=size)
    reader = scan.READERS[path.suffix]
    reader.check(file)
    return replace(file, extent=reader.extent(file))


def _check_names(dataset: Dataset, table: str) -> None:
    """DuckDB would make the same mistakes with these faults, so validation cannot catch them."""
    (whole,), path = dataset.splits(table, 1), dataset.tables[table][0].path
    keys, names = scan.read(whole, TABLES[table].names[:2]).table.to_pydict().values()
    if len(set(keys)) < len(keys):
        raise DataError(f"{path} repeats its rows, which would multiply every sum")
    if len(keys) != FIXED_SIZE[table]:
        raise DataError(f"{path} has {len(keys)} rows, where TPC-H has {FIXED_SIZE[table]}")
    if any(name != name.strip() for name in names):
        raise DataError(f"{path} pads its names with blanks, so no filter would match them")
