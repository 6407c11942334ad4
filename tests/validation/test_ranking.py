import duckdb
import pytest

from mrbench.validation.ranking import ranking

SELECT = """
    select n_name, n_regionkey + 0 as r, 'é order by (' as note from nation as n
    where n_name in (select n_name from nation order by 1 limit 9)
"""


@pytest.mark.parametrize(
    ("ending", "ranks", "limit"),
    [
        ("", [1, 1, 1, 1], None),
        ("limit 2", [1, 1, 1, 1], 2),
        ("order by r desc limit 2", [1, 2, 2], 2),
        ("ORDER\n BY 2 DESC -- best first\n LIMIT 2 OFFSET 0; -- top", [1, 2, 2], 2),
        ('order by "R" desc fetch first 2 rows only', [1, 2, 2], 2),
        ("order by n_regionkey + 0 desc nulls last limit 2;", [1, 2, 2], 2),
        ("order by r", [1, 2, 2, 4], None),
        ("order by all limit 3", [1, 2, 3], 3),
    ],
)
def test_ties_are_found_however_the_order_is_written(ending, ranks, limit):
    with duckdb.connect() as database:
        rows = "values ('a', 1), ('b', 5), ('c', 5), ('d', 9)"
        database.execute(f"create table nation as from ({rows}) as t(n_name, n_regionkey)")
        found = ranking(SELECT + ending)
        answer = database.sql(found.for_duckdb()).fetchall()
    assert ([row[-1] for row in answer], found.limit) == (ranks, limit)
    if "order" in ending.lower():
        assert answer[0][0] == ("d" if "desc" in ending.lower() else "a")
