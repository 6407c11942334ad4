"""Q9. How much profit did the parts of one colour make, by supplier's nation and year of order?

This is the MRBench paper's plan: three joins side by side, two more in turn, then one reducer.
"""

from random import Random

from mrbench.plan import Job, Parameters, col, group, join, ordered, sum_of
from mrbench.queries.tpch.domains import COLORS, COLORS_IN_A_NAME
from mrbench.queries.tpch.matching import Phrase
from mrbench.queries.tpch.tables import (
    DISCOUNTED_PRICE,
    LINEITEM,
    NATION,
    ORDERS,
    PART,
    PARTSUPP,
    SUPPLIER,
)

TITLE = "Product type profit"


def plan(color: str = "green") -> Job:
    parts = PART.select("p_partkey", where=col.p_name.contains(color))
    costs = PARTSUPP.select("ps_partkey", "ps_suppkey", "ps_supplycost")
    suppliers = SUPPLIER.select("s_suppkey", "s_nationkey")
    nations = NATION.select("n_nationkey", nation=col.n_name)
    items = LINEITEM.select(
        "l_orderkey", "l_partkey", "l_suppkey", "l_quantity", price=DISCOUNTED_PRICE
    )
    orders = ORDERS.select("o_orderkey", o_year=col.o_orderdate.year())

    # Step 1. Nation is small enough for a side input, but the paper shuffles it.
    offers = join("offers", costs.by("ps_partkey"), parts.by("p_partkey", small=True))
    origins = join("origins", suppliers.by("s_nationkey"), nations.by("n_nationkey", small=True))
    sales = join("sales", items.by("l_orderkey"), orders.by("o_orderkey"))

    # Step 2
    supplies = join(
        "supplies",
        offers.by("ps_suppkey"),
        origins.select("s_suppkey", "nation").by("s_suppkey", small=True),
    )

    # Step 3
    sold = sales.select("l_partkey", "l_suppkey", "l_quantity", "price", "o_year")
    margins = join(
        "margins",
        supplies.by("ps_partkey", "ps_suppkey", small=True),
        sold.by("l_partkey", "l_suppkey"),
    )

    # Step 4
    profit = sum_of(col.price - col.ps_supplycost * col.l_quantity)
    profits = group("profits", margins, by=["nation", "o_year"], sum_profit=profit)
    return ordered(profits, by=["nation", "o_year desc"])


def draw(random: Random) -> Parameters:
    return {"color": random.choice(COLORS)}


DOMAINS = {"color": Phrase(COLORS, different_words=COLORS_IN_A_NAME)}
