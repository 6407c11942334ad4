"""Follows a cluster's workers while the driver waits for them."""

import time

from distributed import Client

from mrbench.errors import MrbenchError

_PAUSED_S = 60


class WorkerWatch:
    """Who the workers are, asked again and again during one wait."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._last_seen_running = time.monotonic()

    def addresses(self) -> set[str]:
        """Return the present workers, and end the run if one has been paused for long."""
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        # Our own workers never pause, but those of a cluster that was already up may, for ever.
        paused = [address for address, each in workers.items() if each["status"] == "paused"]
        if not paused:
            self._last_seen_running = time.monotonic()
        elif time.monotonic() - self._last_seen_running > _PAUSED_S:
            raise MrbenchError(f"Dask has paused the worker at {paused[0]}: it needs more memory")
        return set(workers)
