"""The in-process engine: the same tasks as on workers, one after another in the calling thread."""

from mrbench.engines.inprocess.engine import InProcessEngine
from mrbench.engines.inprocess.execute import run_in_process

__all__ = ["InProcessEngine", "run_in_process"]
