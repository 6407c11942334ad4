import weakref

from mrbench.checks.reference import ReferenceQuery
from mrbench.engines.inprocess import InProcessEngine
from mrbench.experiment.oracle import Oracle
from mrbench.progress import Progress


def test_each_reference_is_computed_once_and_none_stays_in_memory(small, tmp_path):
    oracle = Oracle("duckdb", tmp_path, Progress(quiet=True))
    drawn, counted = (
        ReferenceQuery(sql, small, "fingerprint")
        for sql in ("select uuid()::text as n", "select count(*) as n from nation")
    )
    first, count, same = oracle.answers([drawn, counted, drawn], InProcessEngine())
    value = first.values
    assert (same.values, count.values["n"].to_pylist()) == (value, [25])

    kept = weakref.ref(first)
    del first, same
    assert kept() is None
    assert oracle.answers([drawn], InProcessEngine())[0].values == value
