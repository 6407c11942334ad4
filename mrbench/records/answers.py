"""Stores the answers: a Parquet file each, which a finished run gathers in one ZIP archive.

They cannot share a Parquet file, since each query has its own columns.
"""

from collections.abc import Iterator
from pathlib import Path
from zipfile import ZipFile

import pyarrow as pa
import pyarrow.parquet as pq

from mrbench.files import atomically
from mrbench.records.format import record_path
from mrbench.records.tables import reading, record_files

_ARCHIVE = "answers/all.zip"


def write_answer(folder: Path, execution: int, answer: pa.Table | None) -> None:
    """Store an execution's answer, or that it has none."""
    path = record_path(folder, "answers", execution)
    if answer is None:
        path.unlink(missing_ok=True)  # a killed run may have left one under this number
        return
    with atomically(path) as draft:
        pq.write_table(answer, draft, compression="zstd", write_statistics=False)


def read_answer(folder: Path, execution: int) -> pa.Table:
    """Read an answer from its own file or, once that is gone, from the archive."""
    path = record_path(folder, "answers", execution)
    with reading(path):
        try:
            return pq.ParquetFile(path).read()
        except FileNotFoundError:
            if not (folder / _ARCHIVE).exists():
                raise
    with reading(folder / _ARCHIVE), ZipFile(folder / _ARCHIVE) as archive:
        return pq.ParquetFile(pa.BufferReader(archive.read(path.name))).read()


def archive_answers(folder: Path, last: int) -> None:
    """Move the answers up to this execution's into the archive."""
    paths = [file.path for file in record_files(folder / "answers") if file.first <= last]
    if not paths:
        return
    with atomically(folder / _ARCHIVE) as draft, ZipFile(draft, "w") as archive:
        for name, content in _archived(folder / _ARCHIVE, skipped={path.name for path in paths}):
            archive.writestr(name, content)
        for path in paths:
            archive.writestr(path.name, path.read_bytes())
    for path in paths:
        path.unlink()


def _archived(path: Path, skipped: set[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each member of the archive, if there is one."""
    if not path.exists():
        return
    with reading(path), ZipFile(path) as archive:
        for name in archive.namelist():
            if name not in skipped:
                yield name, archive.read(name)
