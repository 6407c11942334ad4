"""The layout of a results folder. docs/results.md explains each column."""

import json
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa

from mrbench.errors import UsageError

FORMAT_VERSION = 1
MANIFEST = "run.json"

Status = Literal["ok", "wrong", "failed", "disturbed", "unchecked"]
TIMED = ("ok", "unchecked")  # the statuses whose times count

Phase = Literal["map", "send", "barrier", "receive", "reduce"]

_INT, _FLOAT, _TEXT = pa.int64(), pa.float64(), pa.string()

POINT = {"sf": _FLOAT, "nodes": _INT, "maps": _INT, "reduces": _INT}
_EXECUTION = {"execution": _INT, "query": _INT, **POINT, "repeat": _INT, "status": _TEXT}
_STAGE = {"step": _INT, "job": _TEXT, "kind": _TEXT, "input": _TEXT}
_VOLUME = dict.fromkeys(["rows_in", "rows_out", "bytes_in", "bytes_out"], _INT)

TASK = pa.schema(
    _STAGE
    | {"phase": _TEXT, "index": _INT, "host": _TEXT, "worker": _TEXT}
    | {"start": _FLOAT, "seconds": _FLOAT, "read_s": _FLOAT}
    | _VOLUME
)
SCHEMAS = {
    "queries": pa.schema(
        _EXECUTION
        | dict.fromkeys(["seconds", "system_s", "data_s", "processing_s", "elapsed_s"], _FLOAT)
        | dict.fromkeys(["rows", "hosts", "slots", "map_tasks", "workload", "environment"], _INT)
        | dict.fromkeys(["format", "fingerprint", "parameters", "reason"], _TEXT)
        | {"started": pa.timestamp("us", "UTC")}
    ),
    "stages": pa.schema(
        _EXECUTION
        | _STAGE
        | {"tasks": _INT, "start": _FLOAT, "seconds": _FLOAT, "busy_s": _FLOAT}
        | _VOLUME
    ),
    "tasks": pa.schema([*_EXECUTION.items(), *TASK]),
}


def record_path(folder: Path, part: str, number: int, suffix: str = ".parquet") -> Path:
    return folder / part / f"{number:06}{suffix}"


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        version = manifest["format_version"]
    except (OSError, ValueError, KeyError, TypeError):
        raise UsageError(
            f"{folder} is not a results folder: it has no readable {MANIFEST}"
        ) from None
    if version != FORMAT_VERSION:
        raise UsageError(
            f"{folder} has results format {version} and this mrbench reads {FORMAT_VERSION}: "
            "upgrade mrbench"
        )
    return manifest
