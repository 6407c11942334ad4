"""Which worker runs which tasks of a step."""

import numpy as np
from numpy.typing import NDArray

from mrbench.engines.layout import SendStage
from mrbench.engines.routing import Numbers

# Each batch of scans costs the scheduler a message, so a large cluster gets few for each worker.
_MOST_BATCHES = 1_024
_LEAST_ROUNDS = 5


def reducer_bounds(stage: SendStage, workers: int) -> Numbers:
    """Cut a job's reducers into a range for each worker, from worker `stage.first_worker` on."""
    rounding_up = workers - 1  # so that the first range is never empty
    return (np.arange(workers + 1) * stage.reducers + rounding_up) // workers


def reducers_on(worker: int, stage: SendStage, workers: int) -> range:
    """Return the reducers of a job that one worker has."""
    place = (worker - stage.first_worker) % workers
    start, stop = reducer_bounds(stage, workers)[place : place + 2].tolist()
    return range(start, stop)


def scan_batches(
    sizes: NDArray[np.float64], workers: int, threads: int, all_workers: int = 0
) -> list[range]:
    """Cut scans of these sizes into batches. Each worker gets one, and claims more once it is free.

    Each round of batches has half of what is left, so workers of unequal speed end together, at
    the cost of few claims. Where these scans are one host's share, `workers` counts that host's
    workers, and `all_workers` the whole cluster's.
    """
    rounds = max(_LEAST_ROUNDS, _MOST_BATCHES // (all_workers or workers))
    before = np.append(0, np.cumsum(sizes))
    middles = before[:-1] + sizes / 2
    batches: list[range] = []
    start = 0
    for round in range(1, rounds + 1):
        if start == len(sizes):
            break
        share = (before[-1] - before[start]) / workers
        least = sizes[start] * threads  # so that all of a worker's threads begin at once
        if round > 1:
            least /= 2  # by then, some of them are still busy
        size = share if round == rounds else max(share / 2, min(share, least))
        ends = before[start] + size * np.arange(1, workers + 1)
        for end in middles.searchsorted(ends, "right").tolist():
            if start < len(sizes):
                batches.append(range(start, max(end, start + 1)))
                start = batches[-1].stop
    if start < len(sizes):  # files of no size
        batches.append(range(start, len(sizes)))
    return batches
