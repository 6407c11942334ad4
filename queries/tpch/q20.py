"""Q20. Which of a nation's suppliers hold more of some part of one colour than half of what they
shipped of it in a year?
"""

from random import Random

from mrbench.plan import Job, Parameters, col, group, join, order, semi_join, sum_of
from mrbench.queries.tpch.domains import (
    COLORS,
    COLORS_IN_A_NAME,
    NATIONS,
    SHIP_DAYS,
    YEAR,
    YEARS,
    Date,
)
from mrbench.queries.tpch.matching import OneOf, Phrase, Range
from mrbench.queries.tpch.tables import LINEITEM, PART, PARTSUPP, SUPPLIER, nation_called

TITLE = "Potential part promotion"


def plan(color: str = "forest", date: Date = Date(1994, 1, 1), nation: str = "CANADA") -> Job:
    parts = PART.select("p_partkey", where=col.p_name.starts_with(color))
    items = LINEITEM.select(
        "l_partkey", "l_suppkey", "l_quantity", where=col.l_shipdate.within(date, date + YEAR)
    )
    stock = PARTSUPP.select("ps_partkey", "ps_suppkey", "ps_availqty")
    suppliers = SUPPLIER.select("s_suppkey", "s_nationkey", "s_name", "s_address").lookup(
        nation_called(nation), "s_nationkey"
    )

    sold = semi_join("sold", items.by("l_partkey"), parts.by("p_partkey", small=True))
    shipped = group("shipped", sold, by=["l_partkey", "l_suppkey"], shipped=sum_of(col.l_quantity))
    # An inner join: SQL's comparison with a sum of no rows is not true either.
    surplus = join(
        "compared",
        stock.by("ps_partkey", "ps_suppkey"),
        shipped.by("l_partkey", "l_suppkey", small=True),
    ).select("ps_suppkey", where=2 * col.ps_availqty > col.shipped)
    holders = semi_join("holders", suppliers.by("s_suppkey"), surplus.by("ps_suppkey", small=True))
    return order("report", holders.select("s_name", "s_address"), by=["s_name"])


def draw(random: Random) -> Parameters:
    return {
        "color": random.choice(COLORS),
        "date": random.choice(YEARS),
        "nation": random.choice(NATIONS),
    }


DOMAINS = {
    "color": Phrase(COLORS, "start", different_words=COLORS_IN_A_NAME),
    "date": Range.starts_of(YEAR, *SHIP_DAYS),
    "nation": OneOf(NATIONS),
}
