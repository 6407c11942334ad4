"""PageRank's number, and what its output is checked against."""

from importlib.resources import files

from mrbench.plan import Query
from mrbench.queries.base import Catalog
from mrbench.queries.pagerank.plan import plan

QUERY = Query(
    34,
    "PageRank",
    plan,
    template=files(__package__).joinpath("reference.sql").read_text(encoding="utf-8"),
    name="pagerank",
    answer_order=("rank desc", "page"),
    tolerance=1e-9,
)
CATALOG = Catalog(QUERY.name, QUERY.title, version=1, queries={QUERY.number: QUERY}, format="edges")
