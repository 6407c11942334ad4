"""Streams between real workers, each of which stands for a host."""

import socket
from functools import partial

import psutil
import pytest
from distributed import Client, LocalCluster

from mrbench.engines.dask.private.links import run_streams
from mrbench.engines.network.streams import Pace, Stream
from mrbench.engines.network.survey import measure_network
from tests.processes import listening, wait_until

PACE = Pace(0.05, 2, 30)  # whose longest time is also the patience for connecting


def test_one_host_has_no_links(engine):
    assert all(frame.empty for frame in engine.measure_network(5, raw_tcp=True))


def test_both_transports_give_rates_and_leave_no_port_or_handler(engine):
    def traces():
        handlers = engine.client.run(lambda dask_worker: sorted(dask_worker.handlers))
        return handlers, listening(
            [psutil.Process(each["pid"]) for each in engine.workers.values()]
        )

    before = traces()
    one, other = engine.workers
    # Both workers send, so that one of them has to call the other.
    streams = [Stream("a", "b", one, other), Stream("a", "b", other, one)]
    for raw_tcp in (False, True):
        reading = run_streams(engine.client, streams, raw_tcp, PACE)["a", "b"]
        assert reading.bytes_per_s > 0 and reading.latency_s > 0
    assert traces() == before


@pytest.mark.slow
def test_a_users_cluster_with_one_port_for_a_worker_and_a_worker_that_dies():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **settings) as cluster:
        spec = cluster.new_spec
        cluster.worker_spec["fixed"] = spec | {"options": spec["options"] | {"worker_port": port}}
        cluster.scale(2)
        with Client(cluster, set_as_default=False) as client:
            client.wait_for_workers(2)
            fixed = f"tcp://127.0.0.1:{port}"
            (loose,) = client.nthreads().keys() - {fixed}
            workers = {"fixed": [fixed], "loose": [loose]}

            def briefly(streams, raw_tcp, pace):
                return run_streams(client, streams, raw_tcp, PACE)

            briefly([Stream("a", "b", fixed, loose), Stream("b", "a", loose, fixed)], False, PACE)
            links = measure_network(workers, briefly, 60, True).links.set_index("target")
            assert (links["bytes_per_s"] > 0).all()
            assert links["tcp_bytes_per_s"].notna().to_dict() == {"loose": True, "fixed": False}

            def exit_soon():
                import os
                import threading

                threading.Timer(0.3, os._exit, [1]).start()

            client.run(exit_soon, workers=[loose])
            assert (
                run_streams(client, [Stream("a", "b", fixed, loose)], False, Pace(20, 20, 60)) == {}
            )
            wait_until(lambda: loose not in client.nthreads())
            assert measure_network(workers, partial(run_streams, client), 5, True).links.empty
