"""Q19. What did three kinds of part earn when flown and delivered in person?"""

from decimal import Decimal
from random import Random

from mrbench.plan import Expr, Job, Parameters, col, join, sum_of, total
from mrbench.queries.tpch.domains import BRANDS, QUANTITIES, alike, numbered
from mrbench.queries.tpch.matching import OneOf, Range
from mrbench.queries.tpch.tables import DISCOUNTED_PRICE, LINEITEM, PART

TITLE = "Discounted revenue"


def plan(
    quantity1: Decimal = Decimal(1),
    quantity2: Decimal = Decimal(10),
    quantity3: Decimal = Decimal(20),
    brand1: str = "Brand#12",
    brand2: str = "Brand#23",
    brand3: str = "Brand#34",
) -> Job:
    small = _kind(brand1, ["SM CASE", "SM BOX", "SM PACK", "SM PKG"], largest=5)
    medium = _kind(brand2, ["MED BAG", "MED BOX", "MED PKG", "MED PACK"], largest=10)
    large = _kind(brand3, ["LG CASE", "LG BOX", "LG PACK", "LG PKG"], largest=15)
    parts = PART.select(
        "p_partkey", "p_brand", "p_container", "p_size", where=small | medium | large
    )
    items = LINEITEM.select(
        "l_partkey",
        "l_quantity",
        price=DISCOUNTED_PRICE,
        # The data says REG AIR, so AIR REG matches nothing. The specification has it so.
        where=col.l_shipmode.is_in(["AIR", "AIR REG"])
        & (col.l_shipinstruct == "DELIVER IN PERSON"),
    )

    sold = join("sold", items.by("l_partkey"), parts.by("p_partkey", small=True)).select(
        "price",
        where=(small & col.l_quantity.between(quantity1, quantity1 + 10))
        | (medium & col.l_quantity.between(quantity2, quantity2 + 10))
        | (large & col.l_quantity.between(quantity3, quantity3 + 10)),
    )
    return total("revenue", sold, revenue=sum_of(col.price))


def _kind(brand: str, containers: list[str], largest: int) -> Expr:
    return (
        (col.p_brand == brand) & col.p_container.is_in(containers) & col.p_size.between(1, largest)
    )


def draw(random: Random) -> Parameters:
    return {
        "quantity1": Decimal(random.randint(1, 10)),
        "quantity2": Decimal(random.randint(10, 20)),
        "quantity3": Decimal(random.randint(20, 30)),
        **numbered("brand", random.choices(BRANDS, k=3)),
    }


DOMAINS = {
    **alike("quantity", 3, Range(QUANTITIES[0] - 10, QUANTITIES[1])),
    **alike("brand", 3, OneOf(BRANDS)),
}
