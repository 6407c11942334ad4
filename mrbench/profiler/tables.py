"""From the workers' journals to an execution's tasks, its stages and its split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from mrbench.profiler import order
from mrbench.profiler.accounting import account
from mrbench.profiler.journal import ENTRIES, SPANS, Pages
from mrbench.profiler.order import StageSpec
from mrbench.records.format import ACTIVITIES, COMPONENTS, IN_TASKS, STAGE, TASK, TRAFFIC, VOLUME

_TIMES = ["start", "work_start", "work_end", "end"]
_NAME = ["step", "job", "kind", "input"]


@dataclass
class TaskRecords:
    """All that was recorded of an execution. Times count from the moment its clock started."""

    seconds: float = 0.0
    planned: float = 0.0  # the files were divided into splits
    submitted: float = 0.0
    done: float = 0.0  # the driver knew that the answer was there to fetch
    start: float = 0.0  # that moment, by the journals' clock
    links: Sequence[StageSpec] = ()
    journals: Mapping[str, Pages] = field(default_factory=dict)  # by worker


@dataclass(frozen=True)
class Tables:
    tasks: pd.DataFrame
    stages: pd.DataFrame
    split: dict[str, float]  # the wall time by activity and by component, as the mean slot spent it


def tabulate(
    evidence: TaskRecords, hosts: Mapping[str, str], slots: int, others: Sequence[TaskRecords] = ()
) -> Tables:
    """`others` are executions of the same sitting, whose tasks may have taken the slots."""
    tasks, spans = _gather(evidence, "entries", ENTRIES), _gather(evidence, "spans", SPANS)
    if tasks.empty:
        return Tables(TASK.empty_table().to_pandas(), STAGE.empty_table().to_pandas(), {})
    tasks = _placed(tasks, evidence.links, hosts)
    began = max(evidence.planned, min(evidence.submitted, tasks["start"].min()))
    ended = max(evidence.done, tasks["end"].max())

    inputs, previous = order.last_inputs(tasks, evidence.links), order.previous_on_slot(tasks)
    tasks["ready"] = np.minimum(np.append(tasks["end"], began)[inputs], tasks["start"])
    tasks["critical_s"] = order.critical_seconds(tasks, inputs, previous, began)
    foreign = _foreign(evidence, others, began, ended)
    everyones = pd.concat([tasks, foreign], ignore_index=True) if len(foreign) else tasks
    idleness, theirs = account(everyones, spans, slots, (began, ended)).parted(len(tasks))
    tasks[IN_TASKS] = tasks.reindex(columns=IN_TASKS).add(idleness.inside, fill_value=0)[IN_TASKS]
    tasks["kept_idle_s"] = idleness.caused

    shares = _charges(tasks, idleness.before, slots) / slots
    split = shares[ACTIVITIES].sum()
    split["plan_s"], split["graph_s"] = evidence.planned, began - evidence.planned
    split["contention_s"] = (theirs + (foreign["end"] - foreign["start"]).sum()) / slots
    split["wait_s"] += evidence.seconds - evidence.done
    split["unexplained_s"] = evidence.seconds - split.sum()
    whole = _with_components(split.to_frame().T).iloc[0]
    return Tables(tasks, _stages(tasks, _with_components(shares)), dict(whole))


def _gather(evidence: TaskRecords, part: str, schema: pa.Schema) -> pd.DataFrame:
    tables = {worker: getattr(pages, part) for worker, pages in evidence.journals.items()}
    rows: pd.DataFrame = pa.concat_tables([schema.empty_table(), *tables.values()]).to_pandas()
    rows["worker"] = np.repeat(list(tables), [len(each) for each in tables.values()])
    if part == "entries":  # one that never began to work was blocked throughout
        rows.loc[rows["work_start"] == 0, ["work_start", "work_end"]] = rows["end"]
    rows[rows.columns.intersection(_TIMES)] -= evidence.start
    return rows.sort_values("start", ignore_index=True)


def _foreign(
    own: TaskRecords, others: Sequence[TaskRecords], began: float, ended: float
) -> pd.DataFrame:
    """Other executions' tasks, as far as they lie between these times of ours."""
    meanwhile = (
        _gather(replace(each, start=own.start), "entries", ENTRIES)[
            ["worker", "slot", "start", "end"]
        ]
        for each in others
        if each is not own and -each.seconds < each.start - own.start < own.seconds
    )
    rows = pd.concat([*meanwhile] or [pd.DataFrame({"start": [], "end": []})], ignore_index=True)
    rows[["start", "end"]] = rows[["start", "end"]].clip(began, ended)
    rows = rows[rows["end"] > rows["start"]]
    return rows.assign(ready=rows["start"], work_start=rows["start"], work_end=rows["end"])


def _placed(
    tasks: pd.DataFrame, links: Sequence[StageSpec], hosts: Mapping[str, str]
) -> pd.DataFrame:
    tasks = tasks.join(pd.DataFrame(map(vars, links)).rename(columns={"tasks": "width"}), on="link")
    return tasks.assign(
        host=tasks["worker"].map(hosts).astype("str"),
        kind=tasks["phase"].where(tasks["phase"].isin(["map", "reduce"]), "shuffle"),
        seconds=tasks["end"] - tasks["start"],
        retried=tasks.duplicated(["link", "index"], keep="last"),
    )


def _charges(tasks: pd.DataFrame, before: pd.DataFrame, slots: int) -> pd.DataFrame:
    """The slot-seconds that each task answers for."""
    retried = tasks["retried"]
    own = tasks[IN_TASKS].mul(~retried, axis="index")
    narrow = tasks["width"] < slots
    return (
        own.add(before, fill_value=0)
        .assign(
            retry_s=tasks["seconds"] * retried,
            straggler_s=tasks["kept_idle_s"] * ~narrow,
            idle_s=tasks["kept_idle_s"] * narrow,
        )
        .reindex(columns=ACTIVITIES, fill_value=0.0)
        .assign(unexplained_s=(tasks["seconds"] - own.sum(axis="columns")).mask(retried, 0.0))
    )


def _with_components(shares: pd.DataFrame) -> pd.DataFrame:
    return shares.assign(**{name: shares[parts].sum(axis=1) for name, parts in COMPONENTS.items()})


def _stages(tasks: pd.DataFrame, shares: pd.DataFrame) -> pd.DataFrame:
    """A row for each map, shuffle and reduce of each job."""
    counts, sending = ~tasks["retried"], tasks["phase"] == "send"
    sums = pd.concat([shares, tasks[[*VOLUME, *TRAFFIC]].mul(counts, axis="index")], axis=1)
    sums = sums.assign(
        tasks=counts,
        retried=~counts,
        busy_s=tasks["seconds"],
        cpu_s=tasks["cpu_s"],
        critical_s=tasks["critical_s"],
        bytes_shuffled=sums["bytes_out"] * sending,
    )
    names = tasks.assign(input=tasks["input"].where(tasks["kind"] == "map", ""))[_NAME]
    keys = [names[name] for name in _NAME]
    rows = sums.groupby(keys).sum()
    rows = rows.join(
        tasks.assign(largest=tasks["rows_in"] * counts)
        .groupby(keys)
        .agg(
            key=("key", "first"),
            start=("start", "min"),
            end=("end", "max"),
            peak_memory=("peak_memory", "max"),
            largest=("largest", "max"),
        )
    ).reset_index()
    rows["seconds"] = rows["end"] - rows["start"]
    rows["crossed_share"] = rows["bytes_crossed"] / (rows["bytes_shuffled"] + rows["bytes_fetched"])
    rows["skew"] = (rows["largest"] * rows["tasks"] / rows["rows_in"]).where(
        rows["kind"] == "reduce"
    )
    return rows.sort_values(["step", "job", "start"], ignore_index=True)
