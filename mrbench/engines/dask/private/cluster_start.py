"""Tells a node that cannot reach the scheduler from one whose Python starts slowly.

Dask has one `death_timeout` for both, and the second may need many minutes.
"""

import os

from distributed import Nanny, Worker

#: The seconds for which to call the scheduler. Without it, Dask's time-out for connecting holds.
PATIENCE_VARIABLE = "MRBENCH_CONNECT_TIMEOUT"


async def dask_setup(server: Nanny | Worker) -> None:
    """End the process unless the scheduler answers. Dask calls this before it first connects."""
    address = server.scheduler.address
    try:
        comm = await server.rpc.connect(address, float(os.environ.get(PATIENCE_VARIABLE, 0)))
    except OSError as error:
        raise SystemExit(str(error)) from None  # Dask would only log any other exception
    await comm.close()  # it was made before `cluster_tls` could give it a retrying socket
    server.rpc.reuse(address, comm)  # which frees its place in the pool
