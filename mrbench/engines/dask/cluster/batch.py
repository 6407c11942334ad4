"""Dask on a batch system's nodes: a scheduler on this host, and workers in a pool of nodes."""

import os
import re
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from distributed import Client

from mrbench.cgroups import usable_memory
from mrbench.cluster import whole_nodes
from mrbench.cluster.daemons import Host
from mrbench.cluster.launchers import Launcher
from mrbench.cluster.pool import NodePool, node_pool
from mrbench.cluster.schedulers import SCHEDULERS
from mrbench.cluster.scripts import command_line, node_setup, quote
from mrbench.cluster.site import Site
from mrbench.engines.dask.cluster import probes, ulimits, worker
from mrbench.engines.dask.cluster.base import (
    DaskCluster,
    address_of,
    hosts_of,
    require_matching_versions,
)
from mrbench.engines.dask.cluster.scheduler import own_scheduler
from mrbench.engines.dask.private import cluster_start
from mrbench.progress import Progress


def worker_commands(site: Site, address: str, key_folder: Path, node: str) -> list[str]:
    """Return the shell commands that run one node's Dask workers."""
    options = worker.options(site.workers, site.threads, site.memory // site.workers)
    options += [f"--name={node}", *_start_options(site)]
    if site.interface:
        options.append(f"--interface={site.interface}")

    commands = node_setup(site)
    # Only what the prologue names is meant for this run, and not all that `source ~/.bashrc` sets.
    named = re.findall(r"\bDASK_\w+", "\n".join(site.job_script_prologue))
    for name, value in worker.environment(site.threads, kept=named).items():
        commands.append(f"export {name}={quote(value)}")
    if site.death_timeout:
        commands.append(f"export {cluster_start.PATIENCE_VARIABLE}={site.death_timeout:g}")
    keys = quote(str(key_folder))
    if "\n" in str(key_folder):  # Dask would take such a path for the key itself
        commands.append("""keys=$(mktemp -d) && trap 'rm -rf -- "$scratch" "$keys"' EXIT""")
        commands.append(f'cp -- {keys}/* "$keys" || exit 1')
        keys = '"$keys"'
    quoted = command_line([*site.python, *worker.arguments(site.worker_command), address, *options])
    for_the_shell = ['--local-directory="$scratch"', *worker.tls_options(keys)]
    return [*commands, " ".join([quoted, *for_the_shell, *site.worker_extra_args])]


def _start_options(site: Site) -> list[str]:
    """Return the options that give Python time to start, and soon end a node that is cut off."""
    options = [
        f"--death-timeout={max(site.startup_timeout, site.death_timeout or 0):g}",
        # After a worker has joined, minutes of imports would make it pass for dead.
        "--preload=mrbench.engines.dask.engine",
        # The scheduler may have gone during those minutes, though the nanny has reached it.
        f"--preload={cluster_start.__name__}",
    ]
    return [*options, f"--preload-nanny={cluster_start.__name__}" if site.nanny else "--no-nanny"]


class DaskDaemons:
    """Dask's scheduler and workers, as the `Daemons` of a pool of nodes."""

    def __init__(self, client: Client, site: Site, key_folder: Path) -> None:
        self.client = client
        self.address = site.scheduler_options.contact_address or address_of(client)
        self._site = site
        self._key_folder = key_folder

    def commands(self, node: str) -> list[str]:
        return worker_commands(self._site, self.address, self._key_folder, node)

    def joined(self) -> set[str]:
        workers = Counter(self._node_names().values())
        return {node for node, count in workers.items() if count >= self._site.workers}

    def hosts(self) -> dict[str, Host]:
        names = hosts_of(self.client)
        require_matching_versions(self.client)
        site = self._site
        for address, limits in self.client.run(ulimits.hard_limits, on_error="ignore").items():
            where = names.get(address, address)
            ulimits.require_for_workers(site.workers, site.threads, len(names), limits, where)
        if site.cores_of_job:
            found = self.client.run(psutil.cpu_count, logical=False, on_error="ignore")
            for address, cores in found.items():
                whole_nodes.require_on(site, names.get(address, address), cores)
        memory = self.client.run(usable_memory, on_error="ignore")
        return {
            node: Host(names[address], memory.get(address))
            for address, node in self._node_names().items()
            if address in names
        }

    def _node_names(self) -> dict[str, str]:
        """Return each worker's node by its address. Dask names node1's node1-0, node1-1, ..."""
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return {address: str(each["name"]).partition("-")[0] for address, each in workers.items()}


class BatchCluster(DaskCluster):
    """A Dask cluster whose nodes are replaced when they are lost."""

    def __init__(
        self, pool: NodePool[DaskDaemons], kind: str, workers_per_node: int, progress: Progress
    ) -> None:
        super().__init__(pool.daemons.client, kind, pool.size, pool.size * workers_per_node)
        self.deadline = pool.deadline
        self._pool = pool
        self._workers_per_node = workers_per_node
        self._progress = progress
        self._connected: set[str] = set()  # the workers for which the network was chosen
        self._noted: list[str] = []

    def restore(self) -> None:
        """Return when all the workers are there, and on the fastest network that they share."""
        self._pool.restore()
        self.deadline = self._pool.deadline
        present = set(self.client.nthreads())
        if present != self._connected:
            findings = [*probes.network(self.client), *probes.scratch_drawbacks(self.client)]
            self._connected = present
            for finding in findings:
                if finding.text not in self._noted:
                    self._progress.note(finding.text)
            self._noted = [finding.text for finding in findings]

    def resize(self, nodes: int) -> None:
        """Add or release nodes, and return when the workers are those of the new size."""
        try:
            self._pool.resize(nodes)
        finally:
            self.nodes = self._pool.size
            self.workers = self.nodes * self._workers_per_node
            self.deadline = self._pool.deadline
        super().restore()  # until the workers of the released nodes have left

    def node_seconds(self) -> float:
        return super().node_seconds() + self._pool.node_seconds()

    def describe(self) -> dict[str, Any]:
        return super().describe() | self._pool.describe()


@contextmanager
def batch_cluster(
    site: Site, launcher: Launcher, nodes: int, folder: Path, progress: Progress
) -> Iterator[BatchCluster]:
    """Start Dask on a launcher's nodes. `folder` is the run's own, and they must see it."""
    daemons = partial(_daemons, site, folder / "scheduler.log")
    with node_pool(daemons, site, launcher, nodes, folder, progress) as pool:
        yield BatchCluster(pool, launcher.kind, site.workers, progress)


@contextmanager
def _daemons(site: Site, log: Path, key_folder: Path) -> Iterator[DaskDaemons]:
    with own_scheduler(key_folder, _scheduler_options(site), log) as connect:
        yield DaskDaemons(connect(), site, key_folder)


def _scheduler_options(site: Site) -> dict[str, Any]:
    """Return the options that say where Dask's scheduler listens."""
    options = site.scheduler_options.model_dump(exclude_none=True)
    if SCHEDULERS[site.scheduler].job_variable in os.environ:
        # The others describe the login node, and we are on a compute node.
        options = {key: options[key] for key in ("port", "dashboard_address")}
    if options.keys() & {"host", "interface"}:
        return options
    if site.interface:
        return options | {"interface": site.interface}
    return options | {"host": socket.gethostname()}
