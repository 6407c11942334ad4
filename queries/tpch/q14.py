"""Q14. What percentage of a month's revenue came from parts on promotion?"""

from random import Random

from mrbench.plan import Job, Parameters, col, join, sum_of, total
from mrbench.queries.tpch.domains import MONTH, SHIP_DAYS, Date, months
from mrbench.queries.tpch.matching import Range
from mrbench.queries.tpch.tables import DISCOUNTED_PRICE, LINEITEM, PART

TITLE = "Promotion effect"


def plan(date: Date = Date(1995, 9, 1)) -> Job:
    items = LINEITEM.select(
        "l_partkey", price=DISCOUNTED_PRICE, where=col.l_shipdate.within(date, date + MONTH)
    )
    parts = PART.select("p_partkey", promoted=col.p_type.starts_with("PROMO"))

    sold = join("sold", items.by("l_partkey", small=True), parts.by("p_partkey"))
    promoted = sum_of(col.price.only_if(col.promoted)).fill_null(0)
    return total("share", sold, promo_revenue=100 * promoted / sum_of(col.price))


def draw(random: Random) -> Parameters:
    return {"date": random.choice(months(Date(1993, 1, 1), Date(1997, 12, 1)))}


DOMAINS = {"date": Range.starts_of(MONTH, *SHIP_DAYS)}
