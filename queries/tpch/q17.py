"""Q17. For a brand and container, how much yearly revenue comes from orders of under a fifth of a
part's average quantity?
"""

from random import Random

from mrbench.plan import Job, Parameters, col, count, group, join, sum_of, total
from mrbench.queries.tpch.domains import BRANDS, CONTAINERS
from mrbench.queries.tpch.matching import OneOf
from mrbench.queries.tpch.tables import LINEITEM, PART

TITLE = "Small-quantity revenue"


def plan(brand: str = "Brand#23", container: str = "MED BOX") -> Job:
    parts = PART.select("p_partkey", where=(col.p_brand == brand) & (col.p_container == container))
    items = LINEITEM.select("l_partkey", "l_quantity", "l_extendedprice")

    sold = join("sold", items.by("l_partkey"), parts.by("p_partkey", small=True))
    usual = group("usual", sold, by=["l_partkey"], quantity=sum_of(col.l_quantity), items=count())
    # Multiplied out, because an average would be rounded.
    small = join("compared", sold.by("l_partkey"), usual.by("l_partkey", small=True)).select(
        "l_extendedprice", where=5 * col.l_quantity * col.items < col.quantity
    )
    return total("yearly", small, avg_yearly=sum_of(col.l_extendedprice) / 7)


def draw(random: Random) -> Parameters:
    return {"brand": random.choice(BRANDS), "container": random.choice(CONTAINERS)}


DOMAINS = {"brand": OneOf(BRANDS), "container": OneOf(CONTAINERS)}
