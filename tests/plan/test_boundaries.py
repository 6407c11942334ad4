"""The vocabulary knows no workload, and brings neither a display nor an engine along."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import mrbench.plan
from mrbench.plan import Scan, col, count, group
from mrbench.queries.tpch.schema import SCHEMAS

# "part", "orders" and the like are ordinary words too, so only in quotes do they name a table.
TPCH_WORDS = [
    "tpc-?h",
    "lineitem",
    "partsupp",
    *(f"[\"']{table}[\"']" for table in SCHEMAS),
    *(rf"\b{column}\b" for table in SCHEMAS.values() for column in table.columns.names),
]


def test_no_module_names_a_tpch_table_or_column():
    pattern = re.compile("|".join(TPCH_WORDS), re.IGNORECASE)
    files = Path(mrbench.plan.__file__).parent.glob("*.py")
    found = {file.name: pattern.findall(file.read_text("utf-8")) for file in files}
    assert "jobs.py" in found
    assert not any(found.values()), found


def test_receiving_and_digesting_a_plan_loads_nothing_above_the_vocabulary():
    words = Scan("text").select(word=col.line.split()).explode("word")
    script = (
        "import pickle, sys; from mrbench.plan.digest import plan_digest;"
        "plan_digest(pickle.load(sys.stdin.buffer), '', None); print(*sys.modules)"
    )
    sent = pickle.dumps(group("counts", words, "word", n=count()))
    done = subprocess.run(
        [sys.executable, "-c", script], input=sent, capture_output=True, check=True
    )
    loaded = set(done.stdout.decode().split())
    assert "mrbench.plan.jobs" in loaded
    above = {"mrbench.display", "mrbench.plan.diagram", "mrbench.engines", "mrbench.queries"}
    assert not loaded & (above | {"rich", "dask", "duckdb"})
