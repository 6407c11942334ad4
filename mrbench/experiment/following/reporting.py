"""Keeps a run's driver record up to date, for `status` to read."""

import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mrbench import signals
from mrbench.cluster import jobs
from mrbench.cluster.schedulers import JobHandle
from mrbench.cluster.scripts import DEADLINE_VARIABLE
from mrbench.cluster.site import Site
from mrbench.errors import MrbenchError
from mrbench.experiment.following.liveness import pid_space
from mrbench.progress import Progress
from mrbench.records.driver import DriverRecord
from mrbench.records.store import Store

_UPDATE_S = 5  # between two records of one progress bar
#: The variables with the id and name of a user's own job. Slurm can set the others' too.
_JOB_VARIABLES = {
    "slurm": ("SLURM_JOB_ID", "SLURM_JOB_NAME"),
    "pbs": ("PBS_JOBID", "PBS_JOBNAME"),
    "lsf": ("LSB_JOBID", "LSB_JOBNAME"),
}

Estimate = Callable[[], float | None]  # of the seconds that the rest will take


class Reporter:
    """The writer of a record. It never fails, since the run matters more than news of it."""

    def __init__(
        self, folder: Path, record: DriverRecord, remaining: Estimate = lambda: None
    ) -> None:
        self._folder = folder
        self.record = record
        self._remaining = remaining
        self._has_written = False
        self._bar: tuple[str | None, bool] = None, False  # its title, and whether it has words

    def update(self, **changes: Any) -> None:
        """Change the record, unless `cancel` or a later driver has had the last word."""
        stored = DriverRecord.read(self._folder)
        if self._has_written and stored:
            is_anothers = stored.pid not in (None, self.record.pid)
            if is_anothers or stored.ending == "cancelled":
                return
        changes.setdefault("written", time.time())
        self.record = replace(self.record, **changes)
        with suppress(MrbenchError):
            self.record.write(self._folder)
            self._has_written = True

    def note_bar(self, title: str | None, words: str) -> None:
        """Record what a progress bar says, and the time to go. With no title, it has closed."""
        kind = title, bool(words)
        if kind != self._bar or time.time() > self.record.written + _UPDATE_S:
            self._bar = kind
            seconds = self._remaining()
            self.update(
                activity=f"{title}: {words}" if words else title,
                remaining_s=int(seconds) if seconds else None,
            )

    def note_deadline(self, deadline: float | None) -> None:
        """Record when the present nodes' walltime ends. With None, they have been released."""
        outlasts_them = self.record.job is not None and deadline is None
        if deadline != self.record.deadline and not outlasts_them:
            self.update(deadline=deadline)

    def note_ending(self, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt):
            self.update(ending="interrupted")
        elif isinstance(error, signals.Terminated):
            self.update(ending="terminated", message=signal.Signals(error.args[0] - 128).name)
        else:
            # Not its repr, which may hold data, such as all of a file that failed to decode.
            kind = "" if isinstance(error, MrbenchError) else f"{type(error).__name__}: "
            self.update(ending="error", message=f"{kind}{error}")


def _new_record(folder: Path, site: Site | None, submitted: bool) -> DriverRecord:
    """Return the record of a driver that has not started."""
    logs = str(jobs.logs_of(site, folder).absolute()) if site else None
    return DriverRecord(str(folder), os.getuid(), time.time(), submitted=submitted, job_logs=logs)


@contextmanager
def reporting_submission(folder: Path, site: Site) -> Iterator[Reporter]:
    """Record that a job is being submitted to drive the run, or why it was not."""
    reporter = Reporter(folder, _new_record(folder, site, submitted=True))
    reporter.update()
    try:
        yield reporter
    except BaseException as error:
        reporter.note_ending(error)
        raise


@contextmanager
def reporting(
    store: Store, site: Site | None, submitted: bool, progress: Progress, remaining: Estimate
) -> Iterator[Reporter]:
    """Record that this process drives the run, what it is doing, and how it ends."""
    folder = store.folder
    earlier = DriverRecord.read(folder)
    job = _present_job(folder, submitted)
    reporter = Reporter(folder, _new_record(folder, site, submitted), remaining)
    reporter.update(
        job=asdict(job) if job else None,
        output=_own_output(),
        host=socket.gethostname(),
        pid=os.getpid(),
        pid_space=pid_space(),
        deadline=float(os.environ.get(DEADLINE_VARIABLE, 0)) or None,
    )
    progress.on_bar = reporter.note_bar
    try:
        yield reporter
    except BaseException as error:
        reporter.note_ending(error)
        raise
    else:
        reporter.update(ending="finished")
    finally:
        if earlier and earlier.ending == "finished" and not store.added:
            reporter.update(**asdict(earlier))  # that driver's log is the one with the run in it


def _present_job(folder: Path, submitted: bool) -> JobHandle | None:
    """Return the batch job that this process runs in, if it can tell."""
    if submitted:
        return next((each for each in jobs.stored_handles(folder) if each.driver), None)
    for scheduler, (id, name) in _JOB_VARIABLES.items():
        if id in os.environ:
            return JobHandle(scheduler, os.environ[id], os.environ.get(name, ""), driver=True)
    return None


def _own_output() -> tuple[str, ...]:
    """Return the files that stdout and stderr go to, as under sbatch or nohup."""
    targets = (os.path.realpath(f"/proc/self/fd/{number}") for number in (1, 2))
    return tuple(dict.fromkeys(filter(os.path.isfile, targets)))
