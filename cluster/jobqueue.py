"""dask-jobqueue, without the side effects of importing it and without its global settings.

Everything that mrbench needs of its undocumented names is here.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from types import ModuleType
from typing import Any

import dask
import yaml


@contextmanager
def _disabled(module: ModuleType, name: str) -> Iterator[None]:
    """Make a module's function do nothing until the block ends."""
    function = getattr(module, name)
    setattr(module, name, lambda *_, **__: None)
    try:
        yield
    finally:
        setattr(module, name, function)


# Version 0.9.0 turns Ctrl-C into a successful exit, or raises if it is not on the main thread,
# and writes a file to the user's home.
with _disabled(signal, "signal"), _disabled(dask.config, "ensure_file"):
    import dask_jobqueue
    from dask_jobqueue.core import Job, JobQueueCluster, Status

__all__ = ["DEFAULTS", "Job", "JobQueueCluster", "Status", "dask_jobqueue"]

#: Each batch system's section of dask-jobqueue's own configuration file.
DEFAULTS = yaml.safe_load((files("dask_jobqueue") / "jobqueue.yaml").read_bytes())["jobqueue"]


def add_defaults(name: str, section: dict[str, Any]) -> None:
    """Add the section of Dask's configuration that a job class of our own reads."""
    DEFAULTS[name] = section
    dask.config.update_defaults({"jobqueue": {name: section}})


def user_settings(name: str) -> dict[str, Any]:
    """Return a batch system's section of Dask's configuration, with the user's changes."""
    return dict(dask.config.get(f"jobqueue.{name}"))


def config_files() -> dict[Path, dict[str, Any]]:
    """Return the files of Dask's configuration and their contents, each outranking those before."""
    return dict(dask.config.collect_yaml(dask.config.paths, return_paths=True))


def config_variables() -> dict[str, Any]:
    """Return the sections that DASK_JOBQUEUE__ variables set."""
    return dict(dask.config.collect_env().get("jobqueue", {}))


def merged(*configs: dict[str, Any]) -> dict[str, Any]:
    """Merge configurations as Dask does, where the later one wins."""
    return dask.config.merge(*configs)


def directives(job_class: type[Job], options: dict[str, Any]) -> str:
    """Return the directives at the head of a job's script."""
    return str(_make_job(job_class, options).job_header)


def htcondor_commands(options: dict[str, Any]) -> dict[str, Any]:
    """Return the commands of an HTCondor job's submit description."""
    return dict(_make_job(dask_jobqueue.htcondor.HTCondorJob, options).job_header_dict)


def _make_job(job_class: type[Job], options: dict[str, Any]) -> Any:
    """Make a job from these options alone, and not from ~/.config/dask/jobqueue.yaml."""
    with dask.config.set(jobqueue=DEFAULTS):
        return job_class(**options)
