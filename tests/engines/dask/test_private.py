"""Only `engines/dask/private` depends on Dask's internals, and importing changes nothing."""

import ast
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from textwrap import dedent

import pytest

from mrbench.engines.host_setup import PACKAGE

# The modules in Dask's API reference. Of `dask.utils`, it has only these functions.
DOCUMENTED_MODULES = {
    *("dask", "dask.bag", "dask.config", "dask.highlevelgraph", "dask.task_spec", "dask.typing"),
    "distributed",
}
DOCUMENTED_NAMES = {
    f"dask.utils.{name}" for name in ("format_bytes", "parse_bytes", "parse_timedelta")
}
# Attributes of workers, schedulers and clients that are internal, although they have no underscore.
INTERNAL_STATE = {
    *("state", "memory_manager", "active_threads", "transfer_incoming_log", "scheduler_delay"),
    *("extensions", "services", "handlers", "periodic_callbacks", "rpc", "loop", "task_metadata"),
}

ENGINE = Path("engines/dask")
# os.walk, since a checkout reaches `queries` and `cluster` through symbolic links.
SOURCES = {
    path.relative_to(PACKAGE): path.read_text()
    for folder, _, _ in os.walk(PACKAGE, followlinks=True)
    for path in Path(folder).glob("*.py")
    if not path.is_relative_to(PACKAGE / ENGINE / "private")
}


def dask_imports(source):
    """The dotted names that a module imports from Dask."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return [name for name in names if name.partition(".")[0] in ("dask", "distributed")]


def undocumented_imports(source):
    def is_documented(name):
        if name in DOCUMENTED_MODULES | DOCUMENTED_NAMES:
            return True
        module, _, last = name.rpartition(".")
        return module in DOCUMENTED_MODULES and last in getattr(
            import_module(module), "__all__", ()
        )

    return [name for name in dask_imports(source) if not is_documented(name)]


def internal_attributes(source):
    """The private or internal attributes that a module uses of any object but `self`."""

    def is_internal(name):
        return name in INTERNAL_STATE or (name.startswith("_") and not name.endswith("__"))

    return [
        ast.unparse(node)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute)
        and is_internal(node.attr)
        and ast.unparse(node.value) not in ("self", "cls", "super()")
    ]


def found_by(check, *folders):
    paths = [path for path in SOURCES if any(map(path.is_relative_to, folders))]
    assert paths
    return {str(path): found for path in paths if (found := check(SOURCES[path]))}


def test_only_documented_names_of_dask_are_imported():
    assert found_by(undocumented_imports, Path()) == {}


def test_the_dask_engine_uses_no_internals_of_others_objects():
    assert found_by(internal_attributes, ENGINE) == {}


def test_the_profiler_and_the_other_engines_do_not_import_dask():
    importers = found_by(dask_imports, Path("profiler"), Path("engines"))
    assert [path for path in importers if not Path(path).is_relative_to(ENGINE)] == []


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ("from distributed import Client; import dask.bag; self._own; self.client.run", 0),
        ("from distributed.shuffle import _core", 1),
        ("from distributed import utils_comm", 1),
        ("from dask.utils import parse_bytes, key_split", 1),
        ("def later():\n  import distributed.core", 1),
        ("self._client._send(worker.state.tasks)", 2),
    ],
)
def test_the_checks_find_what_they_look_for(source, count):
    assert len(undocumented_imports(source) + internal_attributes(source)) == count


@pytest.mark.slow
def test_importing_all_of_mrbench_changes_nothing_for_the_whole_process():
    script = """
        import copy, importlib, logging, os, pkgutil, signal, ssl, sys, warnings
        # What these do as they are imported is not ours.
        import boto3, dask.bag, distributed, duckdb, pandas, polars, psycopg
        import scipy.optimize, scipy.stats

        def state():
            return {
                "warnings": list(warnings.filters),
                "environment": dict(os.environ),
                "signals": [signal.getsignal(number) for number in signal.valid_signals()],
                "ssl": dict(vars(ssl.SSLContext)),
                "logging": (logging.root.level, list(logging.root.handlers)),
                "excepthook": sys.excepthook,
                # dask-jobqueue adds its own defaults.
                "dask": copy.deepcopy(dask.config.config) | {"jobqueue": None},
            }

        before = state()
        import mrbench
        for module in pkgutil.walk_packages(mrbench.__path__, "mrbench."):
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)
        assert "mrbench.engines.dask.execute" in sys.modules
        print([name for name, value in state().items() if value != before[name]])
    """
    assert subprocess.check_output([sys.executable, "-c", dedent(script)], text=True) == "[]\n"
