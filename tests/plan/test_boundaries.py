"""The vocabulary brings neither a display nor an engine along."""

import pickle
import subprocess
import sys

from mrbench.plan import Scan, col, count, group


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
    above = {"mrbench.display", "mrbench.engines", "mrbench.queries"}
    assert not loaded & (above | {"rich", "dask", "duckdb"})
