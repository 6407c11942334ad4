"""The eight tables: columns in file order, with the one type that each has after a scan."""

import pyarrow as pa

KEY = pa.int64()
INTEGER = pa.int32()
MONEY = pa.decimal128(15, 2)
# Discount and tax are fractions. Three digits keep Q1's triple product inside decimal128.
RATE = pa.decimal128(3, 2)
DATE = pa.date32()
TEXT = pa.string()


def _table(prefix: str, **columns: pa.DataType) -> pa.Schema:
    return pa.schema({f"{prefix}_{name}": kind for name, kind in columns.items()})


# fmt: off
TABLES: dict[str, pa.Schema] = {
    "region": _table("r", regionkey=KEY, name=TEXT, comment=TEXT),
    "nation": _table("n", nationkey=KEY, name=TEXT, regionkey=KEY, comment=TEXT),
    "supplier": _table(
        "s", suppkey=KEY, name=TEXT, address=TEXT, nationkey=KEY, phone=TEXT, acctbal=MONEY,
        comment=TEXT,
    ),
    "customer": _table(
        "c", custkey=KEY, name=TEXT, address=TEXT, nationkey=KEY, phone=TEXT, acctbal=MONEY,
        mktsegment=TEXT, comment=TEXT,
    ),
    "part": _table(
        "p", partkey=KEY, name=TEXT, mfgr=TEXT, brand=TEXT, type=TEXT, size=INTEGER,
        container=TEXT, retailprice=MONEY, comment=TEXT,
    ),
    "partsupp": _table(
        "ps", partkey=KEY, suppkey=KEY, availqty=INTEGER, supplycost=MONEY, comment=TEXT,
    ),
    "orders": _table(
        "o", orderkey=KEY, custkey=KEY, orderstatus=TEXT, totalprice=MONEY, orderdate=DATE,
        orderpriority=TEXT, clerk=TEXT, shippriority=INTEGER, comment=TEXT,
    ),
    "lineitem": _table(
        "l", orderkey=KEY, partkey=KEY, suppkey=KEY, linenumber=INTEGER, quantity=MONEY,
        extendedprice=MONEY, discount=RATE, tax=RATE, returnflag=TEXT, linestatus=TEXT,
        shipdate=DATE, commitdate=DATE, receiptdate=DATE, shipinstruct=TEXT, shipmode=TEXT,
        comment=TEXT,
    ),
}
# fmt: on

FIXED_SIZE = {"region": 5, "nation": 25}  # rows
SUPPLIERS_PER_SF = 10_000
LINEITEMS_PER_SF = 6_000_000
