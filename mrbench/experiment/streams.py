"""Runs rounds of concurrent query streams, then checks and stores their executions."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Self, cast

from pydantic import Field, model_validator

from mrbench.checks.reference import ReferenceQuery
from mrbench.errors import UsageError
from mrbench.experiment.bench import Bench
from mrbench.experiment.grid import Trial
from mrbench.experiment.rounds import Round, Step
from mrbench.experiment.run import Sweep
from mrbench.experiment.session import ATTEMPTS, Session
from mrbench.experiment.settings import Folder, Settings
from mrbench.files import writing_to
from mrbench.progress import Progress
from mrbench.queries.throughput import StreamsWorkload, Updates
from mrbench.records.format import CHANGES, MODIFICATIONS
from mrbench.records.results import Results
from mrbench.records.store import Execution


class StreamSettings(Settings):
    verb: ClassVar[str] = "streams"
    streams: int | None = Field(None, ge=1, le=128, description="a count from 1 to 128")
    updates: Folder | None = Field(None, description="a folder")
    repeat: int = Field(1, ge=1, le=10_000, description="a count from 1 to 10000")

    @model_validator(mode="after")
    def _one_point(self) -> Self:
        if any(len(each or []) > 1 for each in (self.sf, self.nodes, self.maps, self.reduces)):
            raise UsageError(
                "streams takes one value for each of --sf, --nodes, --maps and --reduces"
            )
        for name in ("weak", "preset", "cold", "baseline", "plans"):
            if getattr(self, name):
                raise UsageError(f"streams does not take --{name.removesuffix('s')}")
        if self.validation.startswith("postgres"):
            raise UsageError("streams checks each version of the data with DuckDB alone")
        return self

    @property
    def streams_workload(self) -> StreamsWorkload:
        return cast(StreamsWorkload, self.workload)

    def update_sets(self, sf: float) -> int:
        """Give how many a round needs, and refuse too few of the user's own."""
        count = 1 + (self.streams or self.streams_workload.default_streams(sf))
        if self.updates:
            self.streams_workload.require_update_sets(self.updates, count)
        return count


def streams(*, progress: bool = True, **options: object) -> Results:
    """Time one query stream alone, then `streams` of them at once, beside inserts and deletes.

    Takes `run`'s options for one point, and `updates=` for a folder of dbgen's update sets.
    `mrbench.throughput(results)` gives the metrics.
    """
    settings = StreamSettings.of(**options)
    sweep = Sweep.of(settings, Progress(quiet=not progress))
    (point,) = sweep.points
    count = settings.update_sets(point.sf)
    with sweep.one_session() as session:
        bench, stored = session.benches[point.sf], session.stored.results
        updates = settings.streams_workload.updates(
            bench.dataset,
            bench.fingerprint,
            count,
            given=settings.updates,
            folder=stored.folder / CHANGES / "updates",
            cache=settings.cache,
            executor=bench.engine,
        )
        if (stored.executions["updates"] != updates.fingerprint).any():
            raise UsageError(f"the update sets have changed since {stored.folder} began")
        rows, again = stored.whole_rounds(), ["failed", *["unchecked"] * settings.checks(point.sf)]
        done = set(rows["repeat"]) - set(rows["repeat"][rows["status"].isin(again)])
        for repeat in sorted(set(range(1, settings.repeat + 1)) - done):
            trial = session.stored.trial(point, 0, repeat)
            for _ in range(ATTEMPTS):
                if _measure(session, bench, updates, trial, stored.folder):
                    break
    return session.results()


def _measure(session: Session, bench: Bench, updates: Updates, trial: Trial, out: Path) -> bool:
    """One round, from the data as it was given. False if it was disturbed."""
    number = 1 + max(Results(out).executions["round"], default=0)
    folder = out / CHANGES / f"round-{number}"
    with writing_to(folder):
        shutil.rmtree(folder, ignore_errors=True)  # of a round that was cut off
        folder.mkdir(parents=True)
    bench.warm_up()
    round = Round(bench, updates, folder, (trial.maps, trial.reduces))
    with bench.progress.bar(
        f"Timing 1 stream, then {len(updates.pairs) - 1}", round.size
    ) as update:
        round.run(lambda done: update(done, f"{done} of {round.size} executions"))
    round.version.for_reference().require_unchanged()

    steps = sorted(round.steps, key=lambda step: step.outcome.records.start)
    shared = {"round": number, "round_size": len(steps), "updates": updates.fingerprint}
    # Before DuckDB's work, during which the workers may change.
    executions = [_record(bench, trial, step, steps, shared) for step in steps]
    disturbance, references = bench.disturbance(*(step.outcome for step in steps)), {}
    try:
        questions = {} if disturbance else _questions(bench, steps, updates)
        references = dict(zip(questions, bench.references_for([*questions.values()]), strict=True))
    finally:  # if that is interrupted, the times are kept as unchecked
        for at, (step, execution) in enumerate(zip(steps, executions, strict=True)):
            status, reason = bench.verdict(step.outcome, references.get(at), disturbance)
            if step.query in MODIFICATIONS and status == "unchecked":
                status, reason = "wrong" if step.fault else "ok", step.fault
            session.add(execution.judged(status, reason), quietly=bool(disturbance))
    if disturbance:
        bench.progress.note(f"The round is disturbed. {disturbance}")
    return not disturbance


def _record(
    bench: Bench, trial: Trial, step: Step, steps: list[Step], shared: dict[str, object]
) -> Execution:
    trial = replace(trial, query=step.query, maps=step.maps, reduces=step.reduces)
    others = [each.outcome.records for each in steps]
    execution = bench.record(
        trial, step.plan, step.inputs, step.parameters, step.started, step.outcome, others
    )
    own = {"stream": step.stream, "data_version": step.version.number}
    start = step.outcome.records.start - others[0].start
    return replace(execution, row=execution.row | shared | own | {"start_s": start})


def _questions(bench: Bench, steps: list[Step], updates: Updates) -> dict[int, ReferenceQuery]:
    """By the place of the step."""

    def question(step: Step) -> ReferenceQuery:
        version, sql = step.version, bench.settings.query(step.query).sql(step.parameters)
        name = f"{updates.fingerprint} {version.number}"
        return ReferenceQuery(sql, version.for_reference(), name)

    asked = (at for at, step in enumerate(steps) if step.query not in MODIFICATIONS)
    return {at: question(steps[at]) for at in asked} if bench.checks() else {}
