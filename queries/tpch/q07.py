"""Q7. What value of goods went each way between two nations in 1995 and in 1996?"""

from random import Random

from mrbench.plan import Job, Parameters, col, group, join, order, sum_of
from mrbench.queries.tpch.domains import NATIONS, Date, alike, numbered
from mrbench.queries.tpch.matching import OneOf
from mrbench.queries.tpch.tables import (
    CUSTOMER,
    DISCOUNTED_PRICE,
    LINEITEM,
    NATION,
    ORDERS,
    SUPPLIER,
)

TITLE = "Volume shipping"


def plan(nation1: str = "FRANCE", nation2: str = "GERMANY") -> Job:
    either = col.n_name.is_in([nation1, nation2])
    origins = NATION.select("n_nationkey", supp_nation=col.n_name, where=either).by("n_nationkey")
    targets = NATION.select("n_nationkey", cust_nation=col.n_name, where=either).by("n_nationkey")
    suppliers = SUPPLIER.select("s_suppkey", "s_nationkey").lookup(origins, "s_nationkey")
    customers = CUSTOMER.select("c_custkey", "c_nationkey").lookup(targets, "c_nationkey")
    orders = ORDERS.select("o_orderkey", "o_custkey")
    items = LINEITEM.select(
        "l_orderkey",
        "l_suppkey",
        l_year=col.l_shipdate.year(),
        volume=DISCOUNTED_PRICE,
        where=col.l_shipdate.between(Date(1995, 1, 1), Date(1996, 12, 31)),
    )

    sent = join("sent", items.by("l_suppkey"), suppliers.by("s_suppkey", small=True)).select(
        "l_orderkey", "supp_nation", "l_year", "volume"
    )
    placed = join("placed", orders.by("o_custkey"), customers.by("c_custkey", small=True)).select(
        "o_orderkey", "cust_nation"
    )
    traded = join("traded", sent.by("l_orderkey"), placed.by("o_orderkey", small=True)).select(
        "supp_nation",
        "cust_nation",
        "l_year",
        "volume",
        where=((col.supp_nation == nation1) & (col.cust_nation == nation2))
        | ((col.supp_nation == nation2) & (col.cust_nation == nation1)),
    )
    route = ["supp_nation", "cust_nation", "l_year"]
    revenues = group("revenues", traded, by=route, revenue=sum_of(col.volume))
    return order("report", revenues, by=route)


def draw(random: Random) -> Parameters:
    return numbered("nation", random.sample(NATIONS, 2))


DOMAINS = alike("nation", 2, OneOf(NATIONS))
