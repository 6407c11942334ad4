"""Runs the grid of a run's settings, and stores each execution as it ends."""

from dataclasses import fields
from pathlib import Path

from mrbench.cluster.local import local_cluster, usable_cores
from mrbench.engine.workers import Workers
from mrbench.errors import UsageError
from mrbench.experiment.bench import Bench, Trial
from mrbench.experiment.datasets import datasets, require_outside
from mrbench.experiment.settings import Settings
from mrbench.progress import Progress
from mrbench.records.results import Results
from mrbench.records.store import Store, new_folder, open_store, require_usable

_RESULTS = Path("results")


def run(*, progress: bool = True, **options: object) -> Results:
    """Time and check queries, store the results and return them.

    Takes the options of `mrbench run`: sf, format, data, queries, seed, nodes, maps, reduces,
    repeat, validate, memory, scratch, cache and out; and `params={"q9.color": "red"}`.
    A list in sf, nodes, maps or reduces runs every combination.

    Bad options or data raise MrbenchError. A wrong answer or a failed query does not: it is a
    row of `results.queries` with that status and no time.
    """
    settings, reporter = Settings.of(**options), Progress(quiet=not progress)
    if settings.data:
        written = {"out": settings.out or _RESULTS, "cache": settings.cache}
        require_outside(settings.data, **written, scratch=settings.scratch)
    if settings.out:
        require_usable(settings.out, settings.identity())
    data = datasets(settings, reporter)
    with open_store(settings.out or new_folder(_RESULTS), settings.identity()) as store:
        reporter.note(f"Results go to {store.folder}")
        for nodes in settings.nodes:
            reporter.note(f"Starting {nodes} one-core worker{'s' * (nodes > 1)} on this machine")
            if nodes > usable_cores():
                reporter.note(f"They share {usable_cores()} cores, so times will not show scaling")
            log = store.folder / "workers.log"
            with local_cluster(nodes, log, settings.memory, settings.scratch) as client:
                workers = Workers(client, nodes)
                for dataset in data:
                    _measure_all(Bench(settings, workers, dataset, reporter), store, reporter)
    return Results(store.folder)


def _measure_all(bench: Bench, store: Store, progress: Progress) -> None:
    trials = _still_to_do(bench, store, progress)
    if not trials:
        return
    bench.fetch_references()
    with progress.bar("Timing queries", len(trials)) as update:
        for done, trial in enumerate(trials, start=1):
            execution = bench.measure(trial)
            store.add(execution)
            row = execution.row
            label = f"Q{trial.query}, repeat {trial.repeat}"
            if row["reason"]:
                progress.note(f"{label}: {row['status']}. {row['reason']}")
            update(done, f"{label}: {row['elapsed_s']:.2f} s, {row['status']}")


def _still_to_do(bench: Bench, store: Store, progress: Progress) -> list[Trial]:
    stored = Results(store.folder).queries
    # The user's folder may have changed its scale factor along with its contents.
    same_data = stored if bench.settings.data else stored[stored["sf"] == bench.dataset.sf]
    if (same_data["fingerprint"] != bench.fingerprint).any():
        raise UsageError(f"the data has changed since {store.folder} began: choose another --out")
    columns = [field.name for field in fields(Trial)]
    done = {Trial(*row) for row in stored[columns].itertuples(index=False)}
    trials = bench.trials()
    remaining = [trial for trial in trials if trial not in done]
    if len(remaining) < len(trials):
        progress.note(f"Resuming: {len(remaining)} of {len(trials)} executions remain")
    return remaining
