import os
import socket
import time
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

import psutil
from distributed.comm import get_address_host_port

import mrbench
from mrbench.records.store import has_begun


def is_over(process, patience=90):
    """Whether the process ends. An orphan that nobody reaps stays a zombie."""
    deadline = time.monotonic() + patience
    try:
        while process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
    except psutil.NoSuchProcess:
        pass
    return True


def wait_until(condition, patience=120):
    deadline = time.monotonic() + patience
    while True:
        asked = time.monotonic()
        if result := condition():
            return result
        assert time.monotonic() < deadline, "it never happened"
        # A condition that starts processes must not take the cores from what it waits for.
        time.sleep(min(0.2 + 3 * (time.monotonic() - asked), 1))


def listening(processes):
    """The addresses on which these processes listen."""
    sockets = [each for process in processes for each in process.net_connections()]
    return {tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN}


def scheduler_of(client):
    return psutil.Process(client.run_on_scheduler(os.getpid))


def answers_http(address):
    with socket.create_connection(address) as connection, suppress(ConnectionResetError):
        connection.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        return connection.recv(4) == b"HTTP"
    return False


def status_of(url, **headers):
    """The HTTP status that a new browser ends up with."""
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    try:
        with browser.open(Request(url, headers=headers)) as reply:
            return reply.status
    except HTTPError as refusal:
        return refusal.code


def ports_of(client):
    """Where a cluster's workers and nannies listen, and the TLS addresses that Dask gives them."""

    def own_ports():  # each process looks for itself, since it may have a network of its own
        sockets = psutil.Process().net_connections()
        return [tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN]

    replies = [*client.run(own_ports).values(), *client.run(own_ports, nanny=True).values()]
    workers = client.scheduler_info(n_workers=-1)["workers"]
    named = [*workers, *(each["nanny"] for each in workers.values())]
    assert all(address.startswith("tls://") for address in named)
    found = {tuple(address) for reply in replies for address in reply}
    return found, set(map(get_address_host_port, named))


def tls_socket_classes(client):
    """The classes of the open connections of a client, its scheduler, workers and nannies."""

    def of(server):
        incoming = list(server._comms)
        outgoing = [comm for comms in server.rpc.available.values() for comm in comms]
        assert incoming
        return {type(comm.stream.socket).__name__ for comm in incoming + outgoing if comm.stream}

    def of_worker(dask_worker):
        return of(dask_worker) | {type(dask_worker.batched_stream.comm.stream.socket).__name__}

    async def of_nanny(dask_worker):
        await dask_worker.scheduler.identity()  # it keeps no outgoing connection otherwise
        return of(dask_worker)

    return {type(client.scheduler_comm.comm.stream.socket).__name__}.union(
        client.run_on_scheduler(lambda dask_scheduler: of(dask_scheduler)),
        *client.run(of_worker).values(),
        *client.run(of_nanny, nanny=True).values(),
    )


def kill_at_random(process, folder, draw):
    """SIGKILL, somewhere in the next few executions. What was stored before must stay."""

    def stored():
        if not has_begun(folder):
            return {}
        return mrbench.load(folder).executions.set_index("execution")["started"].to_dict()

    before, more = stored(), draw.randint(0, 12)
    wait_until(lambda: len(stored()) >= len(before) + more or process.poll() is not None, 120)
    time.sleep(draw.uniform(0, 0.2 if more else 3))
    process.kill()
    process.wait()
    assert before.items() <= stored().items()


def assert_full_grid(folder, grid):
    results = mrbench.load(folder)
    rows = results.queries.query("status != 'disturbed'")
    assert set(rows["status"]) == {"ok"}
    cells = rows[["sf", "nodes", "maps", "query", "repeat"]].itertuples(index=False, name=None)
    assert sorted(cells) == sorted(grid)
    for details in (results.stages, results.tasks):
        found = details.drop_duplicates("execution").set_index("execution")["query"]
        assert found[rows["execution"]].tolist() == rows["query"].tolist()
