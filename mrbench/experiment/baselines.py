"""Times the peers of --baseline on one of the cluster's hosts, while our workers are idle."""

import itertools
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mrbench.checks.compare import difference
from mrbench.engines.base import WorkerLost
from mrbench.errors import MrbenchError
from mrbench.experiment.bench import Bench
from mrbench.experiment.session import ATTEMPTS
from mrbench.experiment.settings import Settings
from mrbench.peers import process
from mrbench.records.format import PEERS, TIMED
from mrbench.records.results import Results
from mrbench.records.store import Store
from mrbench.resources import Resources

# Of what the host's workers may use. They stay up, and neither peer's limit covers all of it.
_MEMORY_SHARE = 0.6
_ROUNDING = {"duckdb": 1e-15, "spark": 1e-6}  # of a quotient of decimals
# The peers' sums of doubles are not compensated. Each row may add half a double's last place,
# which is at most this share of the error that the reference allows for the whole sum.
_DRIFT_PER_ROW = 1 / 8

Turn = tuple[str, int, int]  # a peer, a repeat and a query


def missing(settings: Settings, results: Results, sf: float, threads: int) -> list[Turn]:
    """One node is the same at every node count, so a sweep on a site times each peer once."""
    rows = results.baselines
    rows = rows[(rows["sf"] == sf) & (rows["threads"] == threads)]
    done = set(rows[["peer", "repeat", "query"]].itertuples(index=False, name=None))
    with_sql = [number for number in settings.numbers if settings.query(number).template]
    turns = itertools.product(settings.baseline, range(1, settings.repeat + 1), with_sql)
    return [turn for turn in turns if turn not in done]


def time_peers(bench: Bench, store: Store) -> None:
    threads = _host(bench)[1].threads
    turns = missing(bench.settings, Results(store.folder), bench.dataset.sf, threads)
    for peer, own in itertools.groupby(turns, key=lambda turn: turn[0]):
        try:
            _time_peer(bench, store, [*own])
        finally:
            bench.engine.on_each_worker(process.end, peer)


def _time_peer(bench: Bench, store: Store, turns: list[Turn]) -> None:
    name = PEERS[turns[0][0]]
    with bench.progress.bar(f"Timing {name}", len(turns)) as update:
        for done, (peer, repeat, query) in enumerate(turns, start=1):
            row = _measure(bench, peer, query) | {"repeat": repeat}
            store.add_baseline(row)
            if row["reason"]:
                bench.progress.note(f"{name}, Q{query}: {row['status']}. {row['reason']}")
            update(done, f"Q{query}, repeat {repeat}: {row['status']}")


def _measure(bench: Bench, peer: str, query: int) -> dict[str, Any]:
    settings, workers = bench.settings, bench.engine
    sql = settings.query(query).sql(settings.parameters(query))
    for _ in range(ATTEMPTS):
        workers.wait_for_workers()
        bench.cool()
        (address, means), started = _host(bench), datetime.now(UTC)
        with suppress(WorkerLost):
            reply = workers.call(
                address, process.ask, peer, bench.dataset, means, sql, settings.timeout
            )
            break
    else:
        raise MrbenchError(f"the worker beside {PEERS[peer]} keeps dying: see its log")
    bench.dataset.require_unchanged()
    reference, reason = bench.references.get(query), reply.error
    status = "failed" if reason else "ok" if reference else "unchecked"
    if reference and not reason:
        drift = 1 + bench.dataset.most_rows * _DRIFT_PER_ROW
        if reason := difference(reply.answer, reference, _ROUNDING[peer], drift):
            status = "wrong"
    return {
        "peer": peer,
        "version": reply.version,
        "query": query,
        "sf": bench.dataset.sf,
        "threads": means.threads,
        "memory": means.memory,
        "host": workers.workers[address]["host"],
        "status": status,
        "reason": reason,
        "seconds": reply.seconds if status in TIMED else None,
        "started": started,
    }


def _host(bench: Bench) -> tuple[str, Resources]:
    """A worker on the largest host, and the cores and memory of our mean host."""
    details, hosts = bench.engine.workers, defaultdict(list)
    for address in sorted(details):
        hosts[details[address]["host"]].append(address)
    largest = max(hosts.values(), key=lambda each: sum(details[w]["threads"] for w in each))
    memory = int(_MEMORY_SHARE * sum(details[worker]["memory"] for worker in largest))
    scratch = Path(details[largest[0]]["scratch"])
    return largest[0], Resources(bench.engine.slots // len(hosts), memory, scratch)
