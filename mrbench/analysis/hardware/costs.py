"""What the hardware's faults cost a point of a run, as findings of its profile."""

from collections.abc import Iterator

import pandas as pd

from mrbench.analysis import culprits
from mrbench.analysis.findings import Finding
from mrbench.analysis.hardware.diagnosis import faults
from mrbench.analysis.hardware.fault import OF_LINKS, OF_PATHS, Fault, Kind
from mrbench.analysis.hardware.stored import with_executions
from mrbench.records.format import WORK, Work
from mrbench.records.results import Results

_COMPUTING: list[Work] = ["parse", "map", "combine", "partition", "reduce"]
#: For each kind of finding here, the general ones whose advice is wrong if it takes their time.
_REPLACES = {
    "link": ["network", "stragglers"],
    "disk": ["spill", "reading", "stragglers"],
    "cores": ["stragglers"],
}
_EXPLAINS = 0.25  # of a general finding's time, for a culprit to take its place


def with_culprits(
    general: list[Finding],
    results: Results,
    executions: pd.DataFrame,
    stages: pd.DataFrame,
    tasks: pd.DataFrame,
) -> list[Finding]:
    """Add the faults of a point's nodes to its findings, and drop the findings that they explain.

    The frames hold each query's one or two median executions.
    """
    found = list(_culprits(results, executions, stages, tasks))
    if not found:
        return general
    kept = [each for each in general if not _gives_way(each, found, tasks)]
    skews = [each for each in kept if each.kind == "skew"]  # whose shares are of one query
    others = [each for each in kept if each.kind != "skew"]
    return sorted(found + others, key=lambda each: -each.share) + skews


def _culprits(
    results: Results, executions: pd.DataFrame, stages: pd.DataFrame, tasks: pd.DataFrame
) -> Iterator[Finding]:
    """Yield each fault once, with its cost in all the executions for which it was measured."""
    weights = 1 / executions.groupby("query")["query"].transform("size")
    wall = (weights * executions["seconds"]).sum()
    seen: dict[tuple[Kind, tuple[str, ...]], Fault] = {}
    lost = dict.fromkeys(seen, 0.0)
    for measurement, rows in with_executions(results, executions.assign(weight=weights)):
        found = faults(measurement.links, measurement.hosts)
        for _, row in rows.iterrows() if found else ():
            own_stages, own_tasks = (
                each[each["execution"] == row["execution"]] for each in (stages, tasks)
            )
            for fault, seconds in _Execution(row, own_stages, own_tasks).costs(found).items():
                key = fault.kind, fault.hosts
                seen.setdefault(key, fault)
                lost[key] = lost.get(key, 0) + row["weight"] * seconds
    for key, fault in seen.items():
        share = float(lost[key] / wall)
        cost = f"about {share:.0%}" if share >= 0.01 else "under 1%"
        observation = f"{fault.observation} Here that costs {cost} of the time."
        yield Finding(_kind(fault), share, observation, fault.advice, fault.hosts)


def _kind(fault: Fault) -> str:
    if fault.kind in OF_LINKS:
        return "link"
    return "cores" if fault.kind in ("core", "cores") else "disk"


def _gives_way(finding: Finding, found: list[Finding], tasks: pd.DataFrame) -> bool:
    if finding.kind == "host":
        return not _slow_by_itself(finding, found, tasks)
    explained = sum(each.share for each in found if finding.kind in _REPLACES[each.kind])
    return explained > _EXPLAINS * finding.share


def _slow_by_itself(finding: Finding, found: list[Finding], tasks: pd.DataFrame) -> bool:
    """Say whether a host that was slow in the run is so for a reason that no fault gives.

    Behind a bad link, healthy hosts spend longer on sending. And the host with that link computes
    while the others wait, so it is no measure for them.
    """
    if any(each.kind != "link" and each.hosts == finding.hosts and each.share for each in found):
        return False
    links = [each for each in found if each.kind == "link"]
    if not links:
        return True
    cut_off = [each.hosts[0] for each in links if len(each.hosts) == 1]
    peers = tasks[~tasks["host"].isin(cut_off)]
    return any(each.name in finding.hosts for each in culprits.slow_hosts(peers, _COMPUTING))


class _Execution:
    """One execution's records, from which to tell the wall time that each fault added."""

    def __init__(self, row: pd.Series, stages: pd.DataFrame, tasks: pd.DataFrame) -> None:
        self._row = row
        self._stages = stages
        self._tasks = tasks

    def costs(self, found: list[Fault]) -> dict[Fault, float]:
        """Return the seconds that each fault costs, of those that are on this execution's hosts."""
        hosts = set(self._tasks["host"])
        found = [each for each in found if not hosts.isdisjoint(each.hosts)]
        links = {each: self._on_the_way(each) for each in found if each.kind in OF_LINKS}
        disks = {each: self._writing(each) for each in found if each.kind == "scratch"}
        costs = _within(links, self._row["wait_s"]) | _within(disks, self._row["spill_s"])
        return {each: costs[each] if each in costs else self._working(each) for each in found}

    def _on_the_way(self, fault: Fault) -> float:
        """Return how much longer its bytes take than a healthy host's, if all send alike."""
        hosts = self._row["hosts"]
        of_host = self._stages["bytes_crossed"].sum() / hosts
        through_it = of_host / max(hosts - 1, 1) if fault.kind in OF_PATHS else of_host
        return self._delay(fault, through_it, of_host)

    def _writing(self, fault: Fault) -> float:
        of_host = self._stages["bytes_shuffled"].sum() / self._row["hosts"]
        return self._delay(fault, of_host, of_host)

    def _delay(self, fault: Fault, through_it: float, through_others: float) -> float:
        if not fault.rate:
            return float(self._row["seconds"]) if through_it else 0.0
        return max(0.0, through_it / fault.rate - through_others / fault.usual)

    def _working(self, fault: Fault) -> float:
        """Return the time that its hosts took beyond their peers', and others' wait for that."""
        activities: list[Work] = ["read"] if fault.kind == "reading" else _COMPUTING
        speeds = culprits.host_speeds(self._tasks, activities)
        if speeds.empty:
            return 0.0
        own = speeds[speeds.index.isin(fault.hosts)]
        extra = (own["work"] - own["expected"]).clip(lower=0)
        all_work = culprits.host_speeds(self._tasks, WORK)["work"][own.index]
        return float((extra * (1 + own["kept_idle_s"] / all_work)).sum() / self._row["slots"])


def _within(delays: dict[Fault, float], spent: float) -> dict[Fault, float]:
    """Share out the longest delay, since they overlap, up to the time that was in fact spent."""
    total = sum(delays.values())
    if not total:
        return delays
    lost = min(max(delays.values()), spent)
    return {fault: lost * delay / total for fault, delay in delays.items()}
