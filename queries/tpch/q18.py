"""Q18. Of the orders above a total quantity, which hundred cost the most, and who placed them?"""

from decimal import Decimal
from random import Random

from mrbench.plan import Job, Parameters, col, group, join, order, sum_of
from mrbench.queries.tpch.domains import MOST_ITEMS, QUANTITIES
from mrbench.queries.tpch.matching import Range
from mrbench.queries.tpch.tables import CUSTOMER, LINEITEM, ORDERS

TITLE = "Large volume customer"


def plan(quantity: Decimal = Decimal(300)) -> Job:
    items = LINEITEM.select("l_orderkey", "l_quantity")
    orders = ORDERS.select("o_orderkey", "o_custkey", "o_orderdate", "o_totalprice")
    customers = CUSTOMER.select("c_custkey", "c_name")

    volumes = group("volumes", items, by=["l_orderkey"], sum_qty=sum_of(col.l_quantity))
    large = volumes.select("l_orderkey", "sum_qty", where=col.sum_qty > quantity)
    placed = join("placed", orders.by("o_orderkey"), large.by("l_orderkey", small=True))
    named = join("named", customers.by("c_custkey"), placed.by("o_custkey", small=True)).select(
        "c_name", "c_custkey", "o_orderkey", "o_orderdate", "o_totalprice", "sum_qty"
    )
    return order("top", named, by=["o_totalprice desc", "o_orderdate"], limit=100)


def draw(random: Random) -> Parameters:
    return {"quantity": Decimal(random.randint(312, 315))}


DOMAINS = {"quantity": Range(below=MOST_ITEMS * QUANTITIES[1])}
