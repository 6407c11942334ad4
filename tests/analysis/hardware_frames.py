"""Measurements of links and hosts with seeded noise, made in memory, in which to plant faults."""

import numpy as np
import pandas as pd

RATE = 1e9


def cluster(count, partners=None, noise=0.05, seed=0, cores=128):
    """Return `links` and `hosts` of healthy nodes n1, n2 and so on.

    With `partners`, there are only so many rounds of random disjoint pairs.
    """
    random = np.random.default_rng(seed)
    names = [f"n{number + 1}" for number in range(count)]
    if partners:
        rounds = (random.permutation(names).reshape(-1, 2).tolist() for _ in range(partners))
        pairs = sorted({each for pairs in rounds for a, b in pairs for each in ((a, b), (b, a))})
    else:
        pairs = [(a, b) for a in names for b in names if a != b]

    def around(figure, size=count):
        return figure * random.lognormal(0, noise, size)

    links = pd.DataFrame(pairs, columns=["source", "target"])
    links = links.assign(bytes_per_s=around(RATE, len(pairs)), latency_s=2e-4, retested=False)
    speeds = around(5e8)
    hosts = pd.DataFrame({"host": names, "cores": cores}).assign(
        send_bytes_per_s=around(8e8),
        receive_bytes_per_s=around(8e8),
        read_bytes_per_s=around(2e9),
        read_together_bytes_per_s=around(1e9),
        write_bytes_per_s=around(4e8),
        one_core_speed=speeds * 1.2,
        all_cores_speed=speeds * cores,
        slowest_core_speed=speeds * (0.95 if cores > 1 else 1),
        slowest_core=0,
    )
    return links, hosts


def slowed(frame, where, factor=0.1, columns=("bytes_per_s",)):
    """Return the frame with these columns multiplied, in the rows that a query or mask chooses."""
    rows = frame.eval(where) if isinstance(where, str) else where
    return frame.assign(**{name: frame[name].mask(rows, frame[name] * factor) for name in columns})


def touching(host):
    return f"(source == '{host}' or target == '{host}')"
