"""Warm workers, one data set and its reference answers: all that it takes to time a query."""

import json
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from mrbench import queries
from mrbench.cluster.base import Cluster
from mrbench.data import pagecache
from mrbench.data.dataset import Dataset
from mrbench.data.fingerprint import fingerprint
from mrbench.engine import sizing
from mrbench.engine.execute import Limit, Outcome, execute
from mrbench.engine.workers import Workers
from mrbench.experiment import provenance
from mrbench.experiment.grid import Trial
from mrbench.experiment.settings import CHECKED_UP_TO_SF, Settings
from mrbench.profiler.tables import tabulate
from mrbench.progress import Progress
from mrbench.records.environment import Environment, shares_cores
from mrbench.records.format import SPLIT, TIMED, Status
from mrbench.records.store import Execution
from mrbench.validation.compare import difference
from mrbench.validation.reference import Question, Reference, answer_on_worker

_STANDSTILL_S = 5


class Bench:
    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        workers: Workers,
        dataset: Dataset,
        progress: Progress,
    ) -> None:
        self.settings, self.cluster, self.workers = settings, cluster, workers
        self.dataset, self.progress = dataset, progress
        hash_blocks = partial(workers.map, title="Fingerprinting the data")
        self.fingerprint = fingerprint(dataset, settings.cache, hash_blocks)
        self.references: dict[int, Reference] = {}

    def default_counts(self) -> tuple[int, int]:
        sf, slots, memory = self.dataset.sf, self.workers.slots, self.workers.memory_per_slot
        return sizing.default_maps(sf, slots), sizing.default_reduces(sf, slots, memory)

    def environment(self) -> Environment:
        return provenance.environment(self.cluster, self.workers, self.dataset, self.fingerprint)

    def prepare(self) -> None:
        self._cool()  # refused before the long work, if it cannot be done
        self._fetch_references()
        self.workers.warm_up(self.dataset)

    def _fetch_references(self) -> None:
        """All of them now, so that DuckDB never runs while anything is timed."""
        settings, missing = self.settings, {}
        if not settings.checks(self.dataset.sf):
            if settings.validation == "auto":
                self.progress.note(
                    f"Above SF {CHECKED_UP_TO_SF}, only --validate duckdb checks answers"
                )
            return
        for number in settings.numbers:
            if not (sql := settings.query(number).sql(settings.parameters(number))):
                continue
            question = Question(sql, self.dataset, self.fingerprint)
            if reference := question.cached(settings.cache):
                self.references[number] = reference
            else:
                missing[number] = question
        if missing:
            title = "Computing reference answers"
            answers = self.workers.map(answer_on_worker, [*missing.values()], title)
            for (number, question), reference in zip(missing.items(), answers, strict=True):
                question.store(reference, settings.cache)
                self.references[number] = reference

    def measure(self, trial: Trial) -> Execution:
        dataset, parameters = self.dataset, self.settings.parameters(trial.query)
        plan = self.settings.query(trial.query).plan(**parameters)
        largest = sizing.largest_table(plan, dataset)
        self.workers.warm_up(dataset)
        self._cool()
        started, limit = datetime.now(UTC), Limit(self.settings.timeout, self.cluster.is_ours)
        outcome = execute(self.workers.client, plan, dataset, trial.maps, trial.reduces, limit)
        dataset.require_unchanged()

        status, reason = self._judge(trial, outcome)
        hosts = {address: each["host"] for address, each in self.workers.details.items()}
        tables = tabulate(outcome.evidence, hosts, self.workers.slots)
        times = {"seconds": outcome.evidence.seconds} | tables.split
        row: dict[str, Any] = {
            **asdict(trial),
            # Only `elapsed_s` keeps a time that does not count, so no summary can take it in.
            **(times if status in TIMED else dict.fromkeys(["seconds", *SPLIT])),
            "elapsed_s": outcome.evidence.seconds,
            "status": status,
            "reason": reason,
            "rows": None if outcome.answer is None else len(outcome.answer),
            "hosts": len(set(hosts.values())),
            "slots": self.workers.slots,
            "shared_cores": shares_cores(self.workers.details),
            "cold": self.settings.cold,
            "map_tasks": len(dataset.splits(largest, trial.maps)),
            "workload": queries.WORKLOAD_VERSION,
            "format": dataset.format,
            "fingerprint": self.fingerprint,
            "parameters": json.dumps(to_jsonable_python(parameters)),
            "plan": self.settings.digests.get(trial.query, ""),
            "started": started,
        }
        return Execution(row, tables.stages, tables.tasks, outcome.answer, self.environment())

    def _cool(self) -> None:
        if self.settings.cold:
            self.workers.on_each_host(pagecache.evict, [file.path for file in self.dataset.files])

    def _judge(self, trial: Trial, outcome: Outcome) -> tuple[Status, str | None]:
        reference, answer = self.references.get(trial.query), outcome.answer
        if reference and answer is not None and (fault := difference(answer, reference)):
            return "wrong", fault
        if outcome.timed_out and outcome.standstill <= _STANDSTILL_S:
            return "failed", f"Timed out after {self.settings.timeout:g} s"
        if outcome.workers != self.workers.details.keys():
            return (
                "disturbed",
                "Workers came or went. If memory ran out, raise --maps and --reduces",
            )
        if outcome.standstill > _STANDSTILL_S:
            return (
                "disturbed",
                f"A process stood still for {outcome.standstill:.0f} s, as if suspended",
            )
        if answer is None:
            return "failed", outcome.error
        return "ok" if reference else "unchecked", None
