"""How every worker that we start is set up, on this machine or on a node."""

from distributed import Worker

LEAST_MEMORY = 512 << 20  # the libraries alone take half of this
ENOUGH_MEMORY = 10**9
# Dask opens an HTTP port even with no dashboard, by default on every interface.
HTTP_ADDRESS = "127.0.0.1:0"
WITHOUT_HTTP = ["--no-dashboard", f"--dashboard-address={HTTP_ADDRESS}", f"--preload={__name__}"]


def dask_setup(worker: Worker) -> None:
    """Close a worker's HTTP port. Dask calls this at its start, before any request is read."""
    worker.services.pop("dashboard").stop()


def options(processes: int, threads: int, memory: int) -> list[str]:
    """For Dask's worker command."""
    return [
        f"--nworkers={processes}",
        f"--nthreads={threads}",
        f"--memory-limit={memory}",
        *WITHOUT_HTTP,
    ]


def environment(threads: int) -> dict[str, str]:
    return {
        # A pool would lend a worker cores that it was not given. Arrow runs in the task's thread.
        "POLARS_MAX_THREADS": str(threads),
        "OMP_NUM_THREADS": "1",
        "ARROW_IO_THREADS": "1",
        # A table that came over the network may be misaligned; by default Arrow only complains.
        "ACERO_ALIGNMENT_HANDLING": "reallocate",
        # Dask's sampling profiler interrupts tasks a hundred times a second.
        "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
        # A paused one-thread worker runs nothing that could free memory, so it never resumes.
        "DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "False",
        # Dask's 1 GiB of blocks waiting to be sent could fill a small worker by itself.
        "DASK_DISTRIBUTED__P2P__COMM__BUFFER": "100MiB",
        # Under Dask's 64 kB, each shuffle block is faulted in anew, for a tenth of the time.
        "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
        "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    }
