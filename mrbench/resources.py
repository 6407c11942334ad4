"""What a run has to work with: its workers, and the share of a host for untimed work."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Resources:
    """What one piece of untimed work may use of the host that it runs on."""

    threads: int
    #: In bytes. 0 means no limit.
    memory: int
    scratch: Path


@dataclass(frozen=True)
class Workers:
    """The workers of one node count."""

    count: int
    threads: int  # of each
    memory: int  # of each, in bytes
    hosts: int
    cores: int  # of all of them, which is less than their threads if they share cores

    @property
    def slots(self) -> int:
        return self.count * self.threads
