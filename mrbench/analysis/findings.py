"""What limits a cluster at one point of a run, in plain sentences."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pandas as pd
from rich.filesize import decimal as readable

from mrbench.analysis import culprits
from mrbench.analysis.words import COARSE, counted, label, stage_name
from mrbench.analysis.workload import has_scale_factor
from mrbench.queries.base import Catalog

#: The share of the wall time that a fault must cost, or a second bound take, to be named.
FAULT_SHARE = 0.10
BOUND_SHARE = 0.20


@dataclass(frozen=True)
class Finding:
    #: computing, reading, shuffle, network, contention, scheduler, spill, few tasks, stragglers,
    #: skew, host or unexplained
    kind: str
    share: float  # of the wall time
    evidence: str
    advice: str

    def __str__(self) -> str:
        return f"{self.evidence} {self.advice}"


def find(
    executions: pd.DataFrame,
    stages: pd.DataFrame,
    tasks: pd.DataFrame,
    catalog: Catalog,
    local_cores: int | None = None,
) -> list[Finding]:
    """Gives one point's findings, the costliest first.

    The frames hold each query's one or two middle executions. `local_cores` are the machine's,
    if the nodes were worker processes on it.
    """
    weights = 1 / executions.set_index("execution").groupby("query")["query"].transform("size")
    point = _Point(
        _weighted(executions, weights),
        _weighted(stages, weights),
        _weighted(tasks, weights),
        _more_cores(executions.iloc[0], local_cores),
        has_scale_factor(catalog),
    )
    hosts, skews = _costly(point.slow_hosts()), _costly(point.skewed_reducers())
    # A skewed reducer's share is of its own query, so it explains the stragglers of that alone.
    explained = hosts or (skews and executions["query"].nunique() == 1)
    stragglers = [] if explained else point.stragglers()
    others = _costly([*point.spilling(), *point.few_tasks(), *stragglers, *point.unexplained()])
    bounds = list(point.bounds(outdone_by=max((each.share for each in hosts + others), default=0)))
    return sorted([*bounds, *hosts, *others], key=lambda each: -each.share) + skews


def _more_cores(execution: pd.Series, local_cores: int | None) -> str:
    """Names the way to more cores. More workers on the same cores would only share them."""
    if execution["shared_cores"]:
        return "a core for each worker"
    if local_cores and execution["slots"] >= local_cores:
        return "a cluster with --site, since this machine has no core to spare"
    return "more --nodes"


def _costly(faults: Iterable[Finding]) -> list[Finding]:
    return [each for each in faults if each.share >= FAULT_SHARE]


def _weighted(rows: pd.DataFrame, weights: pd.Series) -> pd.DataFrame:
    """So that sums of times and bytes are those of one pass over the queries."""
    additive = rows.filter(regex="^seconds$|_s$|^bytes_").assign(weight=1)
    return rows.assign(**additive.mul(rows["execution"].map(weights), axis="index"))


class _Point:
    def __init__(
        self,
        executions: pd.DataFrame,
        stages: pd.DataFrame,
        tasks: pd.DataFrame,
        more_cores: str,
        generated: bool,
    ) -> None:
        self.generated = generated
        self.more_data = "a larger --sf" if generated else "more data"
        self.parquet = "--format parquet" if generated else "the same data as Parquet"
        self.more_cores = more_cores
        self.executions, self.stages, self.tasks = executions, stages, tasks
        self.first, self.total = executions.iloc[0], executions.sum(numeric_only=True)
        self.slots, self.wall = int(self.first["slots"]), float(self.total["seconds"])

    def bounds(self, outdone_by: float) -> Iterator[Finding]:
        crossed = int(self.stages["bytes_crossed"].sum())
        shuffling = ["partition_s", "send_s", *([] if crossed else ["wait_s"])]
        candidates = [
            ("computing", "computing", ["processing_s"], self._computing),
            ("reading", "reading", ["read_s"], self._reading),
            ("shuffle", "the shuffle", shuffling, self._shuffle),
            ("network", "the network", ["wait_s"] if crossed else [], self._network),
            ("contention", "other streams", ["contention_s"], self._contention),
            ("scheduler", "the scheduler", ["graph_s", "schedule_s"], self._scheduler),
        ]
        candidates.sort(key=lambda each: -self.total[each[2]].sum())
        for rank, (kind, name, activities, explain) in enumerate(candidates):
            seconds = float(self.total[activities].sum())
            leads = rank == 0 and seconds >= outdone_by * self.wall
            if seconds >= BOUND_SHARE * self.wall or leads:
                subject, detail, advice = explain()
                lead = f"{'Bound' if leads else 'Also held back'} by {name}"
                evidence = f"{lead}: {subject} {self._cost(seconds)}{detail}."
                yield Finding(kind, seconds / self.wall, evidence, advice)

    def _computing(self) -> tuple[str, str, str]:
        parts = {"parse_s": "parsing", "map_s": "maps", "combine_s": "combiners"}
        parts |= {"reduce_s": "reducers"}
        most = max(parts, key=lambda name: float(self.total[name]))
        advice = f"Try {self.more_cores}"
        if most == "parse_s" and self.first["format"] != "parquet":
            advice += f"; or {self.parquet}, which is quicker to parse"
        detail = f", and {parts[most]} alone {self.total[most] / self.wall:.0%}"
        return "processing takes", detail, f"{advice}."

    def _reading(self) -> tuple[str, str, str]:
        scans = self.stages[self.stages["read_s"] > 0]
        rate = scans["bytes_in"].sum() / (self.total["read_s"] * self.slots)
        advice = "Try a faster file system for --data"
        if self.generated:
            advice += " or --cache"
        if self.first["format"] != "parquet":
            advice += f", or {self.parquet}, which reads less"
        return "reading files takes", f", at {readable(int(rate))}/s for each worker", f"{advice}."

    def _shuffle(self) -> tuple[str, str, str]:
        moved = readable(int(self.stages["bytes_shuffled"].sum()))
        where = "" if self.stages["bytes_crossed"].any() else ", all within one host"
        advice = f"This is work for the cores: try {self.more_cores}."
        return "partitioning and passing on blocks takes", f", for {moved}{where}", advice

    def _network(self) -> tuple[str, str, str]:
        crossed = int(self.stages["bytes_crossed"].sum())
        rate = readable(int(crossed / self.first["hosts"] / self.wall))
        detail = f", while {readable(crossed)} crosses between hosts, {rate}/s from each on average"
        advice = "Try a faster `interface` in the site file, such as ib0."
        return "waiting for shuffle data takes", detail, advice

    def _contention(self) -> tuple[str, str, str]:
        return "their tasks take", "", f"Try fewer --streams, or {self.more_cores}."

    def _scheduler(self) -> tuple[str, str, str]:
        # Dask fuses nearly all other phases into these.
        count = round(self.tasks["weight"][self.tasks["phase"].isin(["send", "barrier"])].sum())
        mean = self.tasks["seconds"].sum() / max(count, 1)
        advice = f"Try {self.more_data}"
        if max(self.first["maps"], self.first["reduces"]) > self.slots:
            advice += f", or fewer tasks, down to --maps {self.slots} --reduces {self.slots}"
        detail = f", for {counted(count, 'task')} of {mean * 1e3:,.0f} ms on average"
        return "submitting and scheduling takes", detail, f"{advice}."

    def spilling(self) -> Iterator[Finding]:
        seconds, spilled = self.total["spill_s"], int(self.stages["bytes_spilled"].sum())
        shuffled = readable(int(self.stages["bytes_shuffled"].sum()))
        evidence = f"Spilling: the scratch folder takes {self._cost(seconds)}, for {shuffled} of "
        if spilled:
            evidence += f"shuffle blocks and {readable(spilled)} that did not fit in memory."
            advice = f"Try more memory for each worker, or --reduces {2 * self.first['reduces']}."
        else:
            evidence += "shuffle blocks. Memory did not run short."
            advice = "Try --scratch on a faster local disk."
        yield Finding("spill", seconds / self.wall, evidence, advice)

    def unexplained(self) -> Iterator[Finding]:
        seconds = self.total["unexplained_s"]
        evidence = f"No cause was found for {self._cost(seconds)}."
        advice = "Any other finding may be short by that much. Look for gaps in `profile --trace`."
        yield Finding("unexplained", seconds / self.wall, evidence, advice)

    def few_tasks(self) -> Iterator[Finding]:
        first, slots, seconds = self.first, self.slots, self.total["idle_s"]
        worst = self._worst("idle_s")
        options = [f"--{name} {slots}" for name in ("maps", "reduces") if first[name] < slots]
        if options:
            advice = f"Try {' '.join(options)}."
        elif (self.executions["map_tasks"] < slots).any():
            cure = "a larger --sf, or --format tbl" if self.generated else "more, smaller files"
            advice = f"{COARSE}: try {cure}."
        elif self._is_scan(worst):
            advice = f"Try --maps {2 * first['maps']}, which also splits the smaller tables finer."
        else:
            advice = f"That stage is serial: {self.more_data} makes it matter less."
        evidence = (
            f"Too few tasks for {slots} workers: idling for that reason takes "
            f"{self._cost(seconds)}, most of all in {self._place(worst)}, which has "
            f"{counted(int(worst['tasks']), 'task')}."
        )
        yield Finding("few tasks", seconds / self.wall, evidence, advice)

    def stragglers(self) -> Iterator[Finding]:
        worst, seconds = (
            self._worst("straggler_s"),
            self.total["straggler_s"],
        )
        option = "maps" if self._is_scan(worst) else "reduces"
        count = -(-2 * self.first[option] // self.slots) * self.slots
        evidence = (
            f"Stragglers: waiting for a stage's last tasks takes {self._cost(seconds)}, most of "
            f"all in {self._place(worst)}."
        )
        advice = f"Try smaller tasks in whole waves, with --{option} {count}."
        yield Finding("stragglers", seconds / self.wall, evidence, advice)

    def skewed_reducers(self) -> Iterator[Finding]:
        walls = self.executions.set_index("execution")["seconds"]
        for skew in culprits.skews(self.stages, self.tasks):
            stage, task = skew.stage, skew.task
            share = skew.slot_seconds / self.slots / walls[stage["execution"]]
            evidence = (
                f"A skewed reducer costs {share:.0%} of {label(stage['query'])}'s time: in job "
                f"{stage['job']}, keyed by {stage['key']}, reducer {task['index']} gets "
                f"{task['rows_in']:,} rows, {stage['skew']:.1f} times the mean."
            )
            if pd.notna(task["hot_key"]):
                evidence += f" {task['hot_share']:.0%} of a sample of them have {task['hot_key']}."
                advice = "More --reduces cannot split one key: check the data and any --param."
            else:
                advice = f"Try --reduces {2 * self.first['reduces']}."
            yield Finding("skew", share, evidence, advice)

    def slow_hosts(self) -> Iterator[Finding]:
        for host in culprits.slow_hosts(self.tasks):
            share = host.slot_seconds / self.slots / self.wall
            evidence = (
                f"Host {host.name} is slow: over {counted(host.tasks, 'task')} it takes "
                f"{host.ratio:.1f} times as long for each input byte as its peers in the same "
                f"stages, which costs {share:.0%} of the time."
            )
            advice = "Look for other load on it, or exclude it through `job_extra_directives`."
            yield Finding("host", share, evidence, advice)

    def _cost(self, seconds: float) -> str:
        return f"{seconds / self.wall:.0%} of the time ({seconds:,.2f} of {self.wall:,.2f} s)"

    def _worst(self, activity: str) -> pd.Series:
        return self.stages.iloc[self.stages[activity].argmax()]

    def _is_scan(self, stage: pd.Series) -> bool:
        return bool(stage["read_s"] > 0)

    def _place(self, stage: pd.Series) -> str:
        return f"{label(stage['query'])}'s stage `{stage_name(stage)}`"
