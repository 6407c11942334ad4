"""Grep's number, and what its output is checked against."""

from importlib.resources import files

from mrbench.plan import Query
from mrbench.queries.base import Catalog
from mrbench.queries.grep.plan import plan

QUERY = Query(
    33,
    "Grep",
    plan,
    template=files(__package__).joinpath("reference.sql").read_text(encoding="utf-8"),
    name="grep",
    answer_order=("count desc", "match"),
)
CATALOG = Catalog(QUERY.name, QUERY.title, version=1, queries={QUERY.number: QUERY}, format="txt")
