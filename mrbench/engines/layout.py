"""The stages that a plan becomes, which are the same on every engine."""

import itertools
from dataclasses import dataclass

from mrbench.engines.sizing import MemoryBudget
from mrbench.engines.work import MapWork, ReduceWork
from mrbench.plan import Job, Map
from mrbench.plan.broadcast import gather
from mrbench.profiler.journal import StageId
from mrbench.profiler.order import StageSpec
from mrbench.records.format import Phase
from mrbench.storage.dataset import Dataset, Split


@dataclass(frozen=True)
class MapStage:
    """A task for each split of a table, or for each reducer of an earlier job."""

    id: StageId
    work: MapWork
    source: list[Split] | Job
    #: For each mapper, the stage whose one task makes its side input, if it has one.
    sides: list["MapStage | None"]


@dataclass(frozen=True)
class JobStages:
    """Each map sends its output on. Once all have, the reducers receive it and reduce it."""

    job: Job
    maps: list[MapStage]
    sends: list[StageId]  # one for each map, with as many tasks
    barrier: StageId
    receive: StageId
    reduce: StageId
    reducers: int
    work: ReduceWork

    @property
    def is_broadcast(self) -> bool:
        """Whether every worker will hold the job's whole output."""
        return self.job.reducer is gather


class Layout:
    """The stages of one execution of a plan."""

    def __init__(
        self,
        plan: Job,
        dataset: Dataset,
        splits: dict[str, list[Split]],
        reduces: int,
        budget: MemoryBudget,
        execution: str,
        checksums: bool = False,
    ) -> None:
        """`execution` is the name under which its tasks record themselves."""
        self.plan = plan
        self.dataset = dataset
        self.splits = splits
        self.budget = budget
        self.execution = execution
        self.checksums = checksums
        #: Every stage as the profiler needs it, by its number.
        self.specs: list[StageSpec] = []
        #: Each job comes after those that it reads.
        self.jobs: dict[Job, JobStages] = {}
        for job in plan.jobs:
            self.jobs[job] = self._add_job(job, job.reducers(reduces))

    def _add_job(self, job: Job, reducers: int) -> JobStages:
        maps = [self._add_map(job, rows) for rows in job.maps]
        sends = []
        for stage in maps:
            spec = self.specs[stage.id.number]
            sends.append(self._add_stage(job, "send", spec.tasks, [stage.id], spec.input))
        barrier = self._add_stage(job, "barrier", 1, sends)
        receive = self._add_stage(job, "receive", reducers, [barrier])
        reduce = self._add_stage(job, "reduce", reducers, [receive])
        work = ReduceWork(job.reducer, [rows.key for rows in job.maps], self.checksums)
        return JobStages(job, maps, sends, barrier, receive, reduce, reducers, work)

    def _add_map(self, job: Job, rows: Map, is_side: bool = False) -> MapStage:
        sides = [
            self._add_map(job, mapper.side, is_side=True) if mapper.side else None
            for mapper in rows.mappers
        ]
        parents = [side.id for side in sides if side]
        name = rows.source.name
        source: list[Split] | Job
        if isinstance(rows.source, Job):
            source = rows.source
            tasks = self.jobs[source].reducers
            parents.append(self.jobs[source].reduce)
        else:
            source = self.dataset.splits(name, 1) if is_side else self.splits[name]
            tasks = len(source)
        table = "" if isinstance(source, Job) else name
        stage = self._add_stage(job, "map", tasks, parents, self._input_name(job, name), table)
        most_maps = max(len(each) for each in self.splits.values())
        work = MapWork.of(
            rows, self.dataset, self.budget, most_maps, self.checksums and not is_side
        )
        return MapStage(stage, work, source, sides)

    def _input_name(self, job: Job, source: str) -> str:
        """Name a map's input. A job that reads `visits` twice calls the second `visits (2)`."""
        taken = {spec.input for spec in self.specs if spec.job == job.name}
        names = (source if reads == 1 else f"{source} ({reads})" for reads in itertools.count(1))
        return next(name for name in names if name not in taken)

    def _add_stage(
        self,
        job: Job,
        phase: Phase,
        tasks: int,
        parents: list[StageId],
        input: str = "",
        table: str = "",
    ) -> StageId:
        key = "" if phase == "map" else ", ".join(job.maps[0].key)
        numbers = tuple(parent.number for parent in parents)
        self.specs.append(StageSpec(job.step, job.name, phase, input, key, tasks, numbers, table))
        return StageId(self.execution, len(self.specs) - 1, phase)
