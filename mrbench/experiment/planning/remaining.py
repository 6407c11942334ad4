"""The executions that a run has left to do, which are all of them unless it is resumed."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from mrbench.experiment.grid import Input, Point
from mrbench.experiment.options.commands import StreamsOptions
from mrbench.experiment.schedules.streams import Streams
from mrbench.experiment.session import History
from mrbench.experiment.setting_up import Experiment
from mrbench.records.results import Results
from mrbench.records.store import has_begun


@dataclass(frozen=True)
class Remaining:
    """What is left of a sweep, or of a streams run."""

    experiment: Experiment
    #: What --out holds, if the run has begun.
    history: History | None
    #: The concurrent streams, and the rounds that are left. Both are 0 for a sweep.
    streams: int = 0
    rounds: int = 0

    @classmethod
    def of(cls, experiment: Experiment) -> Self:
        options = experiment.options
        history = History(Results(options.out)) if options.out and has_begun(options.out) else None
        if not isinstance(options, StreamsOptions):
            return cls(experiment, history)
        schedule = Streams(experiment, options)
        rounds = len(schedule.repeats_left(history.earlier)) if history else options.repeat
        return cls(experiment, history, schedule.streams, rounds)

    @property
    def passes(self) -> int:
        """How often a streams run goes through the queries: alone, and in each stream."""
        return self.rounds * (1 + self.streams)

    @property
    def modifications(self) -> int:
        return self.passes * len(self.experiment.queries.workload.catalog.modifications)

    @property
    def prepared_inputs(self) -> set[Input]:
        """The data sets that need no more references. Streams need them for each round."""
        if self.streams or not self.history:
            return set()
        return {input for input, _ in self.history.default_counts}

    def baselines(self, input: Input, threads: int) -> dict[str, float]:
        """Return how many passes over the queries each peer has left, on a node of that size."""
        options, queries = self.experiment.options, self.experiment.queries
        with_sql = sum(bool(queries.sql(each)) for each in queries.numbers)
        left = dict.fromkeys(options.baseline if with_sql else [], float(options.repeat))
        if self.history:
            rows = self.history.earlier.baselines.merge(pd.DataFrame([input]))
            stored = rows["peer"][rows["threads"] == threads]
            left = {peer: each - (stored == peer).sum() / with_sql for peer, each in left.items()}
        return {peer: passes for peer, passes in left.items() if passes > 0}

    def executions(self, point: Point, query: int) -> int:
        if self.streams:
            return self.passes
        history, repeats = self.history, self.experiment.options.repeat
        if history is None:
            return repeats
        trials = (history.trial(point, query, 1 + at) for at in range(repeats))
        return sum(trial not in history.done for trial in trials)
