"""Warm workers, one data set and its reference answers: all that it takes to time a query."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import duckdb
from pydantic_core import to_jsonable_python

from mrbench.checks.compare import difference
from mrbench.checks.reference import Reference, ReferenceQuery, answer_within
from mrbench.cluster.base import Cluster
from mrbench.engines import sizing
from mrbench.engines.base import Engine, Limits, Outcome
from mrbench.experiment import provenance
from mrbench.experiment.grid import Trial
from mrbench.experiment.settings import CHECKED_UP_TO_SF, Settings
from mrbench.plan import Job, Parameters
from mrbench.profiler.tables import TaskRecords, tabulate
from mrbench.progress import Progress
from mrbench.records.environment import Environment, shares_cores
from mrbench.records.format import Status
from mrbench.records.store import Execution
from mrbench.storage import pagecache
from mrbench.storage.dataset import Dataset
from mrbench.storage.fingerprint import fingerprint

_STANDSTILL_S = 5


class Bench:
    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        engine: Engine,
        dataset: Dataset,
        progress: Progress,
    ) -> None:
        self.settings, self.cluster, self.engine = settings, cluster, engine
        self.dataset, self.progress = dataset, progress
        hash_blocks = partial(engine.map, title="Fingerprinting the data")
        self.fingerprint = fingerprint(dataset, settings.cache, hash_blocks)
        if settings.data:
            self.dataset = settings.workload.check(
                dataset, self.fingerprint, settings.cache, engine
            )
        self.references: dict[int, Reference] = {}
        self._environment: Environment = {}

    def room(self) -> sizing.MemoryBudget:
        return self.engine.memory_budget(self.dataset)

    def environment(self) -> Environment:
        """Describes the workers that were last enlisted, and asks them only once."""
        if self._environment.get("workers") is not self.engine.workers:
            self._environment = provenance.environment(
                self.settings, self.cluster, self.engine, self.dataset, self.fingerprint
            )
        return self._environment

    def warm_up(self) -> None:
        """Readies the workers for an execution, and describes them while they are all there."""
        self.engine.warm_up(self.settings.workload.warm_up_query().plan(), self.dataset)
        self.environment()

    def prepare(self) -> None:
        """All the references now, so that DuckDB never runs while anything is timed."""
        self.cool()  # refused before the long work, if it cannot be done
        settings = self.settings
        sqls = {n: settings.query(n).sql(settings.parameters(n)) for n in settings.numbers}
        checked = [number for number, sql in sqls.items() if sql] if self.checks() else []
        questions = [
            ReferenceQuery(sqls[number], self.dataset, self.fingerprint) for number in checked
        ]
        self.references = dict(zip(checked, self.references_for(questions), strict=True))
        self.engine.warm_up(self.settings.workload.warm_up_query().plan(), self.dataset)

    def checks(self) -> bool:
        if self.settings.validation == "auto" and not self.settings.checks(self.dataset.sf):
            self.progress.note(
                f"Above SF {CHECKED_UP_TO_SF}, only --validate duckdb checks answers"
            )
        return self.settings.checks(self.dataset.sf)

    def references_for(self, questions: Sequence[ReferenceQuery]) -> list[Reference]:
        cache, server = self.settings.cache, self.settings.server
        witness = server.version() if server else duckdb.__version__
        questions = [replace(each, oracle_version=witness) for each in questions]
        found = [each.cached(cache) for each in questions]
        missing = [each for each, cached in zip(questions, found, strict=True) if not cached]
        if not missing:
            answers = []
        elif server:
            answers = server.answers(self.dataset, [each.sql for each in missing], self.progress)
        else:
            answers = self.engine.map(
                self.engine.with_resources(answer_within), missing, "Computing reference answers"
            )
        for question, reference in zip(missing, answers, strict=True):
            question.store(reference, cache)
        return [cached or answers.pop(0) for cached in found]

    def measure(self, trial: Trial) -> Execution:
        dataset, parameters = self.dataset, self.settings.parameters(trial.query)
        plan = self.settings.plan(trial.query, parameters)
        self.warm_up()
        self.cool()
        limit = Limits(self.settings.timeout, self.cluster.is_ours, self.room())
        started = datetime.now(UTC)
        try:
            outcome = self.engine.execute(plan, dataset, trial.maps, trial.reduces, limit)
        finally:
            dataset.require_unchanged()  # which is the cause, if a scan met a half-written line
        verdict = self.verdict(outcome, self.references.get(trial.query), self.disturbance(outcome))
        return self.record(trial, plan, dataset, parameters, started, outcome).judged(*verdict)

    def record(
        self,
        trial: Trial,
        plan: Job,
        dataset: Dataset,
        parameters: Parameters,
        started: datetime,
        outcome: Outcome,
        others: Sequence[TaskRecords] = (),
    ) -> Execution:
        """Still without a status. `others` may have run on the same workers meanwhile."""
        hosts = {address: each["host"] for address, each in self.engine.workers.items()}
        tables = tabulate(outcome.records, hosts, self.engine.slots, others)
        row: dict[str, Any] = {
            **asdict(trial),
            **tables.split,
            **dict.fromkeys(["seconds", "elapsed_s"], outcome.records.seconds),
            "rows": None if outcome.answer is None else len(outcome.answer),
            "hosts": len(set(hosts.values())),
            "slots": self.engine.slots,
            "shared_cores": shares_cores(self.engine.workers),
            "cold": self.settings.cold,
            "joins": self.settings.joins,
            "map_tasks": len(dataset.splits(sizing.largest_table(plan, dataset), trial.maps)),
            "workload": self.settings.workload.catalog.version,
            "workload_name": self.settings.workload.catalog.name,
            "format": dataset.format,
            "fingerprint": self.fingerprint,
            "parameters": json.dumps(to_jsonable_python(parameters)),
            "plan": self.settings.digests.get(trial.query, ""),
            "started": started,
        }
        return Execution(row, tables.stages, tables.tasks, outcome.answer, self.environment())

    def cool(self) -> None:
        if self.settings.cold:
            self.engine.on_each_host(
                pagecache.drop_page_cache, [file.local_path for file in self.dataset.files]
            )

    def disturbance(self, *outcomes: Outcome) -> str | None:
        """What keeps these executions' times from counting, if anything."""
        if (standstill := max(each.standstill for each in outcomes)) > _STANDSTILL_S:
            return f"A process stood still for {standstill:.0f} s, as if suspended"
        # Workers are restarted to end a query that has timed out.
        if all(each.timed_out or each.workers == self.engine.workers.keys() for each in outcomes):
            return None
        room = self.room()
        advice = (
            f"raise --maps and --reduces, whose defaults here are {room.maps} and {room.reduces}"
        )
        return f"Workers came or went. If memory ran out, {advice}"

    def verdict(
        self, outcome: Outcome, reference: Reference | None, disturbance: str | None
    ) -> tuple[Status, str | None]:
        answer = outcome.answer
        if reference and answer is not None and (fault := difference(answer, reference)):
            return "wrong", fault
        if disturbance:
            return "disturbed", disturbance
        if outcome.timed_out:
            return "failed", f"Timed out after {self.settings.timeout:g} s"
        if answer is None:
            return "failed", outcome.error
        return "ok" if reference else "unchecked", None
