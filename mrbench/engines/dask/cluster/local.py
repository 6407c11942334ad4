"""Worker processes on this machine."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distributed import Client

from mrbench.cluster import keys
from mrbench.cluster.base import Stopwatch
from mrbench.cluster.memory import for_local_workers
from mrbench.cluster.site import WORKER_COMMAND
from mrbench.engines.dask.cluster import processes, worker
from mrbench.engines.dask.cluster.base import DaskCluster
from mrbench.engines.dask.cluster.scheduler import own_scheduler
from mrbench.errors import MrbenchError
from mrbench.files import log_tail, writing_to

_START_S = 300


@contextmanager
def local_cluster(
    workers: int,
    log: Path,
    memory: int | None = None,
    scratch: Path | None = None,
    threads: int = 1,
) -> Iterator[DaskCluster]:
    """Start workers here. They use TLS, since other users of a login node can reach loopback."""
    with Stopwatch(workers) as stopwatch, ExitStack() as stack:
        with writing_to(scratch or Path(tempfile.gettempdir())):
            if scratch:
                scratch.mkdir(parents=True, exist_ok=True)
            private = tempfile.TemporaryDirectory(prefix="mrbench-", dir=scratch)
            folder = Path(stack.enter_context(private)).absolute()
        key_folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="mrbench-keys-"))
        keys.write(Path(key_folder))
        # The workers find the scheduler through a file, so that both can start side by side.
        listening = {"host": "127.0.0.1", "scheduler_file": f"{key_folder}/scheduler.json"}
        connect = stack.enter_context(own_scheduler(Path(key_folder), listening, log))
        options = worker.options(workers, threads, memory or for_local_workers() // workers)
        options += worker.tls_options(key_folder)
        options += [f"--local-directory={folder}", "--host=127.0.0.1"]
        # This also bounds a worker's start, which is slow where many share few cores.
        options.append(f"--death-timeout={min(60 + 5 * workers, _START_S)}")
        options.append(f"--scheduler-file={listening['scheduler_file']}")
        process = stack.enter_context(processes.running(WORKER_COMMAND, options, log, threads))
        client = connect()
        _wait_for(client, workers, process, log)
        cluster = DaskCluster(client, "local", nodes=workers, workers=workers)
        cluster.stopwatches.append(stopwatch)
        yield cluster


def _wait_for(client: Client, workers: int, process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + _START_S
    while len(client.nthreads()) < workers:
        if process.poll() is not None or time.monotonic() > deadline:
            raise MrbenchError(f"the workers did not start.\n{log_tail([log])}")
        time.sleep(0.05)
