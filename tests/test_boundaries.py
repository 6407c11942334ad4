"""What import-linter cannot see of the boundaries."""

import re
from pathlib import Path

from mrbench.queries.tpch.schema import SCHEMAS

ROOT = Path(__file__).parents[1]
SOURCES = [path for top in ("mrbench", "cluster", "queries") for path in (ROOT / top).rglob("*.py")]

# A table's name is an ordinary word unless it is in quotes, and these two even then: charts have a
# column "part", and DuckDB's syntax tree has "orders".
TPCH_WORDS = [
    "lineitem",
    "partsupp",
    r"Scan\(.(part|orders)\b",
    *(f"[\"']{table}[\"']" for table in SCHEMAS.keys() - {"part", "orders"}),
    *(rf"\b{column}\b" for table in SCHEMAS.values() for column in table.columns.names),
]


def test_no_module_outside_tpch_names_its_tables_or_columns():
    pattern = re.compile("|".join(TPCH_WORDS), re.IGNORECASE)
    naming = {path.resolve() for path in SOURCES if pattern.search(path.read_text("utf-8"))}
    assert ROOT / "queries/tpch/q09.py" in naming
    assert [path for path in naming if not path.is_relative_to(ROOT / "queries/tpch")] == []
