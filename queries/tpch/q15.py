"""Q15. Which suppliers earned the most in a quarter?

The specification's view is the job `revenue`: it runs first, once, and is read twice.
"""

from random import Random

from mrbench.plan import Job, Parameters, col, group, join, max_of, order, sum_of, total
from mrbench.queries.tpch.domains import MONTH, SHIP_DAYS, Date, months
from mrbench.queries.tpch.matching import Range
from mrbench.queries.tpch.tables import DISCOUNTED_PRICE, LINEITEM, SUPPLIER

TITLE = "Top supplier"


def plan(date: Date = Date(1996, 1, 1)) -> Job:
    items = LINEITEM.select(
        "l_suppkey", price=DISCOUNTED_PRICE, where=col.l_shipdate.within(date, date + MONTH * 3)
    )
    suppliers = SUPPLIER.select("s_suppkey", "s_name", "s_address", "s_phone")

    revenue = group("revenue", items, by=["l_suppkey"], total_revenue=sum_of(col.price))
    highest = total("highest", revenue, highest=max_of(col.total_revenue))
    winners = revenue.attach(highest).select(
        "l_suppkey", "total_revenue", where=col.total_revenue == col.highest
    )
    named = join("named", suppliers.by("s_suppkey"), winners.by("l_suppkey", small=True))
    return order("report", named, by=["s_suppkey"])


def draw(random: Random) -> Parameters:
    return {"date": random.choice(months(Date(1993, 1, 1), Date(1997, 10, 1)))}


DOMAINS = {"date": Range.starts_of(MONTH * 3, *SHIP_DAYS)}
