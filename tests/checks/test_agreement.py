import pyarrow as pa
import pytest

from mrbench.checks.agreement import disagreement
from tests.tables import reference_for

COUNTS = "select l_shipmode as k, count(*) as v from lineitem group by k "
FLOATS = "select l_shipmode as k, sum(l_tax::double) as v from lineitem group by k "
TOP = "order by v desc limit 3"
CLOSE = 1 + 1e-9  # within what a billion additions can do


@pytest.mark.parametrize(
    ("sql", "earlier", "answer", "agree"),
    [
        (COUNTS, "a1 b2", "b2 a1", True),
        (COUNTS, "a1 b2", "a1 b3", False),
        (COUNTS, "a1 b2", "a1", False),
        (COUNTS, "", "", True),
        (COUNTS + "order by v", "a1 b1 c2", "b1 a1 c2", True),
        (COUNTS + "order by v", "a1 b1 c2", "a1 c2 b1", False),
        (COUNTS + "order by v, k", "a1 b1", "b1 a1", False),
        (COUNTS + TOP, "a9 b5 c5", "a9 x5 y5", True),
        (COUNTS + TOP, "a9 b5 c5", "x9 b5 c5", False),
        (COUNTS + TOP, "a9 b5 c5", "a9 b5 c4", False),
        (COUNTS + TOP, "a9 b5", "a9 x5", False),  # the limit cut nothing off
        (COUNTS + "limit 2", "a1 b2", "c3 d4", True),
        (FLOATS, {"a": 1e9, "b": 0.0}, {"b": 1e-9, "a": 1e9 * CLOSE}, True),
        (FLOATS, {"a": 1e9}, {"a": 1.00001e9}, False),
        (FLOATS, {"a": None, "b": float("nan")}, {"a": None, "b": float("nan")}, True),
        (FLOATS, {"a": None}, {"a": 0.0}, False),
        (
            FLOATS + TOP,
            {"a": 9 * CLOSE, "b": 9, "c": 1},
            {"b": 9 * CLOSE, "a": 9, "x": CLOSE},
            True,
        ),
        (FLOATS + TOP, {"a": 9 * CLOSE, "b": 9, "c": 1}, {"b": 9, "a": 9 * CLOSE, "c": 1}, False),
        (FLOATS + TOP, {"a": 9, "b": 8, "c": 1}, {"b": 9, "a": 8, "c": 1}, False),
        (FLOATS + TOP, {"a": 9, "b": 8, "c": 1}, {"a": 9, "b": 8, "c": 2}, False),
    ],
)
def test_two_answers_agree_under_the_rules_for_ties_and_floats(small, sql, earlier, answer, agree):
    reference = reference_for(small, sql)

    def table(rows):
        if isinstance(rows, str):
            rows = {each[0]: int(each[1:]) for each in rows.split()}
        return pa.table([list(rows), list(rows.values())], schema=reference.values.schema)

    found = disagreement(table(answer), table(earlier), reference, rows=1e9, growth=1e4)
    assert (found is None) == agree, found
