"""Runs the grid of a run's settings, and stores each execution as it ends."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass

import pandas as pd

from mrbench import signals
from mrbench.cluster.schedulers.base import clock
from mrbench.errors import MrbenchError
from mrbench.experiment import baselines, grid
from mrbench.experiment.datasets import Datasets
from mrbench.experiment.grid import Point
from mrbench.experiment.pace import Pace
from mrbench.experiment.placement import Placement, place
from mrbench.experiment.session import Session, Stored, require_usable_settings, resumable_store
from mrbench.experiment.settings import Settings
from mrbench.experiment.task_limits import require_feasible_counts
from mrbench.progress import Progress
from mrbench.records.results import Results
from mrbench.records.store import Store


def run(*, progress: bool = True, **options: object) -> Results:
    """Time and check queries, store the results and return them.

    Takes the options of `mrbench run`: sf, format, data, queries, seed, site, scheduler, nodes,
    maps, reduces, joins, baseline, weak, preset, cold, timeout, repeat, validate, memory, scratch,
    cache, label and out; `params={"q9.color": "red"}`; `plans=` for jobs of your own; `cluster=`
    for one from `open_cluster`; and `client=` for a Dask cluster of your own. A list in sf, nodes,
    maps or reduces runs every combination.

    Bad options, data or sites raise MrbenchError. A wrong answer or a failed query does not: it
    is a row of `results.queries` with that status and no time.
    """
    sweep = Sweep.of(Settings.of(**options), Progress(quiet=not progress))
    with signals.unwinding():
        sweep.make_local_data()
        with resumable_store(sweep.settings, sweep.progress) as store:
            sweep.run(store)
    return Results(store.folder, store.added)


def dry_run(**options: object) -> pd.DataFrame:
    """A row for each point that `run` would time with these options. Nothing is started."""
    return Sweep.of(Settings.of(**options), Progress()).table()


@dataclass
class Sweep:
    settings: Settings
    placement: Placement
    datasets: Datasets
    points: list[Point]
    progress: Progress
    _warned: bool = False

    @classmethod
    def of(
        cls, settings: Settings, progress: Progress, placement: Placement | None = None
    ) -> "Sweep":
        """Refuses all that can be refused without starting anything."""
        driver_is_here = placement is None  # `submit` brings its own, and its job is the driver
        placement = placement or place(settings, progress)
        require_usable_settings(settings, progress)
        datasets = Datasets(settings, progress)
        points = grid.points(settings, datasets.sizes, placement.nodes)
        require_feasible_counts(settings, points, datasets.split_anywhere, driver_is_here)
        datasets.require_space(point.sf for point in points)
        return cls(settings, placement, datasets, points, progress)

    def table(self) -> pd.DataFrame:
        rows = pd.DataFrame(map(asdict, self.points)).astype({"maps": "Int64", "reduces": "Int64"})
        executions = len(self.settings.numbers) * self.settings.repeat
        return rows.assign(executions=executions, on=rows["nodes"].map(self.placement.describe))

    def make_local_data(self) -> None:
        """On all cores, before any worker takes them."""
        for point in [] if self.placement.remote else self.points:
            self.datasets.get(point.sf)

    @contextmanager
    def one_session(self) -> Iterator[Session]:
        """At the first point, with its data loaded."""
        point = self.points[0]
        with signals.unwinding():
            self.make_local_data()
            with (
                resumable_store(self.settings, self.progress) as store,
                self._session(point.nodes, store, Stored(store.folder)) as session,
            ):
                yield session

    @contextmanager
    def _session(self, nodes: int, store: Store, stored: Stored) -> Iterator[Session]:
        """Starts that many nodes and loads their data, and at the end books all that they held."""
        session = None
        try:
            with self.placement.start(nodes, store.folder) as cluster:
                session = Session(self.settings, cluster, store, stored, self.progress)
                session.load(self.datasets, (p.sf for p in self.points if p.nodes == nodes))
                yield session
        except BaseException:
            if session:
                with suppress(MrbenchError):  # a full disk must not hide what ended the run
                    session.book_held()
            raise
        session.book_held()

    def run(self, store: Store) -> None:
        stored = Stored(store.folder)
        steps = {
            nodes: [s for s in self._steps(nodes) if stored.trial(*s) not in stored.done]
            for nodes in self.placement.nodes
        }
        pace = Pace((point, query) for each in steps.values() for point, query, _ in each)
        counts = [nodes for nodes in steps if steps[nodes] or self._lacks_peers(stored, nodes)]
        if stored.done and counts:
            self.progress.note(f"Resuming: {len(stored.done)} executions done, {pace.total} to do")
        elif stored.done:
            self.progress.note("This run is finished. Checking that its data and set-up still hold")
        # If all are done, one is started even so, to see that the data is still the same.
        for nodes in counts or [min(steps)]:
            with self._session(nodes, store, stored) as session:
                if counts:
                    session.prepare()
                if steps[nodes]:
                    self._time(session, steps[nodes], pace)
                for bench in session.benches.values() if self.settings.baseline else ():
                    baselines.time_peers(bench, store)

    def _lacks_peers(self, stored: Stored, nodes: int) -> bool:
        rows = stored.results.queries[stored.results.queries["nodes"] == nodes]
        places = set(zip(rows["sf"], rows["slots"] // rows["hosts"], strict=True))
        return any(baselines.missing(self.settings, stored.results, *each) for each in places)

    def _steps(self, nodes: int) -> list[tuple[Point, int, int]]:
        points = [point for point in self.points if point.nodes == nodes]
        return list(grid.interleaved(points, self.settings.numbers, self.settings.repeat))

    def _time(self, session: Session, steps: list[tuple[Point, int, int]], pace: Pace) -> None:
        with self.progress.bar("Timing queries", pace.total) as update:
            update(pace.done, "")
            for point, query, repeat in steps:
                trial, began = session.stored.trial(point, query, repeat), time.monotonic()
                if trial in session.stored.done:  # a count that was asked for is also the default
                    pace.advance((point, query))
                    continue
                row = session.measure(trial)
                pace.advance((point, query), time.monotonic() - began)
                where = "" if len(self.points) == 1 else f" at {trial.place}"
                took = f"{row['elapsed_s']:.2f} s, {row['status']}"
                left = f"about {clock(pace.remaining())} left"
                update(pace.done, f"Q{query}{where}, repeat {repeat}: {took}; {left}")
                self._mind_the_walltime(session, pace)

    def _mind_the_walltime(self, session: Session, pace: Pace) -> None:
        cluster = session.cluster
        if cluster.deadline and not self._warned:
            needed = pace.remaining(None if self.placement.one_walltime else cluster.nodes)
            if needed > (left := max(0, cluster.deadline - time.time())):
                self._warned = True
                self.progress.note(
                    f"Warning: at this pace the rest takes {clock(needed)}, and the walltime ends "
                    f"in {clock(left)}. Raise walltime, or resume afterwards"
                )
