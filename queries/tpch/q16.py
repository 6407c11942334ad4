"""Q16. How many suppliers without complaints can supply each brand, type and size of part, for
eight sizes and leaving out one brand and one kind of type?
"""

from random import Random

from mrbench.plan import Job, Parameters, anti_join, col, count_distinct, join, order
from mrbench.queries.tpch.domains import BRANDS, SIZES, TYPE_PREFIXES, TYPES, alike, numbered
from mrbench.queries.tpch.matching import OneOf, Range
from mrbench.queries.tpch.tables import PART, PARTSUPP, SUPPLIER

TITLE = "Parts and suppliers"


def plan(
    brand: str = "Brand#45",
    type: str = "MEDIUM POLISHED",
    size1: int = 49,
    size2: int = 14,
    size3: int = 23,
    size4: int = 45,
    size5: int = 19,
    size6: int = 3,
    size7: int = 36,
    size8: int = 9,
) -> Job:
    kind = ["p_brand", "p_type", "p_size"]
    parts = PART.select(
        "p_partkey",
        *kind,
        where=(col.p_brand != brand)
        & ~col.p_type.starts_with(type)
        & col.p_size.is_in([size1, size2, size3, size4, size5, size6, size7, size8]),
    )
    sources = PARTSUPP.select("ps_partkey", "ps_suppkey")
    criticised = SUPPLIER.select(
        "s_suppkey", where=col.s_comment.contains("Customer", "Complaints")
    )

    offers = join("offers", sources.by("ps_partkey"), parts.by("p_partkey", small=True)).select(
        "ps_suppkey", *kind
    )
    trusted = anti_join("trusted", offers.by("ps_suppkey"), criticised.by("s_suppkey", small=True))
    suppliers = count_distinct(
        "suppliers", trusted, by=kind, of="ps_suppkey", called="supplier_cnt"
    )
    return order("report", suppliers, by=["supplier_cnt desc", *kind])


def draw(random: Random) -> Parameters:
    return {
        "brand": random.choice(BRANDS),
        "type": random.choice(TYPE_PREFIXES),
        **numbered("size", random.sample(range(1, 51), 8)),
    }


DOMAINS = {"brand": OneOf(BRANDS), "type": OneOf(TYPES, "start"), **alike("size", 8, Range(*SIZES))}
