"""An engine on one set of nodes, with the data that it is timed on."""

from collections.abc import Hashable
from dataclasses import fields
from typing import Any

from mrbench.checks.reference import ReferenceQuery
from mrbench.cluster.base import Cluster
from mrbench.engines.base import Engine, Limits
from mrbench.engines.sizing import MemoryBudget
from mrbench.errors import UsageError
from mrbench.experiment import provenance
from mrbench.experiment.datasets import CheckedData
from mrbench.experiment.floors import Floors
from mrbench.experiment.grid import Point, Trial
from mrbench.experiment.setting_up import Experiment
from mrbench.records.environment import Environment
from mrbench.records.results import Results
from mrbench.storage.pagecache import drop_page_cache


class History:
    """What a run has done so far, in this process and in earlier ones."""

    def __init__(self, earlier: Results) -> None:
        #: What the folder held when this process opened it.
        self.earlier = earlier
        rows = earlier.queries
        finished = rows[rows["status"] != "disturbed"][[field.name for field in fields(Trial)]]
        #: The keys of the measurements that need no repeating.
        self.done: set[Hashable] = {Trial(*row) for row in finished.itertuples(index=False)}
        #: Default task counts by size and nodes. They stay as they were when the run began.
        self.default_counts: dict[tuple[float, int], tuple[int, int]] = {}
        columns = ["sf", "nodes", "default_maps", "default_reduces"]
        for sf, nodes, maps, reduces in rows[columns].itertuples(index=False):
            self.default_counts[sf, nodes] = maps, reduces
        #: The row that was stored last.
        self.last_row: dict[str, Any] = {}

    def trial(self, point: Point, query: int, repeat: int) -> Trial:
        """Return the trial at a point. A default task count is 0 until its workers start."""
        maps, reduces = self.default_counts.get((point.sf, point.nodes), (0, 0))
        return Trial(
            query, point.sf, point.nodes, point.maps or maps, point.reduces or reduces, repeat
        )


class Session:
    """A running engine, and the data sets that are timed on it, by their scale factors."""

    def __init__(
        self, experiment: Experiment, history: History, cluster: Cluster, engine: Engine
    ) -> None:
        self.experiment = experiment
        self.history = history
        self.cluster = cluster
        self.engine = engine
        self.points = [point for point in experiment.points if point.nodes == cluster.nodes]
        self.data: dict[float, CheckedData] = {}
        self.floors = Floors(experiment, engine)
        self._environments: dict[float, Environment] = {}
        self._warm_up_plan = experiment.queries.workload.warm_up_query().plan()

    def load_data(self) -> None:
        """Make and check the data of every point, and refuse to resume if anything has changed."""
        for sf in dict.fromkeys(point.sf for point in self.points):
            self.data[sf] = self.experiment.datasets.checked(sf, self.engine)
            self.experiment.queries.check_plans(self.data[sf].dataset.schemas)
            self._require_same_data(sf)
            provenance.require_same_setup(
                self.history.earlier, self.environment(sf), self.cluster.nodes
            )
            budget = self.memory_budget(sf)
            counts = budget.maps, budget.reduces
            self.history.default_counts.setdefault((sf, self.cluster.nodes), counts)

    def memory_budget(self, sf: float) -> MemoryBudget:
        return self.engine.memory_budget(self.data[sf].dataset)

    def limits(self, sf: float) -> Limits:
        """Return what an execution with nothing beside it may take."""
        timeout = self.experiment.options.timeout
        return Limits(timeout, restart=self.cluster.is_ours, memory=self.memory_budget(sf))

    def environment(self, sf: float) -> Environment:
        """Describe the present workers, asking them only once."""
        if self._environments.get(sf, {}).get("workers") is not self.engine.workers:
            self._environments[sf] = provenance.environment(
                self.experiment.options, self.cluster, self.engine, self.data[sf]
            )
        return self._environments[sf]

    def warm_up(self, sf: float) -> None:
        """Warm up any new workers, and record their set-up before an execution can lose one."""
        self.engine.warm_up(self._warm_up_plan, self.data[sf].dataset)
        self.environment(sf)

    def drop_page_cache(self, sf: float) -> None:
        """Make the next execution read from storage, if the run is --cold."""
        if self.experiment.options.cold:
            paths = [file.local_path for file in self.data[sf].dataset.files]
            self.engine.on_each_host(drop_page_cache, paths)

    def reference_query(self, number: int, sf: float) -> ReferenceQuery | None:
        """Return what a query's answer is checked against, if anything."""
        sql = self.experiment.queries.sql(number)
        if not sql or not self.experiment.oracle.checks:
            return None
        return ReferenceQuery(sql, self.data[sf].dataset, self.data[sf].fingerprint)

    def _require_same_data(self, sf: float) -> None:
        earlier = self.history.earlier
        rows = earlier.queries
        # The user's folder may have changed its scale factor along with its contents.
        if not self.experiment.options.data:
            rows = rows[rows["sf"] == sf]
        if (rows["fingerprint"] != self.data[sf].fingerprint).any():
            raise UsageError(
                f"the data has changed since {earlier.folder} began: use another --out"
            )
