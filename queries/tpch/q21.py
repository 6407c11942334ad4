"""Q21. Which of a nation's suppliers were most often the only late one in a finished order with
several suppliers?
"""

from random import Random

from mrbench.plan import Job, Parameters, col, count, group, join, max_of, min_of, order, sum_of
from mrbench.queries.tpch.domains import NATIONS
from mrbench.queries.tpch.matching import OneOf
from mrbench.queries.tpch.tables import LINEITEM, ORDERS, SUPPLIER, nation_called

TITLE = "Suppliers who kept orders waiting"


def plan(nation: str = "SAUDI ARABIA") -> Job:
    items = LINEITEM.select(
        "l_orderkey",
        "l_suppkey",
        late_suppkey=col.l_suppkey.only_if(col.l_receiptdate > col.l_commitdate),
    )
    finished = ORDERS.select("o_orderkey", where=col.o_orderstatus == "F")
    suppliers = SUPPLIER.select("s_suppkey", "s_name", "s_nationkey").lookup(
        nation_called(nation), "s_nationkey"
    )

    # EXISTS and NOT EXISTS in one pass: suppliers differ where the least is not the greatest.
    deliveries = group(
        "deliveries",
        items,
        by=["l_orderkey"],
        shared=min_of(col.l_suppkey) != max_of(col.l_suppkey),
        alone=min_of(col.late_suppkey) == max_of(col.late_suppkey),
        culprit=min_of(col.late_suppkey),
        late_items=count(col.late_suppkey),
    )
    delayed = deliveries.select("l_orderkey", "culprit", "late_items", where=col.shared & col.alone)
    waits = join("waits", delayed.by("l_orderkey"), finished.by("o_orderkey")).select(
        "culprit", "late_items"
    )
    blamed = join("blamed", waits.by("culprit"), suppliers.by("s_suppkey", small=True))
    counts = group("counts", blamed, by=["s_name"], numwait=sum_of(col.late_items).as_integer())
    return order("top", counts, by=["numwait desc", "s_name"], limit=100)


def draw(random: Random) -> Parameters:
    return {"nation": random.choice(NATIONS)}


DOMAINS = {"nation": OneOf(NATIONS)}
