import functools
from dataclasses import replace

from mrbench.queries.tpch.catalog import QUERIES


def replace_plan(monkeypatch, number, change):
    """From here on, the query's plan is `change(plan)`. Its SQL stays."""
    query = QUERIES[number]
    plan = functools.wraps(query.plan)(lambda **values: change(query.plan(**values)))
    changed = replace(query, plan=plan)
    monkeypatch.setitem(QUERIES, number, changed)
