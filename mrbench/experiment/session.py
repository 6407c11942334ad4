"""One cluster's part of a run: it times trials, stores them, and knows which are stored."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from mrbench import signals
from mrbench.analysis import words
from mrbench.cluster import jobs
from mrbench.engines.dask.cluster.base import DaskCluster
from mrbench.engines.dask.engine import DaskEngine
from mrbench.errors import MrbenchError, UsageError
from mrbench.experiment import provenance
from mrbench.experiment.bench import Bench
from mrbench.experiment.datasets import Datasets
from mrbench.experiment.grid import Point, Trial
from mrbench.experiment.settings import RESULTS, Settings
from mrbench.peers.engines import require_installed
from mrbench.progress import Progress
from mrbench.records import setup
from mrbench.records.results import Results
from mrbench.records.store import (
    Execution,
    Store,
    has_begun,
    new_folder,
    open_store,
    require_usable,
)

ATTEMPTS = 3  # at one execution, while workers come and go


def require_usable_settings(settings: Settings, progress: Progress) -> None:
    """Refuses what it can before anything is started."""
    written = {"out": settings.out or RESULTS, "cache": settings.cache, "scratch": settings.scratch}
    for option, folder in written.items():
        if _is_inside(folder, settings.data):
            raise UsageError(
                f"{folder} is inside --data, which is never written to: set --{option}"
            )
    if _is_inside(settings.cache, settings.out):
        raise UsageError("--cache is inside --out, which holds one run's results alone")
    if settings.out:
        require_usable(settings.out, settings.identity())
        _require_same_software(settings.out)
    require_installed(settings.baseline, on_a_node=False)
    if settings.server:
        settings.server.version()
    for label in settings.idle_params():
        progress.note(f"{label} has no effect, since that query is not among --queries")


def _require_same_software(folder: Path) -> None:
    if has_begun(folder):
        earlier = next(iter(Results(folder).environments.values()))
        change = setup.obstacle(setup.software(earlier), setup.software(provenance.software()))
        _refuse_to_resume(folder, change)


def _refuse_to_resume(folder: Path, change: setup.Difference | None) -> None:
    if change:
        raise UsageError(
            f"{folder} began with {change.what} {change.first}, and now has {change.second}, "
            "which can change its times: put that back, or use another --out"
        )


def _is_inside(folder: Path | None, other: Path | None) -> bool:
    return bool(folder and other and folder.resolve().is_relative_to(other.resolve()))


@contextmanager
def resumable_store(settings: Settings, progress: Progress) -> Iterator[Store]:
    """Says how to resume, at the start and if the run is cut short."""
    folder, command = (settings.out or new_folder(RESULTS)).absolute(), settings.command()
    resume = "To resume: " + (
        shlex.join([*command, f"--out={folder}"])
        if command
        else f"repeat the call with out={str(folder)!r}"
    )
    line = shlex.join(command) if command else None
    with open_store(folder, settings.identity(), line, settings.label) as store:
        progress.note(f"Results go to {folder}\n{resume}")
        try:
            if orphans := jobs.cancel_orphans(folder, progress):
                progress.note(f"Cancelled {', '.join(orphans)}, which an earlier attempt left")
            yield store
        except (KeyboardInterrupt, signals.Terminated, MrbenchError) as ending:
            if not isinstance(ending, MrbenchError) or (ending.exit_status == 1 and store.added):
                ending.add_note(f"Results so far are kept in {folder}")
                ending.add_note(resume)
            raise


class Stored:
    """What a folder holds already."""

    def __init__(self, folder: Path) -> None:
        self.results = Results(folder)
        rows = self.results.queries
        finished = rows[rows["status"] != "disturbed"][[field.name for field in fields(Trial)]]
        self.done = {Trial(*row) for row in finished.itertuples(index=False)}
        #: Default task counts by size and nodes. They stay as they were when the run began.
        self.defaults: dict[tuple[float, int], tuple[int, int]] = {
            (sf, nodes): (maps, reduces)
            for sf, nodes, maps, reduces in rows[
                ["sf", "nodes", "default_maps", "default_reduces"]
            ].itertuples(index=False)
        }

    def trial(self, point: Point, query: int, repeat: int) -> Trial:
        maps, reduces = self.defaults.get((point.sf, point.nodes), (0, 0))
        counts = point.maps or maps, point.reduces or reduces
        return Trial(query, point.sf, point.nodes, *counts, repeat)


class Session:
    def __init__(
        self,
        settings: Settings,
        cluster: DaskCluster,
        store: Store,
        stored: Stored,
        progress: Progress,
    ) -> None:
        self.cluster, self.stored = cluster, stored
        self._settings, self._store, self._progress = settings, store, progress
        self.engine = DaskEngine(cluster, progress)
        self.benches: dict[float, Bench] = {}
        self._held, self._added_before = 0.0, store.added

    def load(self, datasets: Datasets, sizes: Iterable[float]) -> None:
        for sf in dict.fromkeys(sizes):
            dataset = datasets.get(sf, self.engine)
            bench = Bench(self._settings, self.cluster, self.engine, dataset, self._progress)
            self._require_like_before(bench)
            room = bench.room()
            self.stored.defaults.setdefault((sf, self.cluster.nodes), (room.maps, room.reduces))
            self.benches[sf] = bench

    def prepare(self) -> None:
        """The one-off work, so that it is not taken for the run's pace."""
        if self._settings.baseline:
            self.engine.on_each_host(require_installed, self._settings.baseline)
        for bench in self.benches.values():
            bench.prepare()

    def measure(self, trial: Trial) -> dict[str, Any]:
        """Gives the row that was stored last."""
        for _ in range(ATTEMPTS):
            execution = self.benches[trial.sf].measure(trial)
            self.add(execution)
            if execution.row["status"] != "disturbed":
                self.stored.done.add(trial)
                break
        return execution.row

    def add(self, execution: Execution, quietly: bool = False) -> None:
        row, held = execution.row, self._held_since_booked()
        maps, reduces = self.stored.defaults[row["sf"], row["nodes"]]
        more = {"default_maps": maps, "default_reduces": reduces, "held_s": held}
        self._store.add(replace(execution, row=row | more))
        if row["reason"] and not quietly:
            where = f"stream {row['stream']}" if "stream" in row else f"repeat {row['repeat']}"
            name = words.label(row["query"])
            self._progress.note(f"{name}, {where}: {row['status']}. {row['reason']}")

    def results(self) -> Results:
        return Results(self._store.folder, self._store.added)

    def book_held(self) -> None:
        """Adds what the cluster has held since its last execution, as for peers and its release."""
        if self._store.added > self._added_before:
            rows = Results(self._store.folder).executions
            last = rows["execution"][rows["nodes"] == self.cluster.nodes].max()
            self._store.add_held(int(last), self._held_since_booked())

    def _held_since_booked(self) -> float:
        before, self._held = self._held, max(self._held, self.cluster.held())
        return self._held - before

    def _require_like_before(self, bench: Bench) -> None:
        results = self.stored.results
        rows = results.queries
        # The user's folder may have changed its scale factor along with its contents.
        same_data = rows if self._settings.data else rows[rows["sf"] == bench.dataset.sf]
        if (same_data["fingerprint"] != bench.fingerprint).any():
            raise UsageError(
                f"the data has changed since {results.folder} began: use another --out"
            )
        change = setup.obstacle_to_joining(results, bench.environment(), self.cluster.nodes)
        _refuse_to_resume(results.folder, change)
