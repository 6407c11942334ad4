"""The tables, and the few expressions that several queries share."""

from mrbench.plan import Map, Scan, col

REGION = Scan("region")
NATION = Scan("nation")
SUPPLIER = Scan("supplier")
CUSTOMER = Scan("customer")
PART = Scan("part")
PARTSUPP = Scan("partsupp")
ORDERS = Scan("orders")
LINEITEM = Scan("lineitem")

DISCOUNTED_PRICE = col.l_extendedprice * (1 - col.l_discount)

NATION_NAMES = NATION.select("n_nationkey", "n_name").by("n_nationkey")


def nation_called(name: str) -> Map:
    """Return a side input that keeps the rows of one nation."""
    return NATION.select("n_nationkey", where=col.n_name == name).by("n_nationkey")


def nations_in(region: str) -> Map:
    """Return a side input that keeps the rows of one region, and gives them their `n_name`."""
    regions = REGION.select("r_regionkey", where=col.r_name == region).by("r_regionkey")
    nations = NATION.select("n_nationkey", "n_name", "n_regionkey").lookup(regions, "n_regionkey")
    return nations.select("n_nationkey", "n_name").by("n_nationkey")
