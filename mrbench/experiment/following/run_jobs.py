"""What the queue says of a run's jobs, from one call."""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mrbench.cluster import jobs
from mrbench.cluster.schedulers import JobHandle, JobState
from mrbench.cluster.schedulers.base import GONE
from mrbench.experiment.following.liveness import is_copy
from mrbench.records.driver import DriverRecord

_TIMEOUT_S = 15
_JOB_END_S = 300  # for how long after its run's end a job may still be printing the table


@dataclass(frozen=True)
class RunJobs:
    """A run's jobs. A state is None where the queue did not answer."""

    #: The job that the driver runs in.
    own: JobHandle | None
    states: dict[JobHandle, JobState | None]

    @classmethod
    def of(cls, folder: Path, driver: DriverRecord) -> Self:
        """Ask the queue, unless it can have nothing to add."""
        stored = jobs.stored_handles(folder)
        own = jobs.handle_from(driver.job) if driver.job else None
        if driver.submitted:
            own = next((each for each in stored if each.driver), own)
        is_long_over = driver.ending == "finished" and time.time() > driver.written + _JOB_END_S
        if is_long_over or is_copy(driver, folder):  # a copy's jobs write elsewhere
            return cls(own, {})

        asked = [each for each in stored if not each.driver]
        if own and all(each.scheduler == own.scheduler for each in asked):
            asked.append(own)
        answers = zip(asked, jobs.states(asked, _TIMEOUT_S), strict=True)
        return cls(own, {job: _believed(state, job, driver) for job, state in answers})

    @property
    def own_state(self) -> JobState | None:
        return self.states.get(self.own) if self.own else None

    @property
    def unanswered(self) -> list[JobHandle]:
        return [job for job, state in self.states.items() if state is None]

    def in_phases(self, *phases: str) -> dict[JobHandle, JobState]:
        return {job: state for job, state in self.states.items() if state and state.phase in phases}


def _believed(state: JobState | None, job: JobHandle, driver: DriverRecord) -> JobState | None:
    """Correct a state for what the queue cannot know."""
    if state and state.name not in (None, job.name):  # ids come round again
        return GONE
    if state == jobs.NOT_LISTED_YET and job.driver and driver.pid:
        state = GONE
    if state == GONE and driver.uid != os.getuid():  # another user's jobs may not be listed
        return None
    return state
