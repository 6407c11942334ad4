"""What each host has to be measured, and the calls by which that is done."""

import operator
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from mrbench.cluster.scratch import IN_MEMORY, LOCAL_DISKS
from mrbench.engines.base import Engine
from mrbench.experiment.hardware.cores import CorePlan, plan_cores
from mrbench.resources import Resources
from mrbench.storage.mounts import mounts_of

T = TypeVar("T")

SURVEY = "Survey"

_MOST_STREAMS = 8  # of reading or writing, on one host
_PATIENCE_S = 10  # for a call, beyond the time that it should take
_STUCK_S = 2  # beyond the time that it should take, after which a call is more than late
_PATIENCE_SHARE = 0.75  # of the time that is left, so that one stuck host leaves the others some


@dataclass(frozen=True)
class Node:
    """A host as it sees itself."""

    #: Equal for hosts that are containers on one machine.
    machine: str
    resources: Resources
    cores: CorePlan
    #: The types of file system.
    scratch_type: str
    data_type: str | None

    @property
    def streams(self) -> int:
        """The number of files that it reads or writes at once."""
        return min(self.resources.threads, _MOST_STREAMS)

    def device(self, file_system: str | None) -> Hashable:
        """Return what is equal for hosts that may share the devices under such a file system."""
        return self.machine if file_system in (*LOCAL_DISKS, *IN_MEMORY) else "a file server"


class Nodes:
    """An engine's hosts, until a deadline."""

    def __init__(self, engine: Engine, data: Path | None, deadline: float) -> None:
        """`data` is any path on the data's file system."""
        self.deadline = deadline
        #: By what was to be measured: each host that could not do that, and why.
        self.failures: defaultdict[str, dict[str, str]] = defaultdict(dict)
        #: By what was to be measured: the hosts that gave no answer in ample time.
        self.stuck: defaultdict[str, set[str]] = defaultdict(set)
        self._engine = engine
        self._hosts = dict(sorted(engine.hosts().items()))
        workers = defaultdict(list)
        for worker in engine.workers.values():
            workers[worker["host"]].append(worker)
        surveys = {
            name: partial(_survey, *_cpus_of(workers[name]), host.resources, data)
            for name, host in self._hosts.items()
        }
        #: Those that answer.
        self.by_name = self.call(SURVEY, surveys, 0)

    @property
    def seconds_left(self) -> float:
        return max(0, self.deadline - time.monotonic())

    def call(self, what: str, calls: Mapping[str, Callable[[], T]], seconds: float) -> dict[str, T]:
        """Make each host's call at once, and return the results of those that do not fail."""
        spare = self.seconds_left - seconds
        if spare <= 0:
            return {}
        patience = seconds + min(_PATIENCE_S, _PATIENCE_SHARE * spare)
        by_worker = {self._hosts[host].worker: call for host, call in calls.items()}
        replies = self._engine.call_each(operator.call, by_worker, patience)
        results = {}
        for host in calls:
            reply = replies[self._hosts[host].worker]
            if isinstance(reply, Exception):
                self.failures[what].setdefault(host, str(reply) or repr(reply))
                if isinstance(reply, TimeoutError) and patience >= seconds + _STUCK_S:
                    self.stuck[what].add(host)
            else:
                results[host] = reply
        return results


def _cpus_of(workers: list[dict[str, Any]]) -> tuple[str, list[int], int]:
    """Return a host's machine, the CPUs of its workers, and the threads that can run at once."""
    cpus = sorted({cpu for each in workers for cpu in each["affinity"] or []})
    limits = [sum(each["threads"] for each in workers), len(cpus) or workers[0]["usable_cores"]]
    # Only a quota on CPU time leaves a worker fewer usable cores than its affinity has.
    limits += [
        each["usable_cores"]
        for each in workers
        if each["usable_cores"] < len(each["affinity"] or [])
    ]
    return workers[0]["machine"], cpus, min(limits)


def _survey(
    machine: str, cpus: list[int], threads: int, resources: Resources, data: Path | None
) -> Node:
    scratch, *of_data = mounts_of([resources.scratch, *filter(None, [data])])
    data_type = of_data[0].type if of_data else None
    return Node(machine, resources, plan_cores(cpus, threads), scratch.type, data_type)
