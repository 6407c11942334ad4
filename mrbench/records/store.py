"""Writes a results folder, an execution at a time."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from mrbench.errors import UsageError
from mrbench.files import atomically, writing_to
from mrbench.records.format import (
    FORMAT_VERSION,
    MANIFEST,
    SCHEMAS,
    SPLIT,
    TIMED,
    Status,
    read_manifest,
    record_numbers,
    record_path,
    verb_of,
)


@dataclass(frozen=True)
class Execution:
    row: dict[str, Any]
    stages: pd.DataFrame
    tasks: pd.DataFrame
    answer: pa.Table | None
    environment: dict[str, Any]

    def judged(self, status: Status, reason: str | None) -> "Execution":
        """Only `elapsed_s` keeps a time that does not count, so no summary can take it in."""
        void = {} if status in TIMED else dict.fromkeys(["seconds", *SPLIT])
        return replace(self, row=self.row | void | {"status": status, "reason": reason})


class Store:
    def __init__(self, folder: Path, manifest: dict[str, Any]) -> None:
        self.folder, self._manifest = folder, manifest
        self.added = 0
        self._environments: dict[str, int] = {}
        self._last_numbers: dict[str, int] = {}  # by part

    def add(self, execution: Execution) -> None:
        """The row in `queries` goes last: until it is there, the execution does not exist."""
        number = self._next("queries", ".parquet")
        row = execution.row | {
            "execution": number,
            "environment": self._number(execution.environment),
        }
        answer = record_path(self.folder, "answers", number)
        if execution.answer is None:
            answer.unlink(missing_ok=True)  # a killed run may have left one under this number
        else:
            _write_table(execution.answer, answer)
        parts = {
            "tasks": execution.tasks,
            "stages": execution.stages,
            "queries": pd.DataFrame([row]),
        }
        for part, frame in parts.items():
            schema = SCHEMAS[part]
            frame = frame.assign(
                **{name: row.get(name) for name in schema.names if name not in frame}
            )
            table = pa.Table.from_pandas(frame, schema).replace_schema_metadata()
            _write_table(table, record_path(self.folder, part, number))
        self._count_added()

    def add_baseline(self, row: dict[str, Any]) -> None:
        path = record_path(self.folder, "baselines", self._next("baselines", ".parquet"))
        _write_table(pa.Table.from_pylist([row], SCHEMAS["baselines"]), path)
        self._count_added()

    def add_held(self, execution: int, seconds: float) -> None:
        """Adds node-seconds to the `held_s` of an execution that is stored already."""
        path = record_path(self.folder, "queries", execution)
        (row,) = pq.ParquetFile(path).read().to_pylist()
        row["held_s"] += seconds
        _write_table(pa.Table.from_pylist([row], SCHEMAS["queries"]), path)

    def _count_added(self) -> None:
        self.added += 1
        if self.added == 1:  # a resumed run's command and label count once it has stored something
            _write_json(self._manifest, self.folder / MANIFEST)

    def _number(self, environment: dict[str, Any]) -> int:
        """Stores the environment, unless this run has already."""
        if (text := json.dumps(environment)) not in self._environments:
            number = self._next("environments", ".json")
            _write_json(environment, record_path(self.folder, "environments", number, ".json"))
            self._environments[text] = number
        return self._environments[text]

    def _next(self, part: str, suffix: str) -> int:
        if part not in self._last_numbers:
            self._last_numbers[part] = max(record_numbers(self.folder, part, suffix), default=0)
        self._last_numbers[part] += 1
        return self._last_numbers[part]


def has_begun(folder: Path) -> bool:
    """Says whether the folder holds an execution."""
    return bool(record_numbers(folder, "queries"))


def require_usable(folder: Path, settings: dict[str, Any]) -> None:
    """The folder must be new, empty, or hold a run that has the same settings or never began."""
    with writing_to(folder):
        if not folder.exists() or all(path.name.startswith(".") for path in folder.iterdir()):
            return
        if not (folder / MANIFEST).exists():
            raise UsageError(f"{folder} holds other files: choose a new or empty folder for --out")
    manifest = read_manifest(folder)
    if not has_begun(folder):
        return
    if manifest["format_version"] != FORMAT_VERSION:
        raise UsageError(
            f"{folder} was stored by an earlier mrbench, whose times must not be mixed with this "
            "one's: resume it with that version, or choose another --out"
        )
    stored = manifest["settings"]
    if verb_of(stored) != verb_of(settings):
        raise UsageError(
            f"{folder} holds the results of `mrbench {verb_of(stored)}`: "
            f"choose another --out for `mrbench {verb_of(settings)}`"
        )
    if stored.get("plans") != settings.get("plans"):
        raise UsageError(
            f"{folder} holds a run with another plans setting: it ran other plans, or a plan's "
            "code, SQL, imports or values have changed since. Choose another --out"
        )
    for name in settings | stored:
        if stored.get(name) != settings.get(name):
            raise UsageError(
                f"{folder} holds a run with another {name} setting, {stored.get(name)}: "
                "repeat its command to resume it, or choose another --out"
            )


def folder_name() -> str:
    return datetime.now().strftime("%Y-%m-%d_%H%M%S")


def new_folder(parent: Path) -> Path:
    name = folder_name()
    with writing_to(parent):
        parent.mkdir(parents=True, exist_ok=True)
        for attempt in itertools.count(1):
            folder = parent / (name if attempt == 1 else f"{name}_{attempt}")
            with suppress(FileExistsError):
                folder.mkdir()
                break
    return folder


@contextmanager
def open_store(
    folder: Path, settings: dict[str, Any], command: str | None = None, label: str | None = None
) -> Iterator[Store]:
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(folder / ".lock").acquire(blocking=False)
        except Timeout:
            raise UsageError(f"another mrbench is writing to {folder}") from None
    with lock:
        require_usable(folder, settings)
        manifest = {
            "format_version": FORMAT_VERSION,
            "settings": settings,
            "command": command,
            "label": label,
        }
        if has_begun(folder):
            manifest["label"] = label or read_manifest(folder)["label"]
        else:
            _write_json(manifest, folder / MANIFEST)
        yield Store(folder, manifest)


def _write_json(content: dict[str, Any], path: Path) -> None:
    with atomically(path) as draft:
        draft.write_text(json.dumps(content, indent=2) + "\n")


def _write_table(table: pa.Table, path: Path) -> None:
    with atomically(path) as draft:
        pq.write_table(table, draft, compression="zstd", write_statistics=False)
