"""How every worker that we start is set up, on this machine or on a node."""

from collections.abc import Iterable

from distributed import Worker

from mrbench.engines.dask.cluster import worker_main

COMMAND = "distributed.cli.dask_worker"
# Dask opens an HTTP port even with no dashboard, by default on every interface.
HTTP_ADDRESS = "127.0.0.1:0"
WITHOUT_HTTP = ["--no-dashboard", f"--dashboard-address={HTTP_ADDRESS}", f"--preload={__name__}"]


def dask_setup(worker: Worker) -> None:
    """Close a worker's HTTP port. Dask calls this at its start, before any request is read."""
    worker.services.pop("dashboard").stop()


def arguments(command: str = COMMAND) -> list[str]:
    """Give Python's arguments to run a worker command, which is a module, under our settings."""
    return ["-m", worker_main.__name__, command]


def options(processes: int, threads: int, memory: int) -> list[str]:
    """For Dask's worker command."""
    return [
        f"--nworkers={processes}",
        f"--nthreads={threads}",
        f"--memory-limit={memory}",
        *WITHOUT_HTTP,
    ]


def environment(threads: int, kept: Iterable[str] = ()) -> dict[str, str]:
    """`kept` names the only DASK_ variables that the workers are to obey."""
    return {
        worker_main.KEPT_VARIABLE: " ".join(kept),
        # A pool would lend a worker cores that it was not given. Arrow runs in the task's thread.
        "POLARS_MAX_THREADS": str(threads),
        "OMP_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "ARROW_IO_THREADS": "1",
        # A table that came over the network may be misaligned; by default Arrow only complains.
        "ACERO_ALIGNMENT_HANDLING": "reallocate",
        # Under Dask's 64 kB, each shuffle block is faulted in anew, for a tenth of the time.
        "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
        "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    }
