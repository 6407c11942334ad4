"""Runs the grid of a run's settings, and stores each execution as it ends."""

import math
import time
from dataclasses import dataclass, fields
from pathlib import Path

import pandas as pd

from mrbench import signals
from mrbench.cluster.schedulers.base import clock
from mrbench.engine.workers import Workers
from mrbench.errors import UsageError
from mrbench.experiment import provenance
from mrbench.experiment.bench import Bench, Trial
from mrbench.experiment.datasets import Datasets
from mrbench.experiment.placement import place
from mrbench.experiment.settings import RESULTS, Settings
from mrbench.progress import Progress, Update
from mrbench.records.results import Results
from mrbench.records.store import Store, new_folder, open_store, require_usable

_ATTEMPTS = 3  # at one execution, while workers come and go


def run(*, progress: bool = True, **options: object) -> Results:
    """Time and check queries, store the results and return them.

    Takes the options of `mrbench run`: sf, format, data, queries, seed, site, scheduler, nodes,
    maps, reduces, repeat, validate, memory, scratch, cache and out; `params={"q9.color": "red"}`;
    and `client=` for a Dask cluster of your own. A list in sf, nodes, maps or reduces runs every
    combination.

    Bad options, data or sites raise MrbenchError. A wrong answer or a failed query does not: it
    is a row of `results.queries` with that status and no time.
    """
    settings, reporter = Settings.of(**options), Progress(quiet=not progress)
    placement, datasets = place(settings, reporter), checked(settings, reporter)
    with signals.unwinding():
        if not placement.remote:
            datasets.get()
        with open_store(settings.out or new_folder(RESULTS), settings.identity()) as store:
            reporter.note(f"Results go to {store.folder}")
            # If all are done, one is started even so, to see that the data is still the same.
            counts = _unfinished(placement.nodes, settings, store) or [min(placement.nodes)]
            for turn, nodes in enumerate(counts, start=1):
                with placement.start(nodes, store.folder) as cluster:
                    workers = Workers(cluster.client, cluster.workers, cluster.restore, reporter)
                    data = datasets.get(workers.map)
                    later = len(data) * (len(counts) - turn) * placement.one_walltime
                    for left, dataset in zip(reversed(range(len(data))), data, strict=True):
                        bench = Bench(settings, cluster, workers, dataset, reporter)
                        _Pass(bench, store, reporter, later + left).run()
    return Results(store.folder)


def _finished(results: Results) -> pd.DataFrame:
    """The executions that a resumed run does not do again."""
    return results.queries[results.queries["status"] != "disturbed"]


def _unfinished(counts: list[int], settings: Settings, store: Store) -> list[int]:
    done = _finished(Results(store.folder))["nodes"]
    lists = (settings.sf, settings.maps, settings.reduces, settings.queries)
    each = settings.repeat * math.prod(len(values or [None]) for values in lists)
    return [nodes for nodes in counts if (done == nodes).sum() < each]


def checked(settings: Settings, progress: Progress) -> Datasets:
    """The run's data, once all that can be refused without starting anything has been."""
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
    for label in settings.idle_params():
        progress.note(f"{label} has no effect, since that query is not among --queries")
    return Datasets(settings, progress)


def _is_inside(folder: Path | None, other: Path | None) -> bool:
    return bool(folder and other and folder.resolve().is_relative_to(other.resolve()))


@dataclass
class _Pass:
    """All the executions of one data set on one cluster."""

    bench: Bench
    store: Store
    progress: Progress
    later: int  # passes that must fit in the same walltime
    warned: bool = False

    def run(self) -> None:
        trials = self._still_to_do()
        if not trials:
            return
        self.bench.prepare()
        began = time.monotonic()
        with self.progress.bar("Timing queries", len(trials)) as update:
            for done, trial in enumerate(trials, start=1):
                self._measure(trial, update, done)
                remaining = len(trials) - done + self.later * len(trials)
                self._mind_the_walltime(remaining * (time.monotonic() - began) / done)

    def _measure(self, trial: Trial, update: Update, done: int) -> None:
        label = f"Q{trial.query}, repeat {trial.repeat}"
        for _ in range(_ATTEMPTS):
            execution = self.bench.measure(trial)
            self.store.add(execution)
            row = execution.row
            if row["reason"]:
                self.progress.note(f"{label}: {row['status']}. {row['reason']}")
            if row["status"] != "disturbed":
                break
        update(done, f"{label}: {row['elapsed_s']:.2f} s, {row['status']}")

    def _mind_the_walltime(self, needed: float) -> None:
        deadline = self.bench.cluster.deadline
        if deadline and not self.warned and needed > (left := max(0, deadline - time.time())):
            self.warned = True
            self.progress.note(
                f"Warning: at this pace the rest takes {clock(needed)}, and the walltime ends in "
                f"{clock(left)}. Raise walltime; with --out {self.store.folder} a run resumes"
            )

    def _still_to_do(self) -> list[Trial]:
        bench, results = self.bench, Results(self.store.folder)
        stored = results.queries
        # The user's folder may have changed its scale factor along with its contents.
        same_data = stored if bench.settings.data else stored[stored["sf"] == bench.dataset.sf]
        if (same_data["fingerprint"] != bench.fingerprint).any():
            raise UsageError(
                f"the data has changed since {results.folder} began: use another --out"
            )
        # These would enter the same medians as what is to come.
        for number in set(same_data["environment"][same_data["nodes"] == bench.cluster.nodes]):
            if change := provenance.difference(results.environments[number], bench.environment()):
                raise UsageError(f"{results.folder} began with {change}: use another --out")
        columns = [field.name for field in fields(Trial)]
        done = {Trial(*row) for row in _finished(results)[columns].itertuples(index=False)}
        trials = bench.trials()
        remaining = [trial for trial in trials if trial not in done]
        if len(remaining) < len(trials):
            self.progress.note(f"Resuming: {len(remaining)} of {len(trials)} executions remain")
        return remaining
