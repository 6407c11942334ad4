"""Which files of a folder hold which table."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from mrbench.errors import DataError
from mrbench.queries.tpch.schema import TABLES
from mrbench.storage.names import column_called

# lineitem.tbl, lineitem.tbl.3.gz, lineitem.3.parquet, lineitem_3.csv, lineitem.snappy.parquet
_NAME = re.compile(
    rf"({'|'.join(TABLES)})(?:[._-](\d+)(?:-of-\d+)?)?(?:\.(?:snappy|gz|zstd|lz4))?"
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
        near = [p.name for p in folder.iterdir() if re.match(rf"(?i){missing[0]}(?![a-z])", p.name)]
        hint = f", in a layout that mrbench reads: {min(near)} is not one" if near else ""
        raise DataError(f"{folder} has no {' or '.join(missing)} table{hint}")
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
        top, *below = path.relative_to(folder).parts
        # Other files in a table's folder are all one family, whatever they are called.
        name = "/".join([top, *below]) if len(below) == 1 and _NAME.fullmatch(path.name) else top
        families[re.sub(r"\d+", "N", name)] = name
    if len(families) > 1:
        first, second, *_ = families.values()
        raise DataError(f"{folder} has {table} twice, as {first} and {second}: move one away")


def _require_no_gap(paths: list[Path]) -> None:
    """Only among chunks that are named after the table: Spark's numbers may skip."""
    named = {path: _NAME.fullmatch(path.name) for path in paths}
    chunks = {int(m[2] or m[3]): path for path, m in named.items() if m and (m[2] or m[3])}
    if not chunks or len({path.parent for path in paths}) > 1:
        return
    # orders_1992.csv and so on are years, and start where they like.
    first = min(chunks) if 1900 < min(chunks) < 2100 else min(1, *chunks)
    for expected, number in enumerate(sorted(chunks), start=first):
        if number != expected:
            raise DataError(f"chunk {expected} is missing before {chunks[number]}")


def folder_values(path: Path, folder: Path, table: str) -> dict[str, str]:
    """What folders named like `l_returnflag=A` say of the table's columns."""
    pairs = (part.partition("=") for part in path.relative_to(folder).parts[:-1])
    named = {column_called(table, name): value for name, equals, value in pairs if equals}
    values = {name: unquote(value) for name, value in named.items() if name}
    if nulls := [name for name in values if values[name] in ("", "__HIVE_DEFAULT_PARTITION__")]:
        raise DataError(f"{path}: {nulls[0]} is empty or NULL, which TPC-H data never is")
    return values
