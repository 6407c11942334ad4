"""What differs between batch systems: their directives, commands and replies.

Each module here defines one subclass of `Scheduler`, which is found without being listed.
"""

import inspect
import pkgutil
from importlib import import_module

from mrbench.cluster.schedulers.base import JobHandle, JobState, Request, Scheduler

__all__ = ["SCHEDULERS", "JobHandle", "JobState", "Request", "Scheduler"]


def _find_schedulers() -> dict[str, Scheduler]:
    found = []
    for each in pkgutil.iter_modules(__path__):
        module = import_module(f"{__name__}.{each.name}")
        for _, member in inspect.getmembers(module, inspect.isclass):
            is_defined_here = member.__module__ == module.__name__
            if is_defined_here and issubclass(member, Scheduler) and member is not Scheduler:
                found.append(member)
    found.sort(key=lambda each: (each.detection_order, each.name))
    return {each.name: each() for each in found}


#: Every batch system by its name, in the order in which `site init` looks for them.
SCHEDULERS = _find_schedulers()
