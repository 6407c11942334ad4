"""dask-jobqueue, without the side effects of importing it and without its global settings."""

from importlib.resources import files
from typing import Any
from unittest import mock

import dask
import yaml

# Version 0.9.0 turns Ctrl-C into a successful exit, or raises if it is not on the main thread,
# and writes a file to the user's home.
with mock.patch("signal.signal"), mock.patch("dask.config.ensure_file"):
    from dask_jobqueue.core import Job, JobQueueCluster
    from dask_jobqueue.htcondor import HTCondorJob
    from dask_jobqueue.lsf import LSFJob
    from dask_jobqueue.pbs import PBSJob
    from dask_jobqueue.sge import SGEJob
    from dask_jobqueue.slurm import SLURMJob

__all__ = [
    "DEFAULTS",
    "HTCondorJob",
    "Job",
    "JobQueueCluster",
    "LSFJob",
    "PBSJob",
    "SGEJob",
    "SLURMJob",
    "make_job",
]

DEFAULTS = yaml.safe_load((files("dask_jobqueue") / "jobqueue.yaml").read_bytes())["jobqueue"]
DEFAULTS["loadleveler"] = DEFAULTS["slurm"] | {"group": None, "shared-temp-directory": "~"}
dask.config.update_defaults({"jobqueue": {"loadleveler": DEFAULTS["loadleveler"]}})


def make_job(kind: type[Job], **options: Any) -> Any:
    """A job that depends on these options alone, and not on ~/.config/dask/jobqueue.yaml."""
    with dask.config.set(jobqueue=DEFAULTS):
        return kind(**options)
