"""Gives each execution its status, whoever ran it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from mrbench.checks.compare import difference
from mrbench.checks.reference import Reference, ReferenceQuery
from mrbench.plan import Job
from mrbench.profiler.tables import TaskRecords
from mrbench.records.format import Status
from mrbench.records.store import Execution
from mrbench.storage.dataset import Dataset

Verdict = tuple[Status, str | None]  # with the reason for it


@dataclass(frozen=True)
class Work:
    """What an execution of ours did to get its answer."""

    plan: Job
    row: dict[str, Any]
    records: TaskRecords
    has_checksums: bool
    #: The data that its scans should have read, as DuckDB is given it. None for a modification.
    scanned: Dataset | None


@dataclass(frozen=True)
class Observation:
    """One execution, before it is judged."""

    #: For messages, such as "Q9, repeat 2".
    name: str
    #: What is to be stored: an execution of ours, or a peer's row.
    record: Execution | dict[str, Any]
    answer: pa.Table | None
    error: str | None
    reference: ReferenceQuery | None
    #: Says how an answer, or the files that it sums up, differ from the reference.
    compare: Callable[[pa.Table, Reference], str | None] = difference
    #: For a modification or the sort, whose own check needs no reference.
    checked_itself: bool = False
    #: Says which rows it lost, doubled or changed on the way.
    wrong_rows: str | None = None
    work: Work | None = None  # None for a peer

    def judge(self, reference: Reference | None, disturbance: str | None) -> Verdict:
        """Return the status and its reason. No disturbance excuses a wrong answer."""
        if reference and self.answer is not None:
            mismatch = self.compare(self.answer, reference)
            if mismatch:
                return "wrong", "\n".join(filter(None, [mismatch, self.wrong_rows]))
        if disturbance:
            return "disturbed", disturbance
        if self.error or self.answer is None:
            return "failed", self.error
        if self.wrong_rows:
            return "wrong", self.wrong_rows
        if reference or self.checked_itself:
            return "ok", None
        return "unchecked", None


@dataclass(frozen=True)
class Attempt:
    """One try at a measurement, not yet checked."""

    observations: list[Observation]
    #: What keeps its times from counting, if anything.
    disturbance: str | None = None
