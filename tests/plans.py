import functools
from dataclasses import replace

from mrbench import queries


def replace_plan(monkeypatch, number, change):
    """From here on, the query's plan is `change(plan)`. Its SQL stays."""
    load, query = queries.load, queries.load(number)
    plan = functools.wraps(query.plan)(lambda **values: change(query.plan(**values)))
    changed = replace(query, plan=plan)
    monkeypatch.setattr(queries, "load", lambda each: changed if each == number else load(each))
