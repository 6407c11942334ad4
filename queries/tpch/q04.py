"""Q4. How many of a quarter's orders, by priority, had an item arrive after its committed date?"""

from random import Random

from mrbench.plan import Job, Parameters, col, count, group, order, semi_join
from mrbench.queries.tpch.domains import MONTH, ORDER_DAYS, Date, months
from mrbench.queries.tpch.matching import Range
from mrbench.queries.tpch.tables import LINEITEM, ORDERS

TITLE = "Order priority checking"


def plan(date: Date = Date(1993, 7, 1)) -> Job:
    orders = ORDERS.select(
        "o_orderkey", "o_orderpriority", where=col.o_orderdate.within(date, date + MONTH * 3)
    )
    late_items = LINEITEM.select("l_orderkey", where=col.l_commitdate < col.l_receiptdate)

    late_orders = semi_join("late_orders", orders.by("o_orderkey"), late_items.by("l_orderkey"))
    counts = group("counts", late_orders, by=["o_orderpriority"], order_count=count())
    return order("report", counts, by=["o_orderpriority"])


def draw(random: Random) -> Parameters:
    return {"date": random.choice(months(Date(1993, 1, 1), Date(1997, 10, 1)))}


DOMAINS = {"date": Range.starts_of(MONTH * 3, *ORDER_DAYS)}
