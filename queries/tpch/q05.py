"""Q5. In each nation of a region, how much of a year's revenue had both its customer and its
supplier in that nation?
"""

from random import Random

from mrbench.plan import Job, Parameters, col, group, join, order, sum_of
from mrbench.queries.tpch.domains import ORDER_DAYS, REGIONS, YEAR, YEARS, Date
from mrbench.queries.tpch.matching import OneOf, Range
from mrbench.queries.tpch.tables import (
    CUSTOMER,
    DISCOUNTED_PRICE,
    LINEITEM,
    ORDERS,
    SUPPLIER,
    nations_in,
)

TITLE = "Local supplier volume"


def plan(region: str = "ASIA", date: Date = Date(1994, 1, 1)) -> Job:
    orders = ORDERS.select(
        "o_orderkey", "o_custkey", where=col.o_orderdate.within(date, date + YEAR)
    )
    customers = CUSTOMER.select("c_custkey", "c_nationkey").lookup(
        nations_in(region), "c_nationkey"
    )
    items = LINEITEM.select("l_orderkey", "l_suppkey", price=DISCOUNTED_PRICE)
    suppliers = SUPPLIER.select("s_suppkey", "s_nationkey")

    placed = join("placed", orders.by("o_custkey"), customers.by("c_custkey", small=True)).select(
        "o_orderkey", "c_nationkey", "n_name"
    )
    sold = join("sold", items.by("l_orderkey"), placed.by("o_orderkey", small=True)).select(
        "l_suppkey", "c_nationkey", "n_name", "price"
    )
    local = join(
        "local",
        sold.by("l_suppkey", "c_nationkey"),
        suppliers.by("s_suppkey", "s_nationkey", small=True),
    )
    revenues = group("revenues", local, by=["n_name"], revenue=sum_of(col.price))
    return order("report", revenues, by=["revenue desc"])


def draw(random: Random) -> Parameters:
    return {"region": random.choice(REGIONS), "date": random.choice(YEARS)}


DOMAINS = {"region": OneOf(REGIONS), "date": Range.starts_of(YEAR, *ORDER_DAYS)}
