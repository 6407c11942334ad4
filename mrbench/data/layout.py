"""Which files of a folder hold which table."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from mrbench.errors import DataError
from mrbench.schema import TABLES

# lineitem.tbl, lineitem.tbl.3.gz, lineitem.3.parquet, lineitem_3.csv, lineitem.snappy.parquet
_NAME = re.compile(
    rf"({'|'.join(TABLES)})(?:[._-](\d+))?(?:\.(?:snappy|gz|zstd|lz4))?"
    r"\.(?:tbl|csv|tsv|psv|txt|dat|parquet|parq|pq)(?:\.(\d+))?(?:\.(?:gz|zstd?|bz2|xz|zip|lz4))?",
    re.IGNORECASE,
)
# Spark's and Hadoop's markers, checksums, and what people leave beside their data.
_NOT_DATA = re.compile(
    r"[._].*|readme.*|thumbs\.db|desktop\.ini|.*(\.(crc|json|md|md5|sha\d*|log|u\d+(\.\d+)?)|\$)",
    re.IGNORECASE,
)


def table_paths(folder: Path) -> dict[str, list[Path]]:
    """The files of each of the eight tables, in order."""
    found = candidates(folder)
    if not found:
        raise DataError(f"{folder} has no tables: it needs lineitem.tbl or .parquet, and so on")
    if missing := [name for name in TABLES if not found.get(name)]:
        raise DataError(f"{folder} has no {' or '.join(missing)} table")
    for name, paths in found.items():
        _require_once(folder, name, paths)
        _require_no_gap(paths)
    return {name: found[name] for name in TABLES}


def candidates(folder: Path) -> dict[str, list[Path]]:
    """All that passes for a table: files named after one, and the files in such folders."""
    found: defaultdict[str, list[Path]] = defaultdict(list)
    for path in folder.iterdir():
        named = _NAME.fullmatch(path.name)
        table = (named[1] if named else path.name).lower()
        if table in TABLES:
            found[table] += _below(path) if path.is_dir() else [path]
    return {name: sorted(paths, key=_naturally) for name, paths in found.items()}


def _below(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [name for name in folders if name[0] not in "._"]
        yield from (Path(parent, name) for name in names if not _NOT_DATA.fullmatch(name))


def _naturally(path: Path) -> list[str | int]:
    return [int(p) if at % 2 else p for at, p in enumerate(re.split(r"([0-9]+)", str(path)))]


def _require_once(folder: Path, table: str, paths: list[Path]) -> None:
    """`orders.tbl` beside `orders.tbl.1`, say."""
    families = {}
    for path in paths:
        top = path.relative_to(folder).parts[0]
        families[re.sub(r"\d+", "N", top) if path.parent == folder else top] = top
        if path.parent.parent == folder and _NAME.fullmatch(path.name):
            families.pop(top)
            families[top + re.sub(r"\d+", "N", path.name)] = f"{top}/{path.name}"
    if len(families) > 1:
        first, second, *_ = families.values()
        raise DataError(f"{folder} has {table} twice, as {first} and {second}: move one away")


def _require_no_gap(paths: list[Path]) -> None:
    """Only among chunks that are named after the table: Spark's numbers may skip."""
    chunks: defaultdict[Path, dict[int, Path]] = defaultdict(dict)
    for path in paths:
        if (named := _NAME.fullmatch(path.name)) and (number := named[2] or named[3]):
            chunks[path.parent][int(number)] = path
    for numbered in chunks.values() if len(chunks) == 1 else ():
        # orders_1992.csv and so on are years, and start where they like.
        first = min(numbered) if 1900 < min(numbered) < 2100 else min(1, *numbered)
        for expected, number in enumerate(sorted(numbered), start=first):
            if number != expected:
                raise DataError(f"chunk {expected} is missing before {numbered[number]}")


def folder_values(path: Path, folder: Path, table: str) -> dict[str, str]:
    """What folders named like `l_returnflag=A` say of the table's columns."""
    pairs = (part.partition("=") for part in path.relative_to(folder).parts[:-1])
    named = {name.lower(): unquote(value) for name, equals, value in pairs if equals}
    values = {name: value for name, value in named.items() if name in TABLES[table].names}
    for name in (n for n, value in values.items() if value in ("", "__HIVE_DEFAULT_PARTITION__")):
        raise DataError(f"{path}: {name} is empty or NULL, which TPC-H data never is")
    return values
