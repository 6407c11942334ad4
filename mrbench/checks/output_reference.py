"""The reference of a plan that writes files. DuckDB writes all its rows to a file in the cache."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

import pyarrow as pa

from mrbench.checks.ordering import OrderTerm
from mrbench.checks.ranking import FLOAT_ERROR, RANK, Ranking, ranking
from mrbench.checks.reference import Reference, ReferenceQuery
from mrbench.checks.syntax import quoted
from mrbench.checks.views import NO_FOLDER_COLUMNS, file_list
from mrbench.files import publish, writing_to
from mrbench.storage.location import Location
from mrbench.storage.sql import literal

#: Of the rows in the files, so many are the answer.
ANSWER_ROWS = 100
#: With a column's place from 0, they name it in the reference's file, and how far off it may be.
COLUMN, COLUMN_ERROR = "c{}", "e{}"

_WIDEST_IN_PARQUET = {"HUGEINT": "::decimal(38, 0)"}  # which DuckDB would write as doubles


def parquet_rows(paths: Sequence[Path | Location]) -> str:
    return f"read_parquet({file_list(paths)}, {NO_FOLDER_COLUMNS})"


@dataclass(frozen=True, kw_only=True)
class OutputQuery(ReferenceQuery):
    answer_order: tuple[str, ...]
    tolerance: float | None
    _draft_name: str = field(default_factory=lambda: f".draft-{uuid4().hex}", compare=False)

    @property
    def ranking(self) -> Ranking:
        return ranking(self.sql, self.dataset.schemas, with_bounds=self.tolerance is None)

    @property
    def order_of_answer(self) -> tuple[OrderTerm, ...]:
        terms = (term.partition(" ") for term in self.answer_order)
        columns = self.ranking.columns
        return tuple(OrderTerm(columns.index(name), how == "desc", False) for name, _, how in terms)

    def answer_of(self, rows: str, with_errors: bool = False) -> str:
        """Return SQL for the first of these rows in the answer's order, under their own names."""
        found = self.ranking
        items = [f"{COLUMN.format(at)} as {quoted(name)}" for at, name in enumerate(found.columns)]
        for at in sorted(found.doubles) if with_errors else ():
            items.append(f"{COLUMN_ERROR.format(at)} as {FLOAT_ERROR.format(at + 1)}")
        terms = ", ".join(term.sql(COLUMN.format(term.place)) for term in self.order_of_answer)
        return f"select {', '.join(items)} from {rows} order by {terms} limit {ANSWER_ROWS}"

    def cached(self, cache: Path) -> Reference | None:
        return super().cached(cache) if self._file(cache).exists() else None

    def statement(self, cache: Path) -> str:
        draft = self._draft(cache)
        with writing_to(cache):
            draft.parent.mkdir(parents=True, exist_ok=True)
        writing = f"copy ({self._all_rows}) to {literal(str(draft))} (format parquet)"
        rows = parquet_rows([draft])
        if not self.answer_order:
            return f"{writing}; select count(*) as rows, 1 as {RANK} from {rows}"
        first_rows = self.answer_of(rows, with_errors=True)
        return f"{writing}; select *, row_number() over () as {RANK} from ({first_rows})"

    def reference(self, rows: pa.Table, cache: Path) -> Reference:
        limit = ANSWER_ROWS if self.answer_order else None
        return Reference(rows, limit, self.order_of_answer, self._file(cache))

    def store(self, reference: Reference, cache: Path) -> None:
        self.dataset.require_unchanged()
        with writing_to(cache):
            publish(self._draft(cache), self._file(cache))
        super().store(reference, cache)

    def clean_up(self, cache: Path) -> None:
        self._draft(cache).unlink(missing_ok=True)

    @property
    def _all_rows(self) -> str:
        found = self.ranking
        items = [
            f"#{at + 1}{_WIDEST_IN_PARQUET.get(kind, '')} as {COLUMN.format(at)}"
            for at, kind in enumerate(found.types)
        ]
        for at in sorted(found.doubles):
            stated = f"{self.tolerance} * abs(#{at + 1})"
            error = found.widest_error(at) if self.tolerance is None else stated
            items.append(f"({error})::double as {COLUMN_ERROR.format(at)}")
        return f"select {', '.join(items)} from ({found.bounded_body}\n)"

    @property
    def _identity(self) -> list[object]:
        return [self._all_rows, self.answer_order]

    def _file(self, cache: Path) -> Path:
        return self._path(cache).absolute().with_suffix(".parquet")

    def _draft(self, cache: Path) -> Path:
        return self._file(cache).with_name(self._draft_name)
