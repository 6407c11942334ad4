"""Q3. Which ten orders of a market segment had the most revenue still unshipped on a date?"""

from random import Random

from mrbench.plan import Job, Parameters, col, group, join, order, sum_of
from mrbench.queries.tpch.domains import DAY, ORDER_DAYS, SEGMENTS, SHIP_DAYS, Date
from mrbench.queries.tpch.matching import OneOf, Range
from mrbench.queries.tpch.tables import CUSTOMER, DISCOUNTED_PRICE, LINEITEM, ORDERS

TITLE = "Shipping priority"


def plan(segment: str = "BUILDING", date: Date = Date(1995, 3, 15)) -> Job:
    customers = CUSTOMER.select("c_custkey", where=col.c_mktsegment == segment)
    orders = ORDERS.select(
        "o_orderkey", "o_custkey", "o_orderdate", "o_shippriority", where=col.o_orderdate < date
    )
    items = LINEITEM.select("l_orderkey", price=DISCOUNTED_PRICE, where=col.l_shipdate > date)

    placed = join("placed", orders.by("o_custkey"), customers.by("c_custkey", small=True)).select(
        "o_orderkey", "o_orderdate", "o_shippriority"
    )
    unshipped = join("unshipped", items.by("l_orderkey"), placed.by("o_orderkey", small=True))
    revenues = group(
        "revenues",
        unshipped,
        by=["l_orderkey", "o_orderdate", "o_shippriority"],
        revenue=sum_of(col.price),
    ).select("l_orderkey", "revenue", "o_orderdate", "o_shippriority")
    return order("top", revenues, by=["revenue desc", "o_orderdate"], limit=10)


def draw(random: Random) -> Parameters:
    return {"segment": random.choice(SEGMENTS), "date": Date(1995, 3, random.randint(1, 31))}


DOMAINS = {"segment": OneOf(SEGMENTS), "date": Range(ORDER_DAYS[0] + DAY, SHIP_DAYS[1] - DAY)}
