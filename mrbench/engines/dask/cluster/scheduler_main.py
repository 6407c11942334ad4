"""Runs Dask's scheduler for as long as a driver lives. `scheduler.py` starts it.

Its arguments are the driver's process id, the key's folder, and the scheduler's options as JSON.
It prints one line of JSON, with its `address` or else the `error` that kept it from listening.
"""

import asyncio
import gc
import json
import logging
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

from distributed import Security

from mrbench.cluster.keys import CERTIFICATE, KEY
from mrbench.engines.dask.private import config
from mrbench.engines.dask.private.cluster_dashboard import Scheduler
from mrbench.engines.dask.private.cluster_tls import RetryingSecurity
from mrbench.errors import root_cause

_CLOSE_S = 10


def tls_security(key_folder: Path) -> Security:
    """Return the TLS settings of the scheduler and client. They outlive the key's files.

    Whoever can reach a Dask scheduler without TLS can run code as its owner.
    """
    key = (key_folder / KEY).read_text()
    certificate = (key_folder / CERTIFICATE).read_text()
    settings = Security(
        require_encryption=True,
        tls_ca_file=certificate,
        tls_client_key=key,
        tls_client_cert=certificate,
        tls_scheduler_key=key,
        tls_scheduler_cert=certificate,
    )
    return RetryingSecurity.copy_of(settings)


async def _serve(key_folder: Path, options: dict[str, Any]) -> None:
    """Schedule until SIGTERM, and then tell the workers to end."""
    try:
        security = tls_security(key_folder)
        scheduler = await Scheduler(
            protocol="tls://", security=security, dashboard=False, **options
        )
    except Exception as error:
        _reply(error=str(root_cause(error)))
        return
    gc.freeze()  # a full collection over all that the libraries hold would stall an execution
    ended = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, ended.set)
    _reply(address=scheduler.address)
    await ended.wait()
    await scheduler.close()


def _reply(**fields: str) -> None:
    print(json.dumps(fields), flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # nobody reads the pipe from now on


def _end_with(driver: int) -> None:
    """End this process once the driver has gone, even by SIGKILL."""
    # The end of a pipe would not tell: the processes that the driver forks keep it open.
    while os.getppid() == driver:
        time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_CLOSE_S)
    os.kill(os.getpid(), signal.SIGKILL)


def main(driver: str, key_folder: str, options: str) -> None:
    threading.Thread(target=_end_with, args=[int(driver)], daemon=True).start()
    # The log may be on a slow file system, and is written from the event loop.
    with config.logging_from(logging.WARNING):
        asyncio.run(_serve(Path(key_folder), json.loads(options)))
    signal.raise_signal(signal.SIGTERM)  # the driver waits, and Python's own exit is slow


if __name__ == "__main__":
    main(*sys.argv[1:])
