"""mrbench: how well a cluster runs MapReduce work."""

from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from mrbench import shown
from mrbench.errors import MrbenchError

if TYPE_CHECKING:
    from mrbench.analysis.comparison import compare
    from mrbench.analysis.exports import export
    from mrbench.analysis.peers import baselines
    from mrbench.analysis.prediction import predict
    from mrbench.analysis.profile import profile
    from mrbench.analysis.scaling import scaling
    from mrbench.analysis.selection import select
    from mrbench.analysis.throughput import throughput
    from mrbench.display.report import report
    from mrbench.experiment.placement import open_cluster
    from mrbench.experiment.run import dry_run, run, streams, tune
    from mrbench.experiment.submit import cancel, submit
    from mrbench.experiment.untimed import evaluate, explain, generate
    from mrbench.plan.own import Plan
    from mrbench.records.results import Results, load

__all__ = [
    "MrbenchError",
    "Plan",
    "Results",
    "baselines",
    "cancel",
    "compare",
    "dry_run",
    "evaluate",
    "explain",
    "export",
    "generate",
    "load",
    "open_cluster",
    "predict",
    "profile",
    "report",
    "run",
    "scaling",
    "select",
    "streams",
    "submit",
    "throughput",
    "tune",
]

# Imported on first use: `--help` should not wait for Dask, nor reading results for DuckDB.
_HOMES = {
    "run": "experiment.run",
    "dry_run": "experiment.run",
    "submit": "experiment.submit",
    "cancel": "experiment.submit",
    "evaluate": "experiment.untimed",
    "explain": "experiment.untimed",
    "generate": "experiment.untimed",
    "profile": "analysis.profile",
    "compare": "analysis.comparison",
    "export": "analysis.exports",
    "predict": "analysis.prediction",
    "scaling": "analysis.scaling",
    "select": "analysis.selection",
    "streams": "experiment.run",
    "throughput": "analysis.throughput",
    "baselines": "analysis.peers",
    "tune": "experiment.run",
    "report": "display.report",
    "open_cluster": "experiment.placement",
    "Plan": "plan.own",
    "Results": "records.results",
    "load": "records.results",
}


shown.views = partial(import_module, f"{__name__}.display.views")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
