"""How far the workers' clocks are from the driver's."""

import time

from distributed import Client

_TRIPS = 5


def clock_errors(client: Client) -> dict[str, float]:
    """Seconds ahead, by address. A clock is trusted unless a round trip proves it wrong."""
    asked = time.time()
    clocks: dict[str, float] = client.run(_now, on_error="ignore")
    answered = time.time()
    return {
        worker: 0.0 if asked <= now <= answered else _error(client, worker)
        for worker, now in clocks.items()
    }


def _error(client: Client, worker: str) -> float:
    """As NTP does: the quickest trip is the most nearly symmetric."""
    trips = []
    for _ in range(_TRIPS):
        asked = time.time()
        for now in client.run(_now, workers=[worker], on_error="ignore").values():
            trip = time.time() - asked
            trips.append((trip, now - asked - trip / 2))
    return min(trips, default=(0.0, 0.0))[1]


def _now() -> float:
    return time.time()
