"""From an execution's task entries to its stages, and to where its time went."""

from typing import Any

import pandas as pd
import pyarrow as pa

from mrbench.records.format import TASK

_VOLUME = ["rows_in", "rows_out", "bytes_in", "bytes_out"]
_SHUFFLE_PHASES = ["send", "barrier", "receive"]


def tasks(entries: list[dict[str, Any]], hosts: dict[str, str]) -> pd.DataFrame:
    """The workers' journal entries in order of start, each with its host and kind of stage."""
    rows: pd.DataFrame = pa.Table.from_pylist(entries, TASK).to_pandas()
    rows["host"] = rows["worker"].map(hosts).astype("str")
    rows["kind"] = rows["phase"].mask(rows["phase"].isin(_SHUFFLE_PHASES), "shuffle")
    return rows.sort_values("start", ignore_index=True)


def stages(tasks: pd.DataFrame) -> pd.DataFrame:
    """A row for each map, shuffle and reduce of each job."""
    tasks = tasks.assign(
        end=tasks["start"] + tasks["seconds"],
        input=tasks["input"].where(tasks["kind"] == "map", ""),
    )
    rows = tasks.groupby(["step", "job", "kind", "input"], as_index=False, sort=False).agg(
        tasks=("index", "size"),
        start=("start", "min"),
        end=("end", "max"),
        busy_s=("seconds", "sum"),
        **{name: (name, "sum") for name in _VOLUME},
    )
    rows["seconds"] = rows["end"] - rows["start"]
    return rows.sort_values(["step", "job", "start"], ignore_index=True)


def split(tasks: pd.DataFrame, seconds: float, slots: int) -> dict[str, float]:
    """The wall time as the average slot spent it. The three parts add up to `seconds`."""
    shuffling = tasks["kind"] == "shuffle"
    reading = tasks["read_s"].sum()
    processing = (tasks["seconds"][~shuffling].sum() - reading) / slots
    data = (tasks["seconds"][shuffling].sum() + reading + _idle_at_barriers(tasks, slots)) / slots
    return {"system_s": seconds - data - processing, "data_s": data, "processing_s": processing}


def _idle_at_barriers(tasks: pd.DataFrame, slots: int) -> float:
    """Slot-seconds with nothing to do while a barrier waits for shuffle data to arrive."""
    barrier = (tasks["phase"] == "barrier").astype(int)
    starts = pd.DataFrame({"at": tasks["start"], "busy": 1, "barriers": barrier})
    ends = pd.DataFrame({"at": tasks["start"] + tasks["seconds"], "busy": -1, "barriers": -barrier})
    events = pd.concat([starts, ends], ignore_index=True).sort_values("at")
    lasting = events["at"].shift(-1) - events["at"]
    idle = (slots - events["busy"].cumsum()).clip(lower=0)
    return float((lasting * idle)[events["barriers"].cumsum() > 0].sum())
