"""What one piece of untimed work may use of the host that it runs on."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Resources:
    threads: int
    #: In bytes. 0 means no limit.
    memory: int
    scratch: Path
