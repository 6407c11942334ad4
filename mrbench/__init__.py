"""mrbench: how well a cluster runs MapReduce work."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mrbench.errors import MrbenchError

if TYPE_CHECKING:
    from mrbench.analysis.profile import profile
    from mrbench.experiment.run import run
    from mrbench.experiment.submit import cancel, submit
    from mrbench.experiment.untimed import evaluate, explain, generate
    from mrbench.records.results import Results, load

__all__ = [
    "MrbenchError",
    "Results",
    "cancel",
    "evaluate",
    "explain",
    "generate",
    "load",
    "profile",
    "run",
    "submit",
]

# Imported on first use: `--help` should not wait for Dask, nor reading results for DuckDB.
_HOMES = {
    "run": "experiment.run",
    "submit": "experiment.submit",
    "cancel": "experiment.submit",
    "evaluate": "experiment.untimed",
    "explain": "experiment.untimed",
    "generate": "experiment.untimed",
    "profile": "analysis.profile",
    "Results": "records.results",
    "load": "records.results",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
