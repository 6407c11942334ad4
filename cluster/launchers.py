"""The two ways to start a node's workers: as a job of their own, or inside an allocation."""

import os
import secrets
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from mrbench import signals
from mrbench.cluster import jobs, memory, whole_nodes
from mrbench.cluster.allocation import Allocation
from mrbench.cluster.schedulers import SCHEDULERS, JobHandle, JobState, Request
from mrbench.cluster.schedulers.base import clock
from mrbench.cluster.site import Site
from mrbench.errors import SiteError
from mrbench.files import writing_to
from mrbench.progress import Progress

DEFAULT_WALLTIME = 3600


class Launcher(Protocol):
    """A way to run commands on nodes, which go by the names that their workers carry."""

    kind: str
    #: The nodes that are allocated whether they work or not; 0 if each has a job of its own.
    reserved: int

    def start(self, node: str, commands: list[str]) -> None:
        """Have a node run these shell commands, now or when the queue allows."""

    def states(self, nodes: Sequence[str]) -> list[JobState | None]:
        """Return each node's state, or None where the queue did not answer."""

    def stop(self, nodes: Sequence[str]) -> dict[str, JobState]:
        """End these nodes' commands, and return the last state of each that had its own job."""

    def label(self, node: str) -> str:
        """Return what messages call a node, such as "job 17"."""

    def logs(self, node: str) -> list[Path]:
        """Return the files that have a node's output."""

    def deadline(self, started: float) -> float | None:
        """Return when the walltime of a node that started at this time ends."""


def request_for(site: Site, nodes: int, progress: Progress) -> Request:
    """Return the request for one node's job. Refuse a queue with fewer than `nodes` nodes."""
    for note in site.notes:
        progress.note(note)
    whole_nodes.require_before_queueing(site, progress)
    memory.require_in_jobs(site)
    walltime = site.walltime or DEFAULT_WALLTIME
    if queue := SCHEDULERS[site.scheduler].queue(site):
        if nodes > queue.nodes:
            raise SiteError(
                f"queue {queue.name} has {queue.nodes} nodes, so {nodes} would never start"
            )
        if queue.walltime and queue.walltime < walltime:
            walltime = queue.walltime
            progress.note(f"Walltime is {clock(walltime)}, the limit of queue {queue.name}")
    _warn_of_outages(site, nodes, progress)
    # The suffix tells this run's jobs from all others. PBS allows 15 characters in all.
    request = Request(f"{site.job_name}-{secrets.token_hex(3)}", walltime)
    scheduler = SCHEDULERS[site.scheduler]
    if overruled := scheduler.overruled_variables(scheduler.header(site, request)):
        progress.note(f"Ignoring {', '.join(overruled)}, which would override the job's script")
    return request


def _warn_of_outages(site: Site, nodes: int, progress: Progress) -> None:
    outages = SCHEDULERS[site.scheduler].node_outages(site)
    usable = outages.count(None)
    if usable < min(nodes, len(outages)):
        causes = Counter(filter(None, outages))
        listed = ", ".join(f"{count} {state}" for state, count in causes.items())
        progress.note(
            f"Warning: {usable} of {len(outages)} nodes can take jobs ({listed}), "
            f"and this run needs {nodes}. It will wait until more return"
        )


class QueueLauncher:
    """A launcher that submits one exclusive job for each node."""

    kind = "jobs"
    reserved = 0

    def __init__(self, site: Site, request: Request, folder: Path) -> None:
        self._site = site
        self._request = request
        self._folder = folder
        self._handles: dict[str, JobHandle] = {}

    def start(self, node: str, commands: list[str]) -> None:
        with signals.deferred():  # until the handle is where `stop` looks for it
            self._handles[node] = jobs.submit(
                self._site, self._request, commands, self._folder, node
            )

    def states(self, nodes: Sequence[str]) -> list[JobState | None]:
        return jobs.states([self._handles[node] for node in nodes])

    def stop(self, nodes: Sequence[str]) -> dict[str, JobState]:
        handles = {node: self._handles[node] for node in nodes if node in self._handles}
        last_states = jobs.cancel([*handles.values()], self._folder)
        return {node: last_states[handle] for node, handle in handles.items()}

    def label(self, node: str) -> str:
        return f"job {self._handles[node].id}"

    def logs(self, node: str) -> list[Path]:
        return jobs.log_paths(self._handles[node], jobs.logs_of(self._site, self._folder))

    def deadline(self, started: float) -> float | None:
        return started + self._request.walltime


class StepLauncher:
    """A launcher with one `srun` for each node of an allocation, so that any can be restarted."""

    kind = "allocation"

    def __init__(self, site: Site, allocation: Allocation, folder: Path) -> None:
        self._site = site
        self._allocation = allocation
        self._logs = jobs.logs_of(site, folder)
        self._token = secrets.token_hex(3)
        self._has_stopped = False
        self._free = allocation.hosts()
        self.reserved = len(self._free)
        self._hosts: dict[str, str] = {}
        self._steps: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, node: str, commands: list[str]) -> None:
        if self._has_stopped:  # perhaps because its host died
            alive = self._allocation.hosts()
            self._free = [host for host in self._free if host in alive]
        if not self._free:
            raise SiteError(f"Slurm job {self._allocation.id} has lost a node, and has no spare")
        host = self._free.pop(0)
        command = ["srun", "--nodes=1", "--ntasks=1", "--ntasks-per-node=1", f"--nodelist={host}"]
        # The driver may share the host. Left unsaid, --export follows sbatch's, which may be NONE.
        command += ["--overlap", "--export=ALL", "--cpu-bind=none", "--mpi=none"]
        command += [f"--cpus-per-task={self._allocation.cpus}", f"--job-name={self._site.job_name}"]
        with writing_to(self._logs), signals.deferred():
            self._logs.mkdir(parents=True, exist_ok=True)
            with self.logs(node)[0].open("ab") as log:
                process = subprocess.Popen(
                    # A prologue may set a password, and other users can read a command line.
                    [*command, "bash", "-c", 'eval "$MRBENCH_COMMANDS"'],
                    env=os.environ | {"MRBENCH_COMMANDS": "\n".join(commands)},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,  # Ctrl-C is for the driver, which then ends them
                )
            self._hosts[node] = host
            self._steps[node] = process

    def states(self, nodes: Sequence[str]) -> list[JobState | None]:
        statuses = (self._steps[node].poll() for node in nodes)
        running = JobState("running", "starting")
        return [running if each is None else JobState("ended", f"exit {each}") for each in statuses]

    def stop(self, nodes: Sequence[str]) -> dict[str, JobState]:
        steps = [self._steps[node] for node in nodes if node in self._steps]
        # Last in line, so that a spare goes before a host that failed.
        self._free += [self._hosts[node] for node in nodes if node in self._hosts]
        self._has_stopped = True
        # srun turns SIGTERM into SIGKILL, which would leave scratch files. It passes SIGUSR1 on.
        for sent, wait_s in [(signal.SIGUSR1, 3), (signal.SIGTERM, 30), (signal.SIGKILL, 1)]:
            deadline = time.monotonic() + wait_s
            for process in steps:
                process.send_signal(sent)
            for process in steps:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(deadline - time.monotonic())
        return {}

    def label(self, node: str) -> str:
        return f"the step on {self._hosts[node]}"

    def logs(self, node: str) -> list[Path]:
        return [self._logs / f"step-{self._token}-{node}.log"]

    def deadline(self, started: float) -> float | None:
        return self._allocation.deadline
