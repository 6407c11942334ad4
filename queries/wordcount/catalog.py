"""Word count's number, and what its output is checked against."""

from importlib.resources import files

from mrbench.plan import Query
from mrbench.queries.base import Catalog
from mrbench.queries.wordcount.plan import plan

QUERY = Query(
    32,
    "Word count",
    plan,
    template=files(__package__).joinpath("reference.sql").read_text(encoding="utf-8"),
    name="wordcount",
    answer_order=("count desc", "word"),
)
CATALOG = Catalog(QUERY.name, QUERY.title, version=1, queries={QUERY.number: QUERY}, format="txt")
