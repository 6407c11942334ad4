"""Opens a folder as a data set, refusing what a cheap look shows to be wrong."""

from pathlib import Path
from typing import get_args

from mrbench.data import scan
from mrbench.data.dataset import Dataset, Format, TableFile
from mrbench.errors import DataError
from mrbench.schema import FIXED_SIZE, SUPPLIERS_PER_SF, TABLES


def open_dataset(folder: Path) -> Dataset:
    folder = folder.absolute()
    try:
        format = _format(folder)
        files = {table: TableFile.at(table, folder / f"{table}.{format}") for table in TABLES}
        reader = scan.READERS[f".{format}"]
        for file in files.values():
            if not file.size:
                raise DataError(f"{file.path} is empty")
            reader.check(file)
            if file.table in FIXED_SIZE:
                _check_names(file)
        sf = reader.count_rows(files["supplier"]) / SUPPLIERS_PER_SF
    except OSError as error:
        raise DataError(f"cannot read {error.filename}: {error.strerror}") from error
    return Dataset(folder, format, sf, files)


def _format(folder: Path) -> Format:
    names = {path.name for path in folder.iterdir()}
    missing: dict[Format, list[str]] = {
        format: [f"{table}.{format}" for table in TABLES if f"{table}.{format}" not in names]
        for format in get_args(Format)
    }
    if not any(missing.values()):
        raise DataError(f"{folder} holds both .tbl and .parquet tables: give each its own folder")
    format = min(missing, key=lambda each: len(missing[each]))
    if len(missing[format]) == len(TABLES):
        raise DataError(f"{folder} has no tables: it needs lineitem.tbl or .parquet, and so on")
    if missing[format]:
        raise DataError(f"{folder} has no {', '.join(missing[format])}")
    return format


def _check_names(file: TableFile) -> None:
    """DuckDB would make the same mistakes with these faults, so validation cannot catch them."""
    (whole,) = scan.splits(file, 1)
    keys, names = scan.read(whole, TABLES[file.table].names[:2]).table.to_pydict().values()
    if len(set(keys)) < len(keys):
        raise DataError(f"{file.path} repeats its rows, which would multiply every sum")
    if any(name != name.strip() for name in names):
        raise DataError(f"{file.path} pads its names with blanks, so no filter would match them")
