"""Merges a finished run's files, since many small ones strain a parallel file system.

Rows cannot move from one file to another in a single step. So a table's merged file is written to
a folder of its own, which then takes the place of the table's folder: no reader sees both.
"""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from mrbench.errors import UsageError
from mrbench.files import publish, remove_drafts
from mrbench.progress import Progress
from mrbench.records.answers import archive_answers
from mrbench.records.format import DETAILS, FORMAT_VERSION, SCHEMAS
from mrbench.records.tables import (
    file_writer,
    last_number,
    record_files,
    replaced_folder,
    scan_details,
)

# Reading an execution costs a row group, and the file's footer, which lists all the groups.
_ROWS_PER_GROUP = 100_000


def merge(folder: Path) -> None:
    """Leave one file of answers, and one for each table of details. A failure leaves more."""
    try:
        for part in [*SCHEMAS, "answers"]:
            remove_drafts(folder / part)
        last = last_number(folder, "queries")
        archive_answers(folder, last)
        for part in DETAILS:
            _remove_replaced(folder, part)
            if last and len(record_files(folder / part)) > 1:
                _merge_table(folder, part, last)
                _remove_replaced(folder, part)
    except (OSError, UsageError) as error:
        Progress().note(
            f"The files in {folder} were not merged: {error}. To try again, repeat the command"
        )


def undo_broken_merge(folder: Path) -> None:
    """Put back what a merge had moved when it ended, and remove what it had begun to write."""
    for part in DETAILS:
        replaced = replaced_folder(folder, part)
        if replaced.exists() and not (folder / part).exists():
            replaced.rename(folder / part)
        shutil.rmtree(_draft_folder(folder, part), ignore_errors=True)


def _draft_folder(folder: Path, part: str) -> Path:
    return folder / f".{part}.merging"


def _merge_table(folder: Path, part: str, last: int) -> None:
    draft = _draft_folder(folder, part) / "draft"
    try:
        draft.parent.mkdir()
        with file_writer(draft, part, last) as writer:
            for rows in _row_groups(scan_details(folder, part, FORMAT_VERSION, range(1, last + 1))):
                writer.write_table(rows)
        publish(draft, draft.with_name(f"{1:06}-{last:06}.parquet"))
        (folder / part).rename(replaced_folder(folder, part))
        draft.parent.rename(folder / part)
    finally:
        undo_broken_merge(folder)


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join the tables until each is large enough for a row group."""
    waiting: list[pa.Table] = []
    count = 0
    for table in tables:
        waiting.append(table)
        count += len(table)
        if count >= _ROWS_PER_GROUP:
            yield pa.concat_tables(waiting)
            waiting = []
            count = 0
    if count:
        yield pa.concat_tables(waiting)


def _remove_replaced(folder: Path, part: str) -> None:
    """Delete the files that have been merged, and keep any that the user put among them."""
    replaced = replaced_folder(folder, part)
    if not replaced.exists():
        return
    for file in record_files(replaced):
        file.path.unlink()
    for path in list(replaced.iterdir()):
        path.rename(folder / part / path.name)
    replaced.rmdir()
