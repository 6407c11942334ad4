"""Workers on N distinct hosts of a batch cluster: waits for them, and replaces lost ones."""

import itertools
import os
import socket
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from distributed import Client

from mrbench import signals
from mrbench.cluster import memory
from mrbench.cluster.jobs import KEYS_PREFIX
from mrbench.cluster.launchers import Launcher
from mrbench.cluster.node import Node
from mrbench.cluster.schedulers import SCHEDULERS, JobState
from mrbench.cluster.schedulers.base import clock
from mrbench.cluster.scripts import DEADLINE_VARIABLE, worker_commands
from mrbench.cluster.site import Site
from mrbench.engines.dask.cluster import tls
from mrbench.engines.dask.cluster.base import (
    DaskCluster,
    address_of,
    hosts_of,
    own_scheduler,
    require_matching_versions,
)
from mrbench.errors import MrbenchError, SiteError, root_cause
from mrbench.files import log_tail, writing_to
from mrbench.progress import Progress

_GOODBYE_S = 3
_LEAVING_S = 30
_SILENCE_S = 900  # from a batch system, which may be restarting


class BatchCluster(DaskCluster):
    def __init__(
        self,
        client: Client,
        site: Site,
        launcher: Launcher,
        nodes: int,
        keys: Path,
        progress: Progress,
    ) -> None:
        super().__init__(client, launcher.kind, nodes, nodes * site.workers)
        self._site, self._launcher, self._keys, self._progress = site, launcher, keys, progress
        self._address = site.scheduler_options.contact_address or address_of(client)
        self._own_end = float(os.environ.get(DEADLINE_VARIABLE, 0))
        self._nodes: list[Node] = []
        self._former_nodes: list[Node] = []
        self._names = (f"node{number}" for number in itertools.count(1))

    def restore(self) -> None:
        if self._short_nodes():
            self._wait()
        hosts = hosts_of(self.client)
        self._require_distinct_hosts(hosts)
        require_matching_versions(self.client)
        memory.require_room_on_nodes(self.client, self._site, hosts)
        ends = [self._launcher.deadline(node.running.since) for node in self._nodes]
        self.deadline = min(filter(None, [*ends, self._own_end]), default=None)

    def resize(self, nodes: int) -> None:
        """If new nodes are not waited for to the end, they are given up."""
        if 0 < self._launcher.reserved < nodes:
            raise SiteError(f"this Slurm job has only {self._launcher.reserved} nodes")
        kept = min(self.nodes, nodes)
        try:
            self._shrink_to(nodes)
            self.restore()
        except BaseException:
            self._shrink_to(kept)
            raise
        super().restore()  # until the workers of those given back have left

    def _shrink_to(self, nodes: int) -> None:
        with signals.deferred():
            self.nodes, self.workers = nodes, nodes * self._site.workers
            self._give_back(self._nodes[nodes:])

    def _give_back(self, nodes: list[Node]) -> None:
        self._stop(nodes)
        self._former_nodes += nodes
        self._nodes = [node for node in self._nodes if node not in nodes]

    def _stop(self, nodes: list[Node]) -> None:
        endings = self._launcher.stop([node.name for node in nodes])
        for node in nodes:
            node.time_by(endings.get(node.name))
            node.running.stop()

    def _look_at(self, nodes: list[Node]) -> list[JobState | None]:
        states = self._launcher.states([node.name for node in nodes])
        for node, state in zip(nodes, states, strict=True):
            node.time_by(state)
        return states

    def held(self) -> float:
        if self._launcher.reserved:  # the job that we run in has the nodes, and a stopwatch
            return super().held()
        return super().held() + sum(node.held() for node in self._former_nodes + self._nodes)

    def describe(self) -> dict[str, Any]:
        jobs = [self._launcher.label(node.name) for node in self._nodes]
        return super().describe() | {"site": self._site.model_dump(mode="json"), "jobs": jobs}

    def release(self, failure: BaseException | None) -> None:
        """Once the scheduler has closed, give the jobs a moment to clean up and end."""
        leaving = [node for node in self._nodes if node.has_worked]
        deadline = time.monotonic() + _GOODBYE_S
        while time.monotonic() < deadline and any(
            state and state.phase == "running" for state in self._look_at(leaving)
        ):
            time.sleep(0.5)
        try:
            self._stop(self._nodes)
        except MrbenchError as stuck:
            if failure is None:
                raise
            failure.add_note(str(stuck))  # beside what ended the run, and not in its place

    def _wait(self) -> None:
        began = next_look = time.time()
        self._progress.note(f"Workers will connect to {self._address}")
        with self._progress.bar("Waiting for nodes", self.nodes) as update:
            while short := self._short_nodes():
                # Some systems end a job with SIGKILL, which would leave the workers' jobs queued.
                if self._own_end and time.time() > self._own_end - _LEAVING_S:
                    raise SiteError(f"this job's walltime ends, and nodes wait: {_summary(short)}")
                if time.time() >= next_look:
                    for node, state in zip(short, self._look_at(short), strict=True):
                        self._review(node, state, began)
                    update(self.nodes - len(short), _summary(short))
                    # Ever more seldom, to spare the batch system during a long wait.
                    next_look = time.time() + min(30, 1 + (time.time() - began) / 20)
                time.sleep(0.2)
        if SCHEDULERS[self._site.scheduler].reports_elapsed:
            self._look_at(self._nodes)  # some may have started since the last look

    def _short_nodes(self) -> list[Node]:
        """Those that lack workers, after starting any that are missing altogether."""
        while len(self._nodes) < self.nodes:
            if not (self._keys / tls.KEY).exists():
                raise MrbenchError("this run has been cancelled")
            self._nodes.append(node := Node(next(self._names)))
            commands = worker_commands(self._site, self._address, self._keys, node.name)
            self._launcher.start(node.name, commands)
        present = Counter(self._node_names().values())
        for node in self._nodes:
            if present[node.name] >= self._site.workers:
                node.saw_its_workers()
        return [node for node in self._nodes if present[node.name] < self._site.workers]

    def _node_names(self) -> dict[str, str]:
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return {address: str(each["name"]).partition("-")[0] for address, each in workers.items()}

    def _review(self, node: Node, state: JobState | None, began: float) -> None:
        """Go on waiting for a node that lacks workers, or replace it, or give up."""
        site, now, before = self._site, time.time(), node.state
        node.state, node.heard = state, now if state else node.heard
        if state is None:
            if now - max(began, node.heard) > min(_SILENCE_S, site.queue_timeout):
                label, logs = self._launcher.label(node.name), self._launcher.logs(node.name)
                raise SiteError(
                    f"{site.scheduler} does not answer about {label}.\n{log_tail(logs)}"
                )
        elif state.phase == "waiting":
            node.short_since = None
            if now - began > site.queue_timeout:
                raise SiteError(
                    f"{self._launcher.label(node.name)} did not start within queue_timeout, "
                    f"{clock(site.queue_timeout)}. The queue says: {_summary([node])}"
                )
        elif state.phase == "running":
            node.short_since = node.short_since or now
            if now - node.short_since > site.startup_timeout:
                self._give_up_on(node, None)
        # Believed at the second look: a new job may not be listed yet, nor a dead one's log back.
        elif before and before.phase == state.phase:
            self._give_up_on(node, state)

    def _give_up_on(self, node: Node, ending: JobState | None) -> None:
        """A node that has worked is replaced. One that never did would only fail again."""
        label = self._launcher.label(node.name)
        if not node.has_worked:
            tail = log_tail(self._launcher.logs(node.name))
            if ending is None:
                fault = (
                    f"ran for startup_timeout, {self._site.startup_timeout:g} s{self._no_route()}"
                )
            elif "timed out" in tail.lower():
                fault = f"ran{self._no_route()}"
            else:
                fault = f"ended at its start: {ending.text}"
            raise SiteError(f"{label} {fault}.\n{tail}")
        self._progress.note(f"Replacing {label}, which has lost workers")
        self._give_back([node])
        # A held cluster's job may have ended so long ago that the queue has forgotten it.
        deadline = self._launcher.deadline(node.running.since)
        if deadline and ending and ending.elapsed is None:
            node.running.until = min(node.running.stop(), deadline)

    def _no_route(self) -> str:
        ours, theirs = self._site.scheduler_options.interface, self._site.interface
        return (
            f", and its workers did not connect to {self._address} as they must. Check `interface` "
            f"(now {theirs or 'unset'}) and `scheduler_options: interface` (now {ours or 'unset'})"
        )

    def _require_distinct_hosts(self, hosts: dict[str, str]) -> None:
        names, sharers = self._node_names(), defaultdict(set)
        for address, host in hosts.items():
            if address in names:
                sharers[host].add(self._launcher.label(names[address]))
        for host, labels in sharers.items():
            if len(labels) > 1:
                raise SiteError(
                    f"{' and '.join(sorted(labels))} are on one host, {host}, so this would not "
                    f"measure {self.nodes} nodes: have the site's jobs ask for whole nodes"
                )


def _summary(nodes: list[Node]) -> str:
    said = Counter(node.state.text if node.state else "no answer from the queue" for node in nodes)
    return ", ".join(f"{count} {words}" for words, count in said.items())


@contextmanager
def batch_cluster(
    site: Site, launcher: Launcher, nodes: int, folder: Path, progress: Progress
) -> Iterator[BatchCluster]:
    """`folder` is the run's own, and the nodes must see it."""
    memory.note_if_tight(site.memory // site.workers, progress)
    scheduler, cluster, failure = ExitStack(), None, None
    keys = _key_folder(site, folder)
    try:
        client = _listen(scheduler, site, keys)
        cluster = BatchCluster(client, site, launcher, nodes, keys.resolve(), progress)
        cluster.restore()
        yield cluster
    except BaseException as error:
        failure = error
        raise
    finally:
        # A second Ctrl-C must not leave jobs behind, nor may one step's failure skip the next.
        with signals.deferred(), ExitStack() as steps:
            if cluster:
                steps.callback(cluster.release, failure)
            steps.callback(tls.remove_keys, keys)
            scheduler.close()


def _key_folder(site: Site, folder: Path) -> Path:
    """In the run's folder, or linked from there, where `mrbench cancel` finds it."""
    parent = site.shared_temp_directory or folder.absolute()
    with writing_to(parent):
        keys = Path(tempfile.mkdtemp(prefix=KEYS_PREFIX, dir=parent))
        if not (folder / keys.name).exists():
            (folder / keys.name).symlink_to(keys)
    return folder.absolute() / keys.name


def _listen(stack: ExitStack, site: Site, keys: Path) -> Client:
    options = site.scheduler_options.model_dump(exclude_none=True)
    if SCHEDULERS[site.scheduler].job_variable in os.environ:
        # These describe the login node, and we are on a compute node.
        options = {k: v for k, v in options.items() if k in ("port", "dashboard_address")}
    if not options.keys() & {"host", "interface"}:
        options |= (
            {"interface": site.interface} if site.interface else {"host": socket.gethostname()}
        )
    try:
        return stack.enter_context(own_scheduler(keys, **options))
    except RuntimeError as error:
        cause = root_cause(error)
        raise SiteError(f"cannot listen for workers on {socket.gethostname()}: {cause}") from None
