"""Small trials of what a run needs from its nodes, each reported in a sentence."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from distributed import Client, Worker
from rich.filesize import decimal as readable

from mrbench.engines.dask.cluster.base import hosts_of
from mrbench.engines.dask.private import cluster_workers
from mrbench.files import writing_to


@dataclass(frozen=True)
class Finding:
    """The outcome of one trial, and the sentence that reports it."""

    passed: bool
    text: str


def peers(client: Client) -> Finding:
    """Try whether each worker can call one worker on every host."""
    hosts = hosts_of(client)
    targets = {host: address for address, host in hosts.items()}
    for address, missed in client.run(cluster_workers.unreachable, list(targets.values())).items():
        if missed:
            target = missed[0]
            text = f"{hosts[address]} cannot reach the worker on {hosts[target]} at {target}"
            return Finding(False, f"{text}: check `interface`, and firewalls between nodes")
    if len(targets) == 1:
        return Finding(True, "Workers reach each other on one node; --nodes 2 tries the network")
    return Finding(True, f"Workers reach each other across {len(targets)} nodes")


def data(client: Client, sizes: dict[Path, int], folder: Path) -> Finding:
    """Try whether the nodes see files of these sizes."""
    if fault := _first_fault(client, _read, sizes):
        return Finding(False, f"{fault}: the data must be on a file system that the nodes share")
    return Finding(True, f"Nodes can read the data in {folder}")


def _read(sizes: dict[Path, int]) -> None:
    for path, size in sizes.items():
        with path.open("rb") as file:
            if file.seek(0, os.SEEK_END) != size:
                raise OSError(f"{path} is another file here")


def cache(client: Client, folder: Path) -> Finding:
    """Try whether the nodes see the folder for generated data, and can write to it."""
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        marker = tempfile.TemporaryDirectory(prefix=".check-", dir=folder.absolute())
    with marker as name:
        if fault := _first_fault(client, _write, Path(name)):
            return Finding(False, f"{fault}: set `cache` to a folder that the nodes share")
    return Finding(True, f"Nodes can see and write generated data in {folder}")


def scratch(client: Client) -> Finding:
    """Try whether the workers can write scratch files, and report the least free space."""
    if fault := _first_fault(client, _write_scratch):
        return Finding(False, f"{fault}: set `local_directory` to a disk on the node")
    free, folder = min(client.run(cluster_workers.in_thread, _free_scratch).values())
    return Finding(True, f"Nodes can write scratch files; {readable(free)} is free in {folder}")


def _write(folder: Path) -> None:
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(bytes(1 << 20))
        file.flush()
        os.fsync(file.fileno())


def _write_scratch(dask_worker: Worker) -> None:
    _write(Path(dask_worker.local_directory))


def _free_scratch(dask_worker: Worker) -> tuple[int, Path]:
    folder = Path(dask_worker.local_directory)
    return shutil.disk_usage(folder).free, folder.parents[2]  # above Dask's folders and our own


def _first_fault(client: Client, *call: object) -> str | None:
    """Call a function on every worker, and return the first error with its host."""
    hosts = hosts_of(client)
    replies = client.run(cluster_workers.in_thread, *call, on_error="return")
    for address, error in replies.items():
        if error:
            return f"On {hosts[address]}, {error}"
    return None
