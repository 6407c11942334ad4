"""Worker processes on this machine."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from distributed import Client

from mrbench.cluster import keys
from mrbench.cluster.base import Stopwatch
from mrbench.cluster.memory import for_local_workers
from mrbench.engines.dask.cluster import worker
from mrbench.engines.dask.cluster.base import DaskCluster, address_of, own_scheduler
from mrbench.errors import MrbenchError
from mrbench.files import log_tail, writing_to

_START_S = 300
_STOP_S = 15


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
        client = stack.enter_context(own_scheduler(Path(key_folder), {"host": "127.0.0.1"}))
        options = worker.options(workers, threads, memory or for_local_workers() // workers)
        options += worker.tls_options(key_folder)
        options += [f"--local-directory={folder}", "--host=127.0.0.1", "--death-timeout=60"]
        process = stack.enter_context(_workers([address_of(client), *options], threads, log))
        _wait_for(client, workers, process, log)
        cluster = DaskCluster(client, "local", nodes=workers, workers=workers)
        cluster.stopwatches.append(stopwatch)
        yield cluster


@contextmanager
def _workers(arguments: list[str], threads: int, log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Run Dask's worker command until the block ends."""
    # Dask's command, not LocalCluster's own workers: those would run the user's script again,
    # write to the terminal and change the driver's environment.
    variables = worker.environment(threads) | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with log.open("ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", *worker.arguments(), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | variables,
            start_new_session=True,  # Ctrl-C is for the driver, which then ends them
        )
    try:
        yield process
    finally:
        # The whole group, so that no task is waited for. SIGKILL first would leak semaphores.
        for stop in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, stop)
                process.wait(_STOP_S)


def _wait_for(client: Client, workers: int, process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + _START_S
    while len(client.nthreads()) < workers:
        if process.poll() is not None or time.monotonic() > deadline:
            raise MrbenchError(f"the workers did not start.\n{log_tail([log])}")
        time.sleep(0.05)
