"""Q10. Which twenty customers cost the most revenue by returning what they ordered in a quarter?"""

from random import Random

from mrbench.plan import Job, Parameters, col, group, join, order, sum_of
from mrbench.queries.tpch.domains import MONTH, ORDER_DAYS, Date, months
from mrbench.queries.tpch.matching import Range
from mrbench.queries.tpch.tables import CUSTOMER, DISCOUNTED_PRICE, LINEITEM, NATION_NAMES, ORDERS

TITLE = "Returned item reporting"


def plan(date: Date = Date(1993, 10, 1)) -> Job:
    orders = ORDERS.select(
        "o_orderkey", "o_custkey", where=col.o_orderdate.within(date, date + MONTH * 3)
    )
    items = LINEITEM.select("l_orderkey", price=DISCOUNTED_PRICE, where=col.l_returnflag == "R")
    customers = CUSTOMER.select(
        "c_custkey", "c_name", "c_acctbal", "c_nationkey", "c_address", "c_phone", "c_comment"
    )

    returns = join("returns", items.by("l_orderkey"), orders.by("o_orderkey", small=True))
    losses = group("losses", returns, by=["o_custkey"], revenue=sum_of(col.price))
    named = join("named", customers.by("c_custkey"), losses.by("o_custkey", small=True))
    details = named.lookup(NATION_NAMES, "c_nationkey").select(
        "c_custkey", "c_name", "revenue", "c_acctbal", "n_name", "c_address", "c_phone", "c_comment"
    )
    return order("top", details, by=["revenue desc"], limit=20)


def draw(random: Random) -> Parameters:
    return {"date": random.choice(months(Date(1993, 2, 1), Date(1995, 1, 1)))}


# Only items that arrived by 17 June 1995 are returned, and an item takes two days at least.
DOMAINS = {"date": Range.starts_of(MONTH * 3, ORDER_DAYS[0], Date(1995, 6, 15))}
