import pytest

from mrbench.checks.reference import ReferenceQuery
from tests.tables import reference_for, tiny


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
