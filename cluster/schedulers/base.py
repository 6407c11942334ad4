"""What every batch system must be able to do for us."""

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from mrbench.cluster.jobqueue import make_job
from mrbench.cluster.site import Site
from mrbench.errors import SiteError, UsageError

_PATIENCE_S = 120  # for one of the batch system's commands


@dataclass(frozen=True)
class Request:
    """What a job asks for, beyond what its site says."""

    name: str
    walltime: int
    nodes: int = 1
    driver_only: bool = False  # a small job that runs no workers, and submits theirs


@dataclass(frozen=True)
class Ticket:
    """All that it takes to find a submitted job again."""

    scheduler: str
    id: str
    name: str
    where: tuple[str, ...] = ()  # options that name another cluster or schedd
    driver: bool = False  # it runs mrbench itself, and not only workers


@dataclass(frozen=True)
class JobState:
    phase: Literal["waiting", "running", "broken", "ended"]  # a broken job still needs cancelling
    words: str
    name: str | None = None
    elapsed: int | None = None  # the seconds that it has run, by the batch system's own count


GONE = JobState("ended", "no longer in the queue")


@dataclass(frozen=True)
class Queue:
    name: str
    walltime: int | None
    nodes: int


class Scheduler:
    name: ClassVar[str]
    telltale: ClassVar[str]  # a command that only this system has
    job_variable: ClassVar[str]  # set inside its jobs
    keys: ClassVar[set[str]]  # the site keys that not all systems have
    submit_command: ClassVar[str]
    cancel_command: ClassVar[str]
    job_id: ClassVar[str]  # a pattern for the whole sentence, since sites add banners
    tells_elapsed: ClassVar[bool] = False  # whether its states have `elapsed`
    # The seconds in each field of a walltime of one field, and of two.
    walltime_units: ClassVar[list[tuple[int, ...]]] = [(1,), (60, 1)]

    def header(self, site: Site, request: Request) -> str:
        raise NotImplementedError

    def state(self, ticket: Ticket) -> JobState | None:
        """None if the queue did not answer."""
        raise NotImplementedError

    def states(self, tickets: Sequence[Ticket]) -> list[JobState | None]:
        return [self.state(ticket) for ticket in tickets]

    def queue(self, site: Site) -> Queue | None:
        """The limits of the site's queue, where they can be read."""
        return None

    def suggest(self) -> dict[str, str]:
        """Values for a first site file, where they can be read."""
        return {}

    def script(self, site: Site, request: Request, commands: list[str]) -> str:
        return "\n".join([site.shebang, self.header(site, request), "", *commands, ""])

    def submit(self, site: Site, request: Request, script: Path) -> Ticket:
        """The job's logs go beside its script, so that no directive has to hold a path."""
        reply = self._submit(site, request, script)
        match = re.search(self.job_id, reply.stdout, re.MULTILINE)
        if reply.returncode or not match:
            said = "\n".join(filter(None, [reply.stderr.strip(), reply.stdout.strip()]))
            raise SiteError(
                f"{self.submit_command} refused {script}: {said or 'it gave no reason'}"
            )
        return Ticket(self.name, match["job_id"], request.name, self._where(site, match))

    def cancel(self, ticket: Ticket) -> None:
        self.call(self.cancel_command, *ticket.where, ticket.id)

    def parse_walltime(self, text: object) -> int:
        """H:M:S, with or without days; fewer fields mean what they do to this system."""
        match = re.fullmatch(r"(?:(\d{1,3})-)?(\d{1,8}(?::[0-5]?\d){0,2})", str(text))
        if match:
            fields = [int(field) for field in match[2].split(":")]
            short = len(fields) < 3 and not match[1]
            units = self.walltime_units[len(fields) - 1] if short else (3600, 60, 1)
            seconds = 86_400 * int(match[1] or 0) + sum(map(int.__mul__, fields, units))
            if seconds >= 60:
                return seconds
        raise UsageError(f"walltime must be a minute or more, such as 01:30:00, not {text!r}")

    def call(
        self, *command: str, cwd: Path | None = None, input: str = ""
    ) -> subprocess.CompletedProcess[str]:
        try:
            return subprocess.run(
                command,
                cwd=cwd,
                input=input,
                env=self._environment(),
                capture_output=True,
                errors="replace",
                timeout=_PATIENCE_S,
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
        return tuple(site.cancel_command_extra)

    def _environment(self) -> dict[str, str]:
        return dict(os.environ)


def job(
    kind: Any,
    site: Site,
    request: Request,
    *,
    added: Sequence[str] = (),
    skipped: Sequence[str] = (),
    **options: Any,
) -> Any:
    """dask-jobqueue's job, for its header. The site can skip what we add, as it can the rest."""
    kept = [each for each in added if not any(s in each for s in site.job_directives_skip)]
    common = {
        "name": request.name,
        "job_name": request.name,
        "cores": 1 if request.driver_only else site.cores,
        "memory": memory_of(site, request),
        "processes": 1,
        "log_directory": ".",
        "job_directives_skip": [*site.job_directives_skip, *skipped],
        "job_extra_directives": [*kept, *site.job_extra_directives],
    }
    return make_job(kind, **common | options)


def memory_of(site: Site, request: Request) -> int:
    return min(site.memory, 4 << 30) if request.driver_only else site.memory


def clock(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
