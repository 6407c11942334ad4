import functools
import json
import os
import random
import re
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from scipy.stats import norm, uniform

from mrbench import Plan
from mrbench.plan import Scan, col, count, sum_of, total

FILES = {
    "plan.py": """
import enum, functools, logging, re
from dataclasses import dataclass
from os import environ
from pathlib import Path

import pandas as pd, pyarrow as pa, pyarrow.compute as pc
from numpy.random import rand
from random import choice

import helper, installed
from mrbench.plan import Scan, col, count, total

MODES = {"MAIL", "SHIP", "AIR", "RAIL", "FOB"}
LENGTHS = {mode: len(mode) for mode in sorted(MODES)}
LOG, HERE = logging.getLogger("plan"), Path(__file__).parent
TABLES = pa.table({"a": [1, None]}).slice(1), pd.DataFrame({"a": ["x", None], "b": [1.5, 2]})
Size = enum.Enum("Size", "small medium large")

@dataclass
class Keep:
    sizes: frozenset
    pattern: re.Pattern = re.compile("a+")

    def __call__(self, table):
        from package import late
        LOG.info(rand, choice)
        LOG.info(LENGTHS, HERE, TABLES, environ.get("SLURM_JOB_ID"), pc.field("a") > 1)
        return table.slice(late.START, helper.ROWS)

def among(table, modes):
    return table

def plan():
    rows = Scan("lineitem").select("l_tax", where=col.l_shipmode.is_in(MODES))
    rows = rows.apply(Keep(frozenset(Size))).apply(functools.partial(among, modes=MODES))
    return total("all", rows, n=count())
""",
    "lib/helper.py": "import os, deeper\nROWS = int(os.environ.get('ROWS', 5))\n",
    "lib/deeper.py": "",
    "lib/unused.py": "",
    "lib/package/__init__.py": "raise SystemExit('imported before any worker needed it')\n",
    "lib/package/late.py": "from .inner import START\n",
    "lib/package/inner.py": "START = 0\n",
    "site-packages/installed/__init__.py": "",
    "site-packages/installed/part.py": "",
}
# Each change gets a fresh import, without the seconds that a new interpreter would take.
DIGESTS = """
import json, os, sys
from pathlib import Path
from mrbench.plan.own import as_plan

def digest():
    for name in ("helper", "deeper", "installed"):
        sys.modules.pop(name, None)
    return as_plan(sys.argv[1]).digest({})

found = {"first": digest()}
for path in map(Path, sys.argv[2:]):
    path.write_text((text := path.read_text()) + "CHANGED = 1\\n")
    found[path.name] = digest()
    path.write_text(text)
os.environ["ROWS"] = "6"
print(json.dumps(found | {"ROWS": digest()}))
"""


@pytest.fixture
def project(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def digests(project, folder, arguments, **variables):
    path = [project / "lib", project / "site-packages", *sys.path]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))} | variables
    command = [sys.executable, "-B", "-c", DIGESTS, *arguments]
    return json.loads(subprocess.check_output(command, cwd=project / folder, env=environment))


@pytest.mark.slow
def test_a_plan_is_the_same_in_a_job_until_a_module_that_it_imports_changes(project):
    here = digests(project, ".", ["plan.py", *FILES], PYTHONHASHSEED="1")
    job = digests(project, "lib", ["../plan.py"], PYTHONHASHSEED="2", SLURM_JOB_ID="7")
    assert job["first"] == here["first"]
    assert [name for name in here if here[name] == here["first"]] == ["first", "unused.py"]


def digest_of(mapper):
    return Plan(total("all", Scan("part").apply(mapper), n=count())).digest({})


def closing_over(value):
    return lambda table: table.slice(value)


def defaulting_to(value):
    return lambda table, start=value: table.slice(start)


def calling(value):
    inner = functools.cache(lambda: value)
    return lambda table: table.slice(inner())


def binding(value):
    return functools.partial(pa.Table.slice, offset=value)


def instance_with(value):
    class Slicer:
        def __init__(self):
            self.start, self.lock = value, threading.Lock()

        def run(self, table):
            return table.slice(self.start)

    return Slicer().run


def class_with(value):
    class Slicer:
        start = value

        def __call__(self, table):
            return table.slice(self.start)

    return Slicer()


def typed_in(value):
    """As at a prompt, where Python keeps no source."""
    names = {"__name__": "__main__", "START": value}
    return eval("lambda table: table.slice(START)", names)


@pytest.mark.parametrize(
    "make", [closing_over, defaulting_to, calling, binding, instance_with, class_with, typed_in]
)
def test_a_value_counts_however_a_function_comes_by_it(make):
    assert digest_of(make(1)) == digest_of(make(1)) != digest_of(make(2))


@pytest.mark.parametrize(
    "make",
    [
        lambda n: {"limits": [{n}]},
        lambda n: {n: 0}.keys(),
        lambda n: {n: 0, 3 - n: 0},  # only their order differs
        lambda n: {n: 0, 3 - n: 0}.items(),
        lambda n: np.arange(6).reshape(n, -1),
        lambda n: np.array([{n}, None]),
        lambda n: pa.array([None, 7, None][n - 1 : n + 1]),
        lambda n: bytes(n),
        lambda n: random.Random(n).choice,
        lambda n: norm(0, n),
        lambda n: [None, norm, uniform][n],
        lambda n: np.arange(5000) == 2500 + n,  # they print alike
        lambda n: pa.table({"a": [0, n, None]}).slice(1),
        lambda n: pd.DataFrame({"a": ["x" * n]}),
        lambda n: pc.field("a") > n,
        lambda n: sum_of(col.a + n),
        lambda n: re.compile("a" * n),
    ],
)
@pytest.mark.slow
def test_a_value_counts_whatever_its_type(make):
    first, again, other = (digest_of(closing_over(make(n))) for n in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("value", [norm, norm(0, 1), random.choice, random.random, np.random.rand])
def test_a_librarys_global_random_state_is_no_part_of_a_plan(value):
    before = digest_of(closing_over(value))
    random.random(), norm.rvs()
    assert digest_of(closing_over(value)) == before


def test_a_global_counts_when_pandas_reads_it():
    def filtering(limit):
        return eval(
            "lambda t: t.to_pandas().query('n > @lim')", {"__name__": "__main__", "lim": limit}
        )

    assert digest_of(filtering(1)) == digest_of(filtering(1)) != digest_of(filtering(2))


@pytest.mark.parametrize("wrap", [np.asarray, pa.array, pd.Series, lambda values: values[::2]])
@pytest.mark.slow
def test_a_large_array_is_hashed_without_a_copy(wrap):
    values = np.zeros(2_000_000)
    mapper = closing_over(wrap(values))
    before = digest_of(mapper)
    tracemalloc.start()
    try:
        digest_of(mapper)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < values.nbytes / 4
    values[-2] = 1
    assert digest_of(closing_over(wrap(values))) != before


def test_lambdas_on_one_line_are_told_apart():
    head, tail, same = lambda t: t[:1], lambda t: t[1:], lambda t: t[:1]
    assert digest_of(head) == digest_of(same) != digest_of(tail)


def test_functions_may_call_each_other():
    def even(table):
        return odd(table.slice(1)) if len(table) else table

    def odd(table):
        return even(table.slice(1))

    assert digest_of(even) == digest_of(even) != digest_of(odd)


def test_a_constant_is_not_the_column_that_it_spells():
    fillers = ("p_type", col.p_type)
    plans = (total("all", Scan("part"), n=count(col.p_name.fill_null(each))) for each in fillers)
    assert len({Plan(plan).digest({}) for plan in plans}) == 2
