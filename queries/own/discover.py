"""Opens a user's tables cheaply: it lists their files, and reads the start of one file of each."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from mrbench.errors import DataError
from mrbench.plan.schema import TableSchema
from mrbench.queries.own import csv_files, survey
from mrbench.queries.own.definition import OwnTable
from mrbench.queries.own.inference import infer, require_no_doubts
from mrbench.queries.own.spellings import Spelling, spellings_in
from mrbench.queries.own.survey import Column, Findings, LineBreakInQuotes
from mrbench.storage import parquet, text
from mrbench.storage.base import Storage
from mrbench.storage.layout import partition_values
from mrbench.storage.source import opened
from mrbench.storage.table import Piece, TableFile

_SAMPLE = 1 << 20  # bytes of text
_WORDS = {Spelling.TEXT, Spelling.TOTAL}


@dataclass
class Needs:
    """What the plans ask of one table."""

    declared: dict[str, pa.DataType] = field(default_factory=dict)
    #: The columns that their scans select, or None if some scan reads them all.
    columns: set[str] | None = field(default_factory=set)


def identified(
    storage: Storage, table: str, paths: Sequence[Path], folder: Path
) -> list[TableFile]:
    """Return those of a table's files that are not empty, without opening any."""
    unknown = OwnTable(TableSchema(table, pa.schema([])))
    return [
        replace(file, constants=tuple(partition_values(file.path, folder).items()))
        for file in TableFile.at(unknown, paths, storage)
        if file.size
    ]


def looked_at(files: Sequence[TableFile], needs: Needs, sf: float) -> tuple[TableFile, ...]:
    """Return the files as the first one with rows suggests that they are."""
    first = next((file for file in map(survey.described, files) if file.extent), None)
    if not first:
        raise no_rows(files[0])
    _require_header(first, needs.columns)
    findings, share = _sample(first, needs)
    findings.add(survey.of_folders(first, needs.declared))
    is_json = first.dialect and first.dialect.syntax == "jsonl"
    is_partial = len(files) > 1 or share < 1
    if is_json and is_partial:  # a key may first appear further on
        for name in sorted({*needs.declared, *(needs.columns or ())}):
            findings.columns.setdefault(name, Column())
    inferred = infer(first.table, findings, needs.declared, first.dialect)
    require_no_doubts(inferred.doubts, needs.columns)
    columns = (
        _open_where_unseen(inferred.columns, findings, needs) if is_partial else inferred.columns
    )
    rows = findings.rows / share * sum(file.size for file in files) / first.size
    schema = TableSchema(first.table, columns, rows / sf, fixed_size=True, provisional=is_partial)
    definition = OwnTable(schema)
    return tuple(
        replace(file, definition=definition, dialect=first.dialect, extent=file.size)
        for file in files
    )


def _open_where_unseen(columns: pa.Schema, findings: Findings, needs: Needs) -> pa.Schema:
    """Give a column without a value so far the type of NULL, which SQL takes for nearly any."""

    def is_unseen(name: str) -> bool:
        seen = findings.columns[name]
        return name not in needs.declared and not seen.spellings and set(seen.stored) <= {pa.null()}

    return pa.schema(
        each.with_type(pa.null()) if is_unseen(each.name) else each for each in columns
    )


def no_rows(file: TableFile) -> DataError:
    return DataError(f"{file.table} has no rows: see {file.url}")


def _sample(file: TableFile, needs: Needs) -> tuple[Findings, float]:
    """Return the findings of a file's start, and the share of the file that they stand for."""
    if not file.dialect:
        footer = parquet.footer(file)
        with opened(file):  # which adds the file's name to a fault
            findings = survey.of_parquet(file, needs.declared, footer.columns.empty_table())
        return replace(findings, rows=footer.rows), 1
    try:
        return _text_sample(file, needs)
    except LineBreakInQuotes:
        return _text_sample(replace(file, dialect=replace(file.dialect, multiline=True)), needs)


def _text_sample(file: TableFile, needs: Needs) -> tuple[Findings, float]:
    with opened(file) as source:
        blocks = csv_files.blocks(source, Piece.whole(file), _SAMPLE)
        findings = survey.of_text(file, needs.declared, *next(blocks, (0, b"\n")))
        read = source.tell()
        if next(blocks, None) is None:
            return findings, 1
        # Decompression reads ahead, even to the end of a small file.
        return findings, min(read, file.size - 1) / file.size


def _require_header(file: TableFile, selected: Collection[str] | None) -> None:
    """Refuse CSV whose first line looks like a row, unless the plans name columns in it."""
    if not file.dialect or file.dialect.syntax != "csv" or set(selected or ()) & set(file.names):
        return
    for name in file.names:
        looks_like_a_value = spellings_in(pa.chunked_array([[name]])).keys().isdisjoint(_WORDS)
        if looks_like_a_value and not csv_files.is_placeholder(name):
            raise DataError(
                f"{file.url}, line {text.dialect_of(file).skipped}: {name!r} looks like a value, "
                "and not a column's name. Start the file with a header"
            )
