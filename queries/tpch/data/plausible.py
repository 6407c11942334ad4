"""What TPC-H's values look like.

A column that parses but looks otherwise has been swapped, recased or rescaled. Filters on it
would match too little, which passes for a fast cluster.
"""

from collections import Counter
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from mrbench.queries.tpch.schema import NATIONS_BY_REGION

# A generator writes none. So few change no time, and the answers are still checked.
_MOST_OUTLIERS = 0.01

_PATTERNS = {
    "l_returnflag": "A|N|R",
    "l_linestatus": "F|O",
    "o_orderstatus": "F|O|P",
    "o_orderpriority": "1-URGENT|2-HIGH|3-MEDIUM|4-NOT SPECIFIED|5-LOW",
    "l_shipmode": "AIR|REG AIR|RAIL|TRUCK|MAIL|FOB|SHIP",
    "l_shipinstruct": "DELIVER IN PERSON|COLLECT COD|NONE|TAKE BACK RETURN",
    "c_mktsegment": "AUTOMOBILE|BUILDING|FURNITURE|HOUSEHOLD|MACHINERY",
    "p_brand": r"Brand#\d\d",
    "p_type": "[A-Z]+ [A-Z]+ [A-Z]+",
    "p_container": "[A-Z]+ [A-Z]+",
    "p_name": "[a-z ]+",
    "c_phone": r"\d\d-.*",
    **dict.fromkeys(["o_comment", "s_comment"], ".*[a-z].*"),
    "r_name": "|".join(NATIONS_BY_REGION),
    "n_name": "|".join(name for nations in NATIONS_BY_REGION.values() for name in nations),
}
_YEARS = date(1992, 1, 1), date(1998, 12, 31)
_RANGES: dict[str, tuple[object, object]] = {
    **dict.fromkeys(["l_quantity", "p_size"], (1, 50)),
    "l_discount": (0, Decimal("0.10")),
    "l_tax": (0, Decimal("0.08")),
    **dict.fromkeys(["c_acctbal", "s_acctbal"], (-1_000, 10_000)),
    **dict.fromkeys(["o_orderdate", "l_shipdate", "l_commitdate", "l_receiptdate"], _YEARS),
    "l_extendedprice": (900, 105_000),
    "o_totalprice": (800, 800_000),
    "ps_supplycost": (1, 1_000),
    "ps_availqty": (1, 9_999),
}
_EARLY_RECEIPTS = "l_receiptdate and l_shipdate"


def outliers(table: pa.Table) -> Counter[str]:
    """Count, for each column with a known form, the values that have another."""
    found: Counter[str] = Counter()
    for name, values in zip(table.column_names, table.columns, strict=True):
        if name in _PATTERNS:
            counted = values.value_counts()
            usual = pc.match_substring_regex(counted.field(0), f"^({_PATTERNS[name]})$")
            found[name] = pc.sum(counted.field(1).filter(pc.invert(usual)), min_count=0).as_py()
        elif name in _RANGES:
            least, most = (pa.scalar(bound, values.type) for bound in _RANGES[name])
            outside = pc.or_(pc.less(values, least), pc.greater(values, most))
            found[name] = pc.sum(outside, min_count=0).as_py()
    if "l_receiptdate" in table.column_names:
        early = pc.less_equal(table["l_receiptdate"], table["l_shipdate"])
        found[_EARLY_RECEIPTS] = pc.sum(early, min_count=0).as_py()
    return found


def complaint(counted: Counter[str]) -> str | None:
    """Describe the first column with too many outliers. `counted` also has the file's `rows`."""
    usual = {name: f"match {pattern}" for name, pattern in _PATTERNS.items()}
    usual |= {name: f"lie between {least} and {most}" for name, (least, most) in _RANGES.items()}
    usual[_EARLY_RECEIPTS] = "have the receipt after the shipping"
    for name, rule in usual.items():
        if counted[name] > _MOST_OUTLIERS * counted["rows"]:
            return (
                f"{counted[name]:,} of {counted['rows']:,} values of {name} do not {rule}, as "
                "TPC-H's do. Are columns swapped, or in another case or unit?"
            )
    return None
