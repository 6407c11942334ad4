"""Q8. What share of a region's spending on a type of part went to one nation's suppliers, in 1995
and in 1996?
"""

from random import Random

from mrbench.plan import Job, Parameters, col, group, join, order, sum_of
from mrbench.queries.tpch.domains import NATIONS, REGION_OF, REGIONS, TYPES, Date
from mrbench.queries.tpch.matching import OneOf
from mrbench.queries.tpch.tables import (
    CUSTOMER,
    DISCOUNTED_PRICE,
    LINEITEM,
    NATION_NAMES,
    ORDERS,
    PART,
    SUPPLIER,
    nations_in,
)

TITLE = "National market share"


def plan(
    nation: str = "BRAZIL", region: str = "AMERICA", type: str = "ECONOMY ANODIZED STEEL"
) -> Job:
    parts = PART.select("p_partkey", where=col.p_type == type)
    items = LINEITEM.select("l_partkey", "l_orderkey", "l_suppkey", volume=DISCOUNTED_PRICE)
    orders = ORDERS.select(
        "o_orderkey",
        "o_custkey",
        o_year=col.o_orderdate.year(),
        where=col.o_orderdate.between(Date(1995, 1, 1), Date(1996, 12, 31)),
    )
    customers = CUSTOMER.select("c_custkey", "c_nationkey").lookup(
        nations_in(region), "c_nationkey"
    )
    suppliers = SUPPLIER.select("s_suppkey", "s_nationkey").lookup(NATION_NAMES, "s_nationkey")

    sold = join("sold", items.by("l_partkey"), parts.by("p_partkey", small=True))
    placed = join(
        "placed", orders.by("o_custkey"), customers.select("c_custkey").by("c_custkey", small=True)
    ).select("o_orderkey", "o_year")
    market = join("market", sold.by("l_orderkey", small=True), placed.by("o_orderkey")).select(
        "l_suppkey", "o_year", "volume"
    )
    supplied = join("supplied", market.by("l_suppkey"), suppliers.by("s_suppkey", small=True))
    national = sum_of(col.volume.only_if(col.n_name == nation)).fill_null(0)
    shares = group("shares", supplied, by=["o_year"], mkt_share=national / sum_of(col.volume))
    return order("report", shares, by=["o_year"])


def draw(random: Random) -> Parameters:
    nation = random.choice(NATIONS)
    return {"nation": nation, "region": REGION_OF[nation], "type": random.choice(TYPES)}


DOMAINS = {"nation": OneOf(NATIONS), "region": OneOf(REGIONS), "type": OneOf(TYPES)}
