"""What a run's latest driver says of itself, so that it can be followed from any host."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Self

from mrbench.files import atomically
from mrbench.records.format import DRIVER

Ending = Literal["finished", "error", "interrupted", "terminated", "cancelled"]


@dataclass(frozen=True)
class DriverRecord:
    """The process that times a run, or the job that will. Times are in seconds since 1970."""

    #: Where the results were, by which a copy is told from them.
    folder: str
    uid: int
    written: float
    #: The batch job that it runs in, as the fields of a `JobHandle`.
    job: dict[str, Any] | None = None
    #: Whether that job is from `submit`, and so runs nothing else.
    submitted: bool = False
    #: The folder of the jobs' logs, and the files that have its own output.
    job_logs: str | None = None
    output: tuple[str, ...] = ()
    #: These three are None until it starts. An id means one process only within a `pid_space`.
    host: str | None = None
    pid: int | None = None
    pid_space: str | None = None
    #: When the first walltime ends: its job's, or a worker job's.
    deadline: float | None = None
    #: What its progress bar says.
    activity: str | None = None
    #: The seconds that the rest will take, at its pace so far.
    remaining_s: int | None = None
    ending: Ending | None = None
    #: The error's text, or the signal's name.
    message: str | None = None

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """Return a folder's record, or None if it has none that can be read."""
        try:
            return cls(**json.loads((folder / DRIVER).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def write(self, folder: Path) -> None:
        with atomically(folder / DRIVER) as draft:
            draft.write_text(json.dumps(asdict(self), indent=2) + "\n")
