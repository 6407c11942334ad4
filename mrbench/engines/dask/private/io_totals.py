"""Has one worker of each host add up its neighbours' I/O logs, over Dask's own connections."""

import asyncio
import pickle
from collections import defaultdict
from collections.abc import Sequence

import pandas as pd
from distributed import Client, Worker

from mrbench.profiler import journal
from mrbench.profiler.io_log import HostTotals, as_frame, host_totals, ip_of

ByExecution = dict[str, HostTotals]


def by_ip(workers: Sequence[str]) -> dict[str, list[str]]:
    """Group workers' addresses by their IP address."""
    groups = defaultdict(list)
    for worker in workers:
        groups[ip_of(worker)].append(worker)
    return groups


def collect_io_totals(
    client: Client, workers: Sequence[str], executions: list[str]
) -> dict[str, ByExecution]:
    """Return each host's totals, by its IP address. A host that has lost a worker is left out."""

    async def ask_each_host() -> list[dict[str, ByExecution]]:
        # A call for each, since one call would send every host the addresses of all workers.
        calls = (
            client.run(_add_up, own, executions, workers=own[:1], on_error="ignore")
            for own in by_ip(workers).values()
        )
        return list(await asyncio.gather(*calls))

    replies = client.sync(ask_each_host)
    return {ip_of(worker): totals for reply in replies for worker, totals in reply.items()}


async def _add_up(neighbours: list[str], executions: list[str], dask_worker: Worker) -> ByExecution:
    call = {"function": pickle.dumps(_own_logs), "args": pickle.dumps((executions,))}
    replies = await asyncio.gather(*(dask_worker.rpc(each).run(**call) for each in neighbours))
    totals = {}
    for name in executions:
        logs = [reply["result"][name] for reply in replies]
        totals[name] = await asyncio.to_thread(host_totals, logs)
    return totals


def _own_logs(executions: list[str]) -> dict[str, pd.DataFrame]:
    journals = {name: journal.of(name) for name in executions}
    return {name: as_frame(each.io_log) for name, each in journals.items() if each}
