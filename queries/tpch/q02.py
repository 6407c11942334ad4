"""Q2. For each part of a size and metal, which suppliers in a region offer it cheapest?"""

from random import Random

from mrbench.plan import Job, Parameters, col, group, join, min_of, order
from mrbench.queries.tpch.domains import METALS, REGIONS, SIZES, TYPES
from mrbench.queries.tpch.matching import OneOf, Range
from mrbench.queries.tpch.tables import PART, PARTSUPP, SUPPLIER, nations_in

TITLE = "Minimum cost supplier"


def plan(size: int = 15, type: str = "BRASS", region: str = "EUROPE") -> Job:
    parts = PART.select(
        "p_partkey", "p_mfgr", where=(col.p_size == size) & col.p_type.ends_with(type)
    )
    costs = PARTSUPP.select("ps_partkey", "ps_suppkey", "ps_supplycost")
    suppliers = SUPPLIER.select(
        "s_suppkey", "s_nationkey", "s_acctbal", "s_name", "s_address", "s_phone", "s_comment"
    ).lookup(nations_in(region), "s_nationkey")

    offers = join("offers", parts.by("p_partkey", small=True), costs.by("ps_partkey"))
    regional = join("regional", offers.by("ps_suppkey", small=True), suppliers.by("s_suppkey"))
    lowest = group("lowest", regional, by=["p_partkey"], cost=min_of(col.ps_supplycost))
    # A join, because every supplier that ties for the lowest cost counts.
    cheapest = join(
        "cheapest",
        regional.by("p_partkey", "ps_supplycost"),
        lowest.by("p_partkey", "cost", small=True),
    ).select(
        "s_acctbal", "s_name", "n_name", "p_partkey", "p_mfgr", "s_address", "s_phone", "s_comment"
    )
    return order("top", cheapest, by=["s_acctbal desc", "n_name", "s_name", "p_partkey"], limit=100)


def draw(random: Random) -> Parameters:
    return {
        "size": random.randint(1, 50),
        "type": random.choice(METALS),
        "region": random.choice(REGIONS),
    }


DOMAINS = {"size": Range(*SIZES), "type": OneOf(TYPES, "end"), "region": OneOf(REGIONS)}
