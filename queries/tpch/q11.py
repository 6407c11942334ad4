"""Q11. Which parts hold more than a fraction of the value of one nation's stock?

TPC-H's fraction is 0.0001 / SF, which is one over the number of suppliers. Unless `fraction` is
set, the plan counts them, so it is exact at every scale factor.
"""

from decimal import Decimal
from random import Random

from mrbench.plan import Job, Parameters, col, count, group, join, order, sum_of, total
from mrbench.queries.tpch.domains import NATIONS
from mrbench.queries.tpch.matching import OneOf, Range
from mrbench.queries.tpch.tables import PARTSUPP, SUPPLIER, nation_called

TITLE = "Important stock"


def plan(nation: str = "GERMANY", fraction: Decimal | None = None) -> Job:
    stock = PARTSUPP.select("ps_partkey", "ps_suppkey", worth=col.ps_supplycost * col.ps_availqty)
    suppliers = SUPPLIER.select("s_suppkey", "s_nationkey").lookup(
        nation_called(nation), "s_nationkey"
    )

    held = join(
        "held", stock.by("ps_suppkey"), suppliers.select("s_suppkey").by("s_suppkey", small=True)
    )
    values = group("values", held, by=["ps_partkey"], value=sum_of(col.worth))
    shares = values.attach(total("whole", held, whole=sum_of(col.worth)))
    if fraction is None:
        shares = shares.attach(total("suppliers", SUPPLIER.select("s_suppkey"), suppliers=count()))
        important = col.value * col.suppliers > col.whole
    else:
        important = col.value > col.whole * fraction
    return order("report", shares.select("ps_partkey", "value", where=important), by=["value desc"])


def draw(random: Random) -> Parameters:
    return {"nation": random.choice(NATIONS)}


DOMAINS = {"nation": OneOf(NATIONS), "fraction": Range(below=1)}
