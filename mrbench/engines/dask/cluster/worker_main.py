"""Runs a worker command or the scheduler under our Dask settings, and not those that are set here.

python -m mrbench.engines.dask.cluster.worker_main distributed.cli.dask_worker ADDRESS ...
"""

import os
import runpy
import sys

import dask

from mrbench import garbage
from mrbench.engines.dask import dask_settings
from mrbench.engines.dask.cluster import ulimits

#: Names the DASK_ variables that are set on purpose, with blanks between them.
KEPT_VARIABLE = "MRBENCH_DASK_VARIABLES"


def use_our_settings() -> None:
    """Put our settings in the environment, from which each of a nanny's workers reads anew."""
    inherited = dask_settings.as_variables(dask_settings.inherited())
    kept = os.environ.get(KEPT_VARIABLE, "").split()
    for name in list(os.environ):
        if name.startswith("DASK_") and name not in kept:
            del os.environ[name]
    ours = dask_settings.as_variables(dask_settings.OURS)
    os.environ.update(inherited | os.environ | ours)
    # Only the files that the kept variables name are read.
    dask.config.paths[:] = filter(None, map(os.getenv, ["DASK_ROOT_CONFIG", "DASK_CONFIG"]))
    dask.config.refresh()


# A nanny's worker process imports this module under the second name, before `distributed`.
if __name__ in ("__main__", "__mp_main__"):
    garbage.collect_seldom()
    use_our_settings()
if __name__ == "__main__":
    ulimits.raise_soft_limits()
    runpy.run_module(sys.argv.pop(1), run_name="__main__")
