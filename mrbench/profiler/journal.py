"""Each worker's record of an execution, which the driver collects after the clock stops.

Dask's task stream would lose what fused tasks did, and all but its last 100,000 records.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import pyarrow as pa
from distributed import Reschedule, Worker

from mrbench.profiler.meters import Meters
from mrbench.records.format import TRAFFIC, VOLUME, WORK, Phase, Work

ENTRIES = pa.schema(
    dict.fromkeys(["link", "index", "slot", *VOLUME, *TRAFFIC, "peak_memory"], pa.int64())
    | dict.fromkeys(["start", "work_start", "work_end", "end", "cpu_s"], pa.float64())
    | {f"{work}_s": pa.float64() for work in WORK}
    | {"hot_key": pa.string(), "hot_share": pa.float64()}
)
#: What a worker does beside its tasks: `wait` is data on its way, `spill` the scratch disk.
SPANS = pa.schema({"kind": pa.string(), "start": pa.float64(), "end": pa.float64()})
Background = Literal["wait", "spill"]

_BLANK = {field.name: 0 for field in ENTRIES if not field.name.startswith("hot_")}
_ON_DISK = ("read", "spill")  # where a task that uses no CPU is waiting for the file system


@dataclass(frozen=True)
class Place:
    """Where in which execution a task belongs."""

    execution: str
    link: int
    phase: Phase


class Pages(NamedTuple):
    entries: pa.Table
    spans: pa.Table


class Journal:
    def __init__(self, meters: Meters, zero: float, slots: dict[int, int]) -> None:
        """Executions that may overlap share their meters, and the numbers of their threads."""
        self.meters, self._zero, self._slots = meters, zero, slots
        self.entries: list[dict[str, Any]] = []
        self._spans: dict[Background, list[tuple[float, float]]] = {"wait": [], "spill": []}
        self._running: dict[int, dict[str, Any]] = {}  # by thread, like the next
        self._keys: dict[int, object] = {}
        self._lock = threading.RLock()

    def now(self) -> float:
        """On the time line that all workers share. Setting a host's clock does not move it."""
        return time.perf_counter() - self._zero

    def note(self, kind: Background, start: float, end: float) -> None:
        """Overlapping spans are merged, since a large shuffle has millions of messages."""
        with self._lock:
            spans = self._spans[kind]
            while spans and spans[-1][1] >= start and spans[-1][0] <= end:
                earlier = spans.pop()
                start, end = min(start, earlier[0]), max(end, earlier[1])
            if end > start:
                spans.append((start, end))

    def open(self, place: Place, index: int) -> dict[str, Any]:
        thread, key, now = threading.get_ident(), self.meters.task_key(), self.now()
        entry = _BLANK | {"link": place.link, "index": index, "start": now}
        with self._lock:
            # Only a map that begins a Dask task has tables fetched for it.
            if place.phase == "map" and self._keys.get(thread) != key:
                for began, ended in self.meters.fetches():
                    self.note("wait", now - began, now - ended)
                entry["bytes_fetched"], entry["bytes_crossed"] = self.meters.fetched()
            self._keys[thread] = key
            # Between tasks, Dask spills the last one's output and reads the next one's input.
            self.note("spill", now - self._book_spill(), now)
            entry["slot"] = self._slots.setdefault(thread, len(self._slots))
            self._running[thread] = entry
        return entry

    def close(self, keep: bool) -> None:
        with self._lock:
            entry = self._running[threading.get_ident()]
            self.entries += [entry] * keep
            self._book_spill()
            peak = self.meters.peak_memory()
            for each in self._running.values():
                each["peak_memory"] = max(each["peak_memory"], peak)
            del self._running[threading.get_ident()]
            entry["end"] = self.now()

    def pages(self) -> Pages:
        with self._lock:
            self._book_spill()
            rows = [
                {"kind": kind, "start": start, "end": end}
                for kind, spans in self._spans.items()
                for start, end in spans
            ]
            entries = pa.Table.from_pylist(self.entries, ENTRIES)
        return Pages(entries, pa.Table.from_pylist(rows, SPANS))

    def _book_spill(self) -> float:
        """Gives the seconds that Dask has spent on spill since the last reading."""
        spilled = self.meters.spilled()
        if self.entries:
            self.entries[-1]["bytes_spilled"] += spilled.bytes
        return spilled.seconds


class Recorder:
    """A running task. Outside `doing`, it is blocked on data or on the scheduler."""

    def __init__(self, journal: Journal | None, entry: dict[str, Any]) -> None:
        self._journal, self.entry = journal, entry
        self._works: list[Work] = []
        self._lap = (0.0, 0.0, 0.0)

    @contextmanager
    def doing(self, work: Work) -> Iterator[None]:
        """Time spent in a nested `doing` counts towards that alone."""
        self._end_lap()
        self._works.append(work)
        try:
            yield
        finally:
            self._end_lap()
            self._works.pop()

    def took(self, *tables: pa.Table) -> None:
        self.entry.update(rows_in=sum(map(len, tables)), bytes_in=sum(t.nbytes for t in tables))

    def gave(self, table: pa.Table) -> None:
        self.entry.update(rows_out=len(table), bytes_out=table.nbytes)

    def _end_lap(self) -> None:
        if self._journal is None:
            return
        entry, before = self.entry, self._lap
        self._lap = (now := self._journal.now(), *self._journal.meters.cpu())
        if not entry["work_start"]:
            entry["work_start"] = now
        entry["work_end"] = now
        if self._works:
            seconds, cpu, background = (a - b for a, b in zip(self._lap, before, strict=True))
            work = self._works[-1]
            lost = 0.0 if work in _ON_DISK else _lost_to_background(seconds, cpu, background)
            entry[f"{work}_s"] += seconds - lost
            entry["send_s"] += lost
            entry["cpu_s"] += cpu


def _lost_to_background(seconds: float, cpu: float, background: float) -> float:
    """Gives the time that a task stood still because its worker was moving blocks.

    The background thread holds a task up only while that wants the core. So a task that slept or
    was blocked for most of the remaining time loses little, however busy the thread was.
    """
    wanted_the_core = cpu / max(seconds - background, cpu, 1e-9)
    return max(0.0, min(background * wanted_the_core, seconds - cpu))


_journals: dict[str, Journal] = {}
_local = threading.local()


def begin(
    executions: list[str], zero: float, errors: dict[str, float], dask_worker: Worker
) -> None:
    """`zero` is a time by the driver's clock, and `errors` how far workers' clocks are ahead."""
    passed = time.time() - errors.get(dask_worker.address, 0.0) - zero
    zero, meters = time.perf_counter() - passed, Meters(dask_worker)
    slots: dict[int, int] = {}
    _journals.update({name: Journal(meters, zero, slots) for name in executions})


def of(execution: str) -> Journal | None:
    """None on a worker that came after the execution began."""
    return _journals.get(execution)


@contextmanager
def recording(place: Place, index: int) -> Iterator[Recorder]:
    journal, keep = of(place.execution), True
    _local.task = task = Recorder(journal, journal.open(place, index) if journal else {})
    try:
        yield task
    except Reschedule:  # how Dask moves a reducer to its data: no attempt has been made yet
        keep = False
        raise
    finally:
        if journal:
            journal.close(keep)


def running() -> Recorder:
    """This thread's task, for code that Dask calls on its behalf."""
    task: Recorder = _local.task
    return task


def drain(executions: list[str]) -> dict[str, Pages]:
    """Empty on a worker that came after they began."""
    return {name: _journals.pop(name).pages() for name in executions if name in _journals}
