"""Tasks over time: sampled, or in Chrome's trace event format, which Perfetto opens."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mrbench.analysis.words import label, point_name
from mrbench.queries.base import Catalog
from mrbench.records.format import IN_TASKS, VOLUME

_DETAILS = ["step", "index", "retried", "cpu_s", "critical_s", "peak_memory", *VOLUME, *IN_TASKS]
Event = dict[str, Any]


def events(executions: pd.DataFrame, tasks: pd.DataFrame, catalog: Catalog) -> Iterator[Event]:
    """Lay the executions end to end, under a track for the driver.

    In the trace a host is a process, and a worker a thread.
    """
    yield _metadata("process", "driver", pid=1)
    yield _metadata("thread", "queries", pid=1, tid=1)
    offsets = {}
    clock = 0.0
    for _, row in executions.iterrows():
        offsets[row["execution"]] = clock
        details = {"point": point_name(row.to_frame().T, catalog), "execution": row["execution"]}
        track = {"pid": 1, "tid": 1}
        yield _slice(label(row["query"]), clock, clock + row["seconds"], args=details, **track)
        submitted = clock + row["plan_s"] + row["graph_s"]
        yield _slice("plan and submit", clock, submitted, **track)
        clock += row["seconds"]

    tracks = tasks.groupby(["host", "worker", "slot"])
    pids = {host: pid for pid, host in enumerate(sorted(set(tasks["host"])), start=2)}
    for host, pid in pids.items():
        yield _metadata("process", host, pid=pid)
    # Perfetto takes a thread's number to be unique, also among the processes' numbers.
    for tid, ((host, worker, slot), rows) in enumerate(tracks, start=len(pids) + 2):
        track = {"pid": pids[host], "tid": tid}
        yield _metadata("thread", f"{worker} thread {slot}" if slot else str(worker), **track)
        for task in rows.to_dict("records"):
            name = f"{task['job']}: {task['phase']} {task['input']}".strip()
            start, end = (offsets[task["execution"]] + task[side] for side in ("start", "end"))
            details = {name: task[name] for name in _DETAILS if pd.notna(task[name])}
            yield _slice(name, start, end, cat=task["kind"], args=details, **track)


def tasks_at(spans: NDArray[Any], moments: NDArray[Any]) -> NDArray[Any]:
    """Return which of one slot's tasks ran at each moment, or -1 if none did.

    `spans` has a row for each task, in order, with its start and its end.
    """
    starts, ends = spans.T
    latest = starts.searchsorted(moments, "right") - 1
    return np.where(moments < ends[latest], latest, -1)


def _metadata(what: str, name: str, **track: int) -> Event:
    return {"ph": "M", "name": f"{what}_name", "args": {"name": name}, **track}


def _slice(name: str, start: float, end: float, **more: Any) -> Event:
    first, last = round(start * 1e6), round(end * 1e6)
    return {"ph": "X", "name": name, "ts": first, "dur": last - first, **more}
