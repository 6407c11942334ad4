"""A stand-in for a calibration that costs nothing: more than any query is expected to need.

A run that fits even by these figures is not calibrated.
"""

import pyarrow as pa

from mrbench.engines.sizing import largest_table
from mrbench.experiment.planning.calibration import Calibration, generated_sf, references_needed
from mrbench.experiment.planning.demand import Demand, JobVolume, Shuffled
from mrbench.experiment.setting_up import Experiment
from mrbench.plan import Job
from mrbench.plan.broadcast import gather
from mrbench.records.dimensions import Variant
from mrbench.storage.dataset import Dataset

# For each unit of scale factor, or each GB of the user's own tables. The sizes are above those of
# every query of TPC-H, and the times leave room for a slower host.
_CORE_SECONDS = 8
_REFERENCE_CORE_SECONDS = 16
_BYTES_READ = 1.1e9
_JOB_BYTES = 400e6
_SIDE_BYTES = 10e6
_ROW = pa.table({"row": [bytes(16)]})
#: Any other plan is taken to need so many times as much, and more if it has many steps.
_OTHERS_FACTOR = 10
_USUAL_STEPS = 10


def upper_bounds(experiment: Experiment, variant: Variant) -> Calibration:
    queries, own = experiment.queries, experiment.datasets.own
    found = Calibration(generated_sf(experiment, variant["format"]), variant["format"])
    with_reference = references_needed(experiment)
    for number in queries.numbers:
        is_users = number not in queries.workload.catalog.queries
        plan = queries.plan(number, variant)
        factor = 1.0
        if is_users or number in queries.writers:
            factor = _OTHERS_FACTOR * max(1, plan.step / _USUAL_STEPS)
        found.demands[number] = _demand(plan, own, is_users, factor)
        if number in with_reference:
            found.references[number] = factor * _REFERENCE_CORE_SECONDS
    return found


def _demand(plan: Job, own: Dataset | None, is_users: bool, factor: float) -> Demand:
    jobs = [_volume(factor * _JOB_BYTES, is_broadcast=False)]
    if any(job.reducer is gather for job in plan.jobs):
        jobs.append(_volume(factor * (_JOB_BYTES if is_users else _SIDE_BYTES), is_broadcast=True))
    return Demand(
        core_seconds=factor * _CORE_SECONDS,
        scan_share=0.5,
        bytes_read=_BYTES_READ,
        map_bytes=factor * _JOB_BYTES,
        jobs=jobs,
        steps=plan.step,
        tasks_per_map=sum(len(job.maps) for job in plan.jobs),
        tasks_per_reduce=2 * len(plan.jobs),
        largest_table=largest_table(plan, own) if own else "",
        calls_python=is_users,
        keys_at=None,
    )


def _volume(size: float, is_broadcast: bool) -> JobVolume:
    rows = Shuffled(size / _ROW.nbytes, _ROW)
    return JobVolume("", is_broadcast, range(1), [rows], size, bytes_out=0, is_kept=False)
