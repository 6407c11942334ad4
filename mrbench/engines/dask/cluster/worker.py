"""How every worker that we start is set up, on this machine or on a node."""

from collections.abc import Iterable

from mrbench.cluster.keys import CERTIFICATE, KEY
from mrbench.cluster.site import HTTP_ADDRESS, WORKER_COMMAND
from mrbench.engines.dask.cluster import worker_main
from mrbench.engines.dask.private.cluster_tls import PRELOAD
from mrbench.engines.dask.private.cluster_workers import PREPARE_WORKER

WITHOUT_HTTP = ["--no-dashboard", f"--dashboard-address={HTTP_ADDRESS}", PREPARE_WORKER]


def arguments(command: str = WORKER_COMMAND) -> list[str]:
    """Return Python's arguments to run a worker command, which is a module, under our settings."""
    return ["-m", worker_main.__name__, command]


def options(processes: int, threads: int, memory: int) -> list[str]:
    """Return the options of Dask's worker command. `memory` is each process's limit."""
    return [
        f"--nworkers={processes}",
        f"--nthreads={threads}",
        f"--memory-limit={memory}",
        *WITHOUT_HTTP,
    ]


def environment(threads: int, kept: Iterable[str] = ()) -> dict[str, str]:
    """Return the workers' variables. `kept` names the only DASK_ ones that they are to obey."""
    return {
        worker_main.KEPT_VARIABLE: " ".join(kept),
        # A pool would lend a worker cores that it was not given. Arrow runs in the task's thread.
        "POLARS_MAX_THREADS": str(threads),
        "TOKIO_WORKER_THREADS": str(threads),  # of HDFS's client
        "OMP_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "ARROW_IO_THREADS": "1",
        # A table that came over the network may be misaligned; by default Arrow only complains.
        "ACERO_ALIGNMENT_HANDLING": "reallocate",
        # Under Dask's 64 kB, each shuffle block is faulted in anew, for a tenth of the time.
        "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
        "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
        # Arrow's allocator gives freed memory back after 1,000 ms, only to fault it in again.
        "MIMALLOC_PURGE_DELAY": "10000",
    }


def tls_options(key_folder: str) -> list[str]:
    """Return the TLS options of Dask's worker command."""
    files = {"ca-file": CERTIFICATE, "cert": CERTIFICATE, "key": KEY}
    return [*(f"--tls-{option}={key_folder}/{file}" for option, file in files.items()), *PRELOAD]
