"""The eight tables: columns in file order, with the one type that each has after a scan."""

import pyarrow as pa

from mrbench.plan.schema import TableSchema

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

#: The rows of the tables that do not grow.
FIXED_SIZE = {"region": 5, "nation": 25}
ROWS_PER_SF = {"supplier": 10_000, "customer": 150_000, "part": 200_000, "partsupp": 800_000}
ROWS_PER_SF |= {"orders": 1_500_000, "lineitem": 6_000_000}  # the last on average

SCHEMAS = {
    name: TableSchema(name, columns, ROWS_PER_SF.get(name, 0), fixed_size=name in FIXED_SIZE)
    for name, columns in TABLES.items()
}

NATIONS_BY_REGION = {
    "AFRICA": ["ALGERIA", "ETHIOPIA", "KENYA", "MOROCCO", "MOZAMBIQUE"],
    "AMERICA": ["ARGENTINA", "BRAZIL", "CANADA", "PERU", "UNITED STATES"],
    "ASIA": ["CHINA", "INDIA", "INDONESIA", "JAPAN", "VIETNAM"],
    "EUROPE": ["FRANCE", "GERMANY", "ROMANIA", "RUSSIA", "UNITED KINGDOM"],
    "MIDDLE EAST": ["EGYPT", "IRAN", "IRAQ", "JORDAN", "SAUDI ARABIA"],
}

#: Text that is worth reading as a dictionary.
FEW_VALUES = {"c_mktsegment", "p_mfgr", "p_brand", "p_type", "p_container", "o_orderstatus"}
FEW_VALUES |= {"o_orderpriority", "l_returnflag", "l_linestatus", "l_shipinstruct", "l_shipmode"}
#: Text that never starts or ends with a blank of its own, as an address or a comment may.
CODES = FEW_VALUES | {
    "r_name",
    "n_name",
    "s_name",
    "c_name",
    "p_name",
    "s_phone",
    "c_phone",
    "o_clerk",
}

#: What a plan can scan: the tables, and the three files of an update set.
INPUTS = TABLES | {
    "new_orders": TABLES["orders"],
    "new_lineitem": TABLES["lineitem"],
    "old_orders": _table("o", orderkey=KEY),
}
PRIMARY_KEYS = {name: schema.names[:1] for name, schema in INPUTS.items()}
PRIMARY_KEYS |= {name: ["l_orderkey", "l_linenumber"] for name in ("lineitem", "new_lineitem")}
PRIMARY_KEYS |= {"partsupp": ["ps_partkey", "ps_suppkey"]}
