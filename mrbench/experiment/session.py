"""An engine on one set of nodes, with the data that it is timed on."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa

from mrbench.checks.output import Output
from mrbench.checks.reference import ReferenceQuery
from mrbench.cluster.base import Cluster
from mrbench.engines.base import MOST_LOSSES, UNSTEADY, Engine, Limits
from mrbench.engines.sizing import MemoryBudget
from mrbench.errors import MrbenchError, SiteError, UsageError, WorkerLost
from mrbench.experiment import provenance
from mrbench.experiment.datasets import CheckedData
from mrbench.experiment.floors import Floors
from mrbench.experiment.grid import Input, Point, Trial
from mrbench.experiment.hardware.measuring import store_short_form
from mrbench.experiment.node_disks import NodeDisks
from mrbench.experiment.output_folders import OutputFolders
from mrbench.experiment.remote_data import blocks_of, require_reachable
from mrbench.experiment.setting_up import Experiment
from mrbench.experiment.staging import Staging
from mrbench.plan import Job
from mrbench.queries.base import ChecksItself
from mrbench.records.dimensions import LOCAL, Variant
from mrbench.records.environment import Environment
from mrbench.records.format import POINT
from mrbench.records.results import Results
from mrbench.storage.base import Block
from mrbench.storage.dataset import Dataset
from mrbench.storage.locality import BlockLocality
from mrbench.storage.pagecache import drop_page_cache

T = TypeVar("T")


class History:
    """What a run has done so far, in this process and in earlier ones."""

    def __init__(self, earlier: Results) -> None:
        #: What the folder held when this process opened it.
        self.earlier = earlier
        rows = earlier.queries
        finished = rows[rows["status"] != "disturbed"][[*POINT, "query", "repeat"]]
        #: The keys of the measurements that need no repeating.
        self.done: set[Hashable] = set(map(Trial.of, finished.to_dict("records")))
        #: Default task counts by data and nodes. They stay as they were when the run began.
        self.default_counts: dict[tuple[Input, int], tuple[int, int]] = {
            (Input.of(row), row["nodes"]): (row["default_maps"], row["default_reduces"])
            for row in rows.drop_duplicates(list(POINT), keep="last").to_dict("records")
        }
        #: The row that was stored last.
        self.last_row: dict[str, Any] = {}

    def trial(self, point: Point, query: int, repeat: int) -> Trial:
        """Return the trial at a point. A default task count is 0 until its workers start."""
        maps, reduces = self.default_counts.get((point.input, point.nodes), (0, 0))
        return Trial(
            query,
            point.sf,
            point.nodes,
            point.maps or maps,
            point.reduces or reduces,
            repeat,
            point.variant,
        )


class Session:
    """A running engine, and the data sets that are timed on it."""

    def __init__(
        self, experiment: Experiment, history: History, cluster: Cluster, engine: Engine
    ) -> None:
        self.experiment = experiment
        self.history = history
        self.cluster = cluster
        self.engine = engine
        self.points = [point for point in experiment.points if point.nodes == cluster.nodes]
        self.data: dict[Input, CheckedData] = {}
        self.disks = NodeDisks(engine)
        self._uses_disks = LOCAL in experiment.options.storage
        self.staging = {
            point.input: Staging(point.input, self.disks, experiment.progress)
            for point in self.points
        }
        #: For data on HDFS: which hosts hold its blocks, if the NameNode has told.
        self._blocks: dict[Input, dict[Path, tuple[Block, ...]] | None] = {}
        remote, results = experiment.options.remote_output, history.earlier.folder
        self.outputs = OutputFolders(experiment.cache, remote, results, self.disks)
        self.floors = Floors(experiment, engine, self.outputs)
        self._environments: dict[Input, Environment] = {}
        self._warm_up_plan = experiment.queries.workload.warm_up_query().plan()

    def load_data(self) -> None:
        """Make and check the data of every point, and refuse to resume if anything has changed."""
        for input in dict.fromkeys(point.input for point in self.points):
            self.data[input] = self._checked(input)
            self.experiment.queries.check_plans(self.data[input].dataset.schemas)
            self._require_same_data(input)
            provenance.require_same_setup(
                self.history.earlier, self.environment(input), self.cluster.nodes
            )
            budget = self.memory_budget(input)
            counts = budget.maps, budget.reduces
            self.history.default_counts.setdefault((input, self.cluster.nodes), counts)

    def _checked(self, input: Input) -> CheckedData:
        datasets, engine = self.experiment.datasets, self.engine
        if dataset := self._generated_in_place(input):
            return CheckedData(dataset, datasets.fingerprint(dataset, engine))
        if not datasets.source.is_mounted:
            require_reachable(engine, datasets.source)
        data = datasets.checked(input, engine)
        if not self.experiment.options.only_on_nodes:
            self._blocks[input] = blocks_of(data.dataset, self.experiment.progress)
        return data

    def _generated_in_place(self, input: Input) -> Dataset | None:
        datasets = self.experiment.datasets
        data = datasets.in_place(input)
        return self.staging[input].generated(data, datasets.output_size(input)) if data else None

    def despite_losses(self, work: Callable[[], T]) -> T:
        """Do some work, and do it anew if a node is lost with files that it needs."""
        if not self._uses_disks:
            return work()
        for _ in range(MOST_LOSSES):
            with suppress(WorkerLost), self.noticing_losses():
                self.disks.claim()
                for input, data in self.data.items():
                    if dataset := self._generated_in_place(input):
                        self.data[input] = replace(data, dataset=dataset)
                return work()
        raise MrbenchError(UNSTEADY)

    @contextmanager
    def noticing_losses(self) -> Iterator[None]:
        """Raise WorkerLost in place of an error, if files on the nodes were lost meanwhile."""
        try:
            yield
        except MrbenchError as error:
            # A SiteError says that a lost node cannot be replaced, and waiting would repeat it.
            if self._uses_disks and not isinstance(error, SiteError) and self.disks.has_lost_one():
                raise WorkerLost from error
            raise

    def placed(self, input: Input, variant: Variant, work: Iterable[tuple[Job, int]]) -> Dataset:
        """Return a data set whose splits name their hosts, ready for these plans and map counts."""
        dataset = self.data[input].dataset
        if variant["storage"] == LOCAL:
            output = 0 if self.outputs.last else self.experiment.datasets.output_size(input)
            return self.staging[input].spread(dataset, work, output)
        if blocks := self._blocks.get(input):
            return replace(dataset, locality=BlockLocality(self.engine.slots_by_host(), blocks))
        return dataset

    def stage(self, input: Input) -> None:
        """Give the nodes all that the points on their own disks will read of a data set."""
        queries, default_maps = self.experiment.queries, self.memory_budget(input).maps
        of_input = (point for point in self.points if point.input == input)
        points = [point for point in of_input if point.variant["storage"] == LOCAL]
        work = [
            (queries.plan(number, point.variant), point.maps or default_maps)
            for point in points
            for number in queries.numbers
        ]
        if points:
            self.placed(input, points[0].variant, work)

    def measure_hardware(self, folder: Path) -> None:
        """Add the short form of `mrbench hardware` to a results folder."""
        sizes: dict[Path, int] = {}
        if not self.experiment.options.only_on_nodes:
            for each in self.data.values():
                sizes |= each.dataset.mounted_sizes
        store_short_form(self.engine, self.cluster.nodes, sizes, folder, self.experiment.progress)

    def memory_budget(self, input: Input) -> MemoryBudget:
        return self.engine.memory_budget(self.data[input].dataset)

    def limits(self, input: Input, output: Output | None = None) -> Limits:
        """Return what an execution with nothing beside it may take."""
        return Limits(
            self.experiment.options.timeout,
            restart=self.cluster.is_ours,
            memory=self.memory_budget(input),
            output=output.folder if output else None,
        )

    def environment(self, input: Input) -> Environment:
        """Describe the present workers, asking them only once."""
        if self._environments.get(input, {}).get("workers") is not self.engine.workers:
            self._environments[input] = provenance.environment(
                self.experiment.options,
                self.cluster,
                self.engine,
                self.data[input],
                self.outputs.shared if self.experiment.queries.writers else None,
            )
        return self._environments[input]

    def warm_up(self, input: Input) -> None:
        """Warm up any new workers, and record their set-up before an execution can lose one."""
        plan, dataset = self._warm_up_plan, self.data[input].dataset
        if not self.engine.is_warm(dataset):
            if self._uses_disks and self.disks.has_lost_one():
                raise WorkerLost
            with self.outputs.temporary(plan, self.engine.slots, self.points[0].variant) as output:
                self.engine.warm_up(plan, dataset, output.folder if output else None)
        self.environment(input)

    def drop_page_cache(self, input: Input, variant: Variant) -> None:
        """Make the next execution read from storage, if the run is --cold."""
        if not self.experiment.options.cold:
            return
        if variant["storage"] == LOCAL:
            self.disks.drop_page_cache()
        else:
            self.engine.on_each_host(drop_page_cache, [*self.data[input].dataset.mounted_sizes])

    def reference_query(self, number: int, input: Input) -> ReferenceQuery | None:
        """Return what a query's answer is checked against, if anything."""
        if not self.experiment.oracle.checks:
            return None
        data = self.data[input]
        return self.experiment.queries.reference_query(number, data.dataset, data.fingerprint)

    def expected_output(self, input: Input) -> pa.Table | None:
        """Return the answer that a workload which checks itself must give, if it is checked."""
        workload, data = self.experiment.queries.workload, self.data[input]
        if not (isinstance(workload, ChecksItself) and self.experiment.oracle.checks):
            return None
        return workload.expected(data.dataset, data.fingerprint, self.experiment.cache, self.engine)

    def _require_same_data(self, input: Input) -> None:
        earlier = self.history.earlier
        rows = earlier.queries
        # The user's folder may have changed its scale factor along with its contents.
        if not self.experiment.options.data:
            rows = rows.merge(pd.DataFrame([input]))
        if (rows["fingerprint"] != self.data[input].fingerprint).any():
            raise UsageError(
                f"the data has changed since {earlier.folder} began: use another --out"
            )
