"""The sort's number."""

from mrbench.plan import Query
from mrbench.queries.base import Catalog
from mrbench.queries.sort.plan import plan

SORT = Query(31, "Sort", plan, name="sort")
CATALOG = Catalog(
    "sort",
    SORT.title,
    version=1,
    queries={SORT.number: SORT},
    format="records",
    output_share=1,
    checked_against="its input, by order, count and checksum",
)
