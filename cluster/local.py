"""One-core worker processes on this machine."""

import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Security
from distributed.system import MEMORY_LIMIT

from mrbench.errors import MrbenchError
from mrbench.files import writing_to

_HOST = "127.0.0.1"
_START_S = 300
_STOP_S = 15

_ENVIRONMENT = {
    "POLARS_MAX_THREADS": "1",
    # Dask's sampling profiler interrupts tasks a hundred times a second.
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    # A paused one-thread worker has nothing running that could free memory, so it never resumes.
    "DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "False",
    # Dask's 1 GiB of blocks waiting to be sent could fill a small worker by itself.
    "DASK_DISTRIBUTED__P2P__COMM__BUFFER": "100MiB",
    # Under Dask's 64 kB, every shuffle block is mapped and faulted in anew: a tenth of the time.
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
}


def usable_cores() -> int:
    """After CPU affinity and cgroup quotas, which is how batch systems confine a job."""
    return int(CPU_COUNT)


@contextmanager
def local_cluster(
    workers: int, log: Path, memory: int | None = None, scratch: Path | None = None
) -> Iterator[Client]:
    """Workers that talk over TLS, because other users of a login node can reach loopback too."""
    with ExitStack() as stack:
        with writing_to(scratch or Path(tempfile.gettempdir())):
            if scratch:
                scratch.mkdir(parents=True, exist_ok=True)
            private = tempfile.TemporaryDirectory(prefix="mrbench-", dir=scratch)
            folder = Path(stack.enter_context(private)).absolute()
        security = Security.temporary()
        cluster = LocalCluster(
            n_workers=0,
            host=_HOST,
            security=security,
            # The HTTP server runs even with no dashboard, by default on every interface.
            dashboard_address=f"{_HOST}:0",
            scheduler_kwargs={"dashboard": False, "local_directory": str(folder)},
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(cluster)
        client = stack.enter_context(Client(cluster, set_as_default=False))
        options = {
            "nworkers": workers,
            "memory-limit": memory or MEMORY_LIMIT // workers,
            "local-directory": folder,
            **_key_files(security, folder),
        }
        process = stack.enter_context(_workers(cluster.scheduler_address, options, log))
        _wait_for(client, workers, process, log)
        yield client


def _key_files(security: Security, folder: Path) -> dict[str, Path]:
    certificate, key = folder / "worker.crt", folder / "worker.key"
    credentials = security.get_tls_config_for_role("worker")
    certificate.write_text(credentials["cert"])
    key.touch(mode=0o600)
    key.write_text(credentials["key"])
    return {"tls-ca-file": certificate, "tls-cert": certificate, "tls-key": key}


@contextmanager
def _workers(
    scheduler: str, options: dict[str, object], log: Path
) -> Iterator[subprocess.Popen[bytes]]:
    # Dask's command, not LocalCluster's own workers: those would run the user's script again,
    # write to the terminal and change the driver's environment.
    command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", scheduler]
    command += [f"--{name}={value}" for name, value in options.items()]
    command += ["--nthreads=1", f"--host={_HOST}", f"--dashboard-address={_HOST}:0"]
    command += ["--no-dashboard", "--death-timeout=60"]
    environment = os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with log.open("ab") as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=environment,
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
            lines = log.read_text(errors="replace").splitlines()
            # Tracebacks' indented frames would crowd out the causes.
            tail = "\n".join([line for line in lines if line[:1].strip()][-10:])
            raise MrbenchError(f"the workers did not start. From the end of {log}:\n{tail}")
        time.sleep(0.05)
