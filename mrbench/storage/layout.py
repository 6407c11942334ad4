"""Which files of a folder hold data, and what the folders' names say of it."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from mrbench.parsing import natural_order
from mrbench.storage.base import Entry, Storage

#: The names that Hadoop takes for no input.
HIDDEN = re.compile(r"[._].*", re.DOTALL)
# Spark's and Hadoop's markers, checksums, and what people leave beside their data.
_NOT_DATA = re.compile(
    r"[._].*|readme.*|thumbs\.db|desktop\.ini|.*(\.(crc|md|md5|sha\d*)|[$~])", re.IGNORECASE
)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def listed(storage: Storage, folder: Path) -> list[Entry]:
    """List a folder, or refuse one that cannot be read."""
    with storage.reading(folder):
        return storage.entries(folder)


def data_files(
    storage: Storage, entry: Entry, skipped: re.Pattern[str] = _NOT_DATA
) -> Iterator[Path]:
    """Yield a file itself, or the files at any depth of a folder that may hold data."""
    if not entry.is_folder:
        yield entry.path
        return
    for each in listed(storage, entry.path):
        if not (HIDDEN if each.is_folder else skipped).fullmatch(each.path.name):
            yield from data_files(storage, each, skipped)


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """Sort paths so that part 2 comes before part 10."""
    return sorted(paths, key=natural_order)


def partition_values(path: Path, folder: Path) -> dict[str, str]:
    """Return what Hive's folders, named like `year=2024`, say of a file. NULL is empty."""
    pairs = (part.partition("=") for part in path.parts[len(folder.parts) : -1])
    return {
        name: "" if value == _HIVE_NULL else unquote(value)
        for name, equals, value in pairs
        if equals
    }
