import pytest

from mrbench.checks.reference import ReferenceQuery, answer_within
from mrbench.units import parse_bytes
from tests.tables import reference_for, tiny


def test_duckdb_stays_within_the_workers_resources_and_off_the_network(small, engine):
    names = ["threads", "memory_limit", "temp_directory", "autoinstall_known_extensions"]
    sql = "select " + ", ".join(f"current_setting('{name}') as {name}" for name in names)
    address, details = min(engine.workers.items())
    future = engine.client.submit(
        engine.with_resources(answer_within), ReferenceQuery(sql, small, ""), workers=[address]
    )
    (found,) = future.result().rows.to_pylist()
    future.cancel()
    assert found["threads"] == 1
    assert parse_bytes(found["memory_limit"]) <= details["memory"] / 2
    assert found["temp_directory"].startswith(details["scratch"])
    assert found["autoinstall_known_extensions"] is False


@pytest.mark.parametrize("name", ["it's here", "run[1]", "a*", "o_orderkey=7"])
@pytest.mark.slow
def test_a_path_is_only_a_path(tmp_path, name):
    for decoy in ("run1", "ab"):
        tiny(tmp_path / decoy, orders=[{"o_orderkey": 99}])
    rows = reference_for(tiny(tmp_path / name), "select o_orderkey from orders").rows
    assert rows["o_orderkey"].to_pylist() == [1]


def test_a_cached_answer_is_for_one_statement_and_one_fingerprint(small, tmp_path):
    query = ReferenceQuery("select interval 1 day as a order by a limit 5", small, "one")
    computed = reference_for(small, query.sql)
    query.store(computed, tmp_path)
    assert query.cached(tmp_path) == computed
    assert ReferenceQuery(query.sql, small, "other").cached(tmp_path) is None
    assert ReferenceQuery(query.sql.replace("5", "6"), small, "one").cached(tmp_path) is None
    (stored,) = tmp_path.glob("references/*")
    stored.write_bytes(b"damaged")
    assert query.cached(tmp_path) is None
