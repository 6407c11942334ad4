"""Q1. For each return flag and line status, how much was billed, discounted and taxed on the items
shipped up to `delta` days before 1 December 1998?
"""

from random import Random

from mrbench.plan import Job, Parameters, average, col, count, group, order, sum_of
from mrbench.queries.tpch.domains import DAY, SHIP_DAYS, Date
from mrbench.queries.tpch.matching import Range
from mrbench.queries.tpch.tables import DISCOUNTED_PRICE, LINEITEM

TITLE = "Pricing summary"


def plan(delta: int = 90) -> Job:
    shipped = LINEITEM.select(
        "l_returnflag",
        "l_linestatus",
        "l_quantity",
        "l_extendedprice",
        "l_discount",
        "l_tax",
        disc_price=DISCOUNTED_PRICE,
        where=col.l_shipdate <= Date(1998, 12, 1) - DAY * delta,
    )
    summary = group(
        "summary",
        shipped,
        by=["l_returnflag", "l_linestatus"],
        sum_qty=sum_of(col.l_quantity),
        sum_base_price=sum_of(col.l_extendedprice),
        sum_disc_price=sum_of(col.disc_price),
        sum_charge=sum_of(col.disc_price * (1 + col.l_tax)),
        avg_qty=average(col.l_quantity),
        avg_price=average(col.l_extendedprice),
        avg_disc=average(col.l_discount),
        count_order=count(),
    )
    return order("report", summary, by=["l_returnflag", "l_linestatus"])


def draw(random: Random) -> Parameters:
    return {"delta": random.randint(60, 120)}


DOMAINS = {"delta": Range(most=(Date(1998, 12, 1) - SHIP_DAYS[0]).days)}
