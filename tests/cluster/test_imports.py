"""What importing the code for nodes does to a process."""

import subprocess
import sys

SCRIPT = """
import importlib, os, pkgutil, signal, ssl, sys

def load(name):
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        importlib.import_module(module.name)

def state():
    handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
    return dict(os.environ), handlers, signal.signal, dict(vars(ssl.SSLContext))

before = state()
load("mrbench.cluster")
assert [name for name in sys.modules if name.startswith("mrbench.engines")] == []
load("mrbench.engines.dask.cluster")
assert state() == before
"""


def test_nodes_load_no_engine_and_dasks_clusters_leave_the_process_as_it_was():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
