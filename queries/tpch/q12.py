"""Q12. For two ship modes, how many items shipped on time yet arrived late in a year, in urgent
orders and in others?
"""

from random import Random

from mrbench.plan import Job, Parameters, col, count, group, join, order
from mrbench.queries.tpch.domains import (
    DAY,
    ORDER_DAYS,
    SHIP_MODES,
    YEAR,
    YEARS,
    Date,
    alike,
    numbered,
)
from mrbench.queries.tpch.matching import OneOf, Range
from mrbench.queries.tpch.tables import LINEITEM, ORDERS

TITLE = "Shipping modes"


def plan(shipmode1: str = "MAIL", shipmode2: str = "SHIP", date: Date = Date(1994, 1, 1)) -> Job:
    items = LINEITEM.select(
        "l_orderkey",
        "l_shipmode",
        where=col.l_shipmode.is_in([shipmode1, shipmode2])
        & (col.l_shipdate < col.l_commitdate)
        & (col.l_commitdate < col.l_receiptdate)
        & col.l_receiptdate.within(date, date + YEAR),
    )
    orders = ORDERS.select("o_orderkey", urgent=col.o_orderpriority.is_in(["1-URGENT", "2-HIGH"]))

    late = join("late", items.by("l_orderkey", small=True), orders.by("o_orderkey"))
    counts = group(
        "counts",
        late,
        by=["l_shipmode"],
        high_line_count=count(col.l_orderkey.only_if(col.urgent)),
        low_line_count=count(col.l_orderkey.only_if(~col.urgent)),
    )
    return order("report", counts, by=["l_shipmode"])


def draw(random: Random) -> Parameters:
    return {**numbered("shipmode", random.sample(SHIP_MODES, 2)), "date": random.choice(YEARS)}


DOMAINS = {
    **alike("shipmode", 2, OneOf(SHIP_MODES)),
    # An item that is shipped on time and arrives late does so 31 to 119 days after its order.
    "date": Range.starts_of(YEAR, ORDER_DAYS[0] + DAY * 31, ORDER_DAYS[1] + DAY * 119),
}
