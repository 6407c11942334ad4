"""What every batch system must be able to do for us."""

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from mrbench.cluster.site import Site
from mrbench.errors import SiteError, UsageError

_COMMAND_TIMEOUT_S = 120
_DRIVER_MEMORY = 4 << 30


@dataclass(frozen=True)
class Request:
    """What a job asks for, beyond what its site says."""

    name: str
    walltime: int
    nodes: int = 1
    driver_only: bool = False  # a small job that runs no workers, and submits theirs


@dataclass(frozen=True)
class JobHandle:
    """All that it takes to find a submitted job again."""

    scheduler: str
    id: str
    name: str
    where: tuple[str, ...] = ()  # options that name another cluster or schedd
    driver: bool = False  # it runs mrbench itself, and not only workers


@dataclass(frozen=True)
class JobState:
    """What the queue says of a job."""

    phase: Literal["waiting", "running", "broken", "ended"]  # a broken job still needs cancelling
    text: str  # the state in the batch system's own terms
    name: str | None = None
    elapsed: int | None = None  # the seconds that it has run, by the batch system's own count


GONE = JobState("ended", "no longer in the queue")


@dataclass(frozen=True)
class Queue:
    """The limits of a queue."""

    name: str
    walltime: int | None
    nodes: int


class Scheduler:
    """A batch system. A subclass sets the names below, and has `header` and `state`."""

    name: ClassVar[str]  # in a site file, and of its example in the folder above
    unique_command: ClassVar[str]  # a command that only this system has
    detection_order: ClassVar[int] = 1  # where a host has several systems' commands, lowest wins
    job_variable: ClassVar[str]  # set inside its jobs
    keys: ClassVar[set[str]]  # the site keys that not all systems have
    submit_command: ClassVar[str]
    cancel_command: ClassVar[str]
    # Finds `job_id` in the reply to a submission. Match the whole sentence: sites add banners.
    job_id_pattern: ClassVar[str]
    directives_are_mapping: ClassVar[bool] = False  # whether job_extra_directives is one
    reports_elapsed: ClassVar[bool] = False  # whether its states have `elapsed`
    # The seconds in each field of a walltime of one field, and of two.
    walltime_units: ClassVar[list[tuple[int, ...]]] = [(1,), (60, 1)]

    def header(self, site: Site, request: Request) -> str:
        """Return the directives of a job's script."""
        raise NotImplementedError

    def state(self, handle: JobHandle) -> JobState | None:
        """Return a job's state, or None if the queue did not answer."""
        raise NotImplementedError

    def states(self, handles: Sequence[JobHandle]) -> list[JobState | None]:
        """Return each job's state. Override this, and not `state`, if one call lists them all."""
        return [self.state(handle) for handle in handles]

    def queue(self, site: Site) -> Queue | None:
        """Return the limits of the site's queue, where they can be read."""
        return None

    def suggest(self) -> dict[str, str]:
        """Return values for a first site file, where they can be read."""
        return {}

    def script(self, site: Site, request: Request, commands: list[str]) -> str:
        """Return the text of a job that runs these shell commands."""
        return "\n".join([site.shebang, self.header(site, request), "", *commands, ""])

    def submit(self, site: Site, request: Request, script: Path) -> JobHandle:
        """Submit a script. Its logs go beside it, so that no directive has to hold a path."""
        reply = self._submit(site, request, script)
        match = re.search(self.job_id_pattern, reply.stdout, re.MULTILINE)
        if reply.returncode or not match:
            said = "\n".join(filter(None, [reply.stderr.strip(), reply.stdout.strip()]))
            raise SiteError(
                f"{self.submit_command} refused {script}: {said or 'it gave no reason'}"
            )
        return JobHandle(self.name, match["job_id"], request.name, self._where(site, match))

    def cancel(self, handle: JobHandle) -> None:
        self.call(self.cancel_command, *handle.where, handle.id)

    def parse_walltime(self, text: object) -> int:
        """Return the seconds in [D-]H:M:S, or in a shorter form as this system reads it."""
        match = re.fullmatch(r"(?:(\d{1,3})-)?(\d{1,8}(?::[0-5]?\d){0,2})", str(text))
        if match:
            fields = [int(field) for field in match[2].split(":")]
            is_short = len(fields) < 3 and not match[1]
            units = self.walltime_units[len(fields) - 1] if is_short else (3600, 60, 1)
            seconds = 86_400 * int(match[1] or 0)
            seconds += sum(field * unit for field, unit in zip(fields, units, strict=False))
            if seconds >= 60:
                return seconds
        raise UsageError(f"walltime must be a minute or more, such as 01:30:00, not {text!r}")

    def call(
        self, *command: str, cwd: Path | None = None, input: str = ""
    ) -> subprocess.CompletedProcess[str]:
        """Run one of the system's commands. One that is missing or hangs has status 127."""
        try:
            return subprocess.run(
                command,
                cwd=cwd,
                input=input,
                env=self._environment(),
                capture_output=True,
                errors="replace",
                timeout=_COMMAND_TIMEOUT_S,
                start_new_session=True,  # Ctrl-C must not cut off the reply with a job's id
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            missing = f"there is no {command[0]} on this host's PATH"
            cause = missing if isinstance(error, FileNotFoundError) else str(error)
            return subprocess.CompletedProcess(command, 127, "", cause)

    def _submit(
        self, site: Site, request: Request, script: Path
    ) -> subprocess.CompletedProcess[str]:
        command = [self.submit_command, *site.submit_command_extra, script.name]
        return self.call(*command, cwd=script.parent)

    def _where(self, site: Site, reply: re.Match[str]) -> tuple[str, ...]:
        """Return the options with which other commands find the job that was submitted."""
        return tuple(site.cancel_command_extra)

    def _environment(self) -> dict[str, str]:
        return dict(os.environ)


def job_options(
    site: Site, request: Request, added: Sequence[str] = (), skipped: Sequence[str] = ()
) -> dict[str, Any]:
    """Return the options that all of dask-jobqueue's job classes take.

    `added` are directives of our own, which the site can skip as it can the rest. `skipped` are
    parts of dask-jobqueue's that we leave out.
    """
    kept = [each for each in added if not any(part in each for part in site.job_directives_skip)]
    return {
        "name": request.name,
        "job_name": request.name,
        "cores": 1 if request.driver_only else site.cores,
        "memory": memory_of(site, request),
        "processes": 1,
        "log_directory": ".",
        "job_directives_skip": [*site.job_directives_skip, *skipped],
        "job_extra_directives": [*kept, *site.job_extra_directives],
        "queue": site.queue,
        "walltime": clock(request.walltime),
    }


def memory_of(site: Site, request: Request) -> int:
    """Return the bytes of memory that a job asks for on each node."""
    return min(site.memory, _DRIVER_MEMORY) if request.driver_only else site.memory


def clock(seconds: float) -> str:
    """Format a duration as HH:MM:SS."""
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
