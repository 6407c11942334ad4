"""Where a shuffle's barrier runs."""

from mrbench.plan import Job, Scan, count, total


def test_a_worker_may_have_its_hosts_address_for_a_name(small, engine):
    def name(dask_scheduler):  # as `dask worker --name 127.0.0.1` does
        dask_scheduler.aliases["127.0.0.1"] = min(dask_scheduler.workers)

    def unname(dask_scheduler):
        del dask_scheduler.aliases["127.0.0.1"]

    moved = Job("moved", [Scan("orders").select("o_orderkey").by("o_orderkey")], lambda t: t)
    engine.client.run_on_scheduler(name)
    try:
        outcome = engine.execute(total("all", moved, rows=count()), small, 4, 4)
    finally:
        engine.client.run_on_scheduler(unname)
    assert outcome.error is None
    assert outcome.answer["rows"].to_pylist() == [15_000]
