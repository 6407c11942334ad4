"""A storage whose paths do not exist on this machine, and whose reads are requests."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from mrbench.storage.base import Entry, Storage
from mrbench.storage.node_disk import read_range
from mrbench.storage.remote import ranged_file
from mrbench.storage.shared import SHARED


@dataclass(frozen=True)
class Elsewhere(Storage):
    kind = "elsewhere"

    root: Path
    latency: float = 0
    #: The start and stop of each.
    requests: list = field(default_factory=list, compare=False)

    def url(self, path):
        return f"node://elsewhere/{path}"

    def entries(self, folder):
        found = SHARED.entries(self.root / folder)
        return [Entry(folder / each.path.name, each.is_folder) for each in found]

    def identity(self, path):
        return SHARED.identity(self.root / path)

    def open(self, path, identity=None):
        def fetch(start, stop):
            self.requests.append((start, stop))
            time.sleep(self.latency)
            return read_range(self.root / path, start, stop)

        return ranged_file(self.identity(path).size, fetch)

    def write(self, path, writer):
        SHARED.write(self.root / path, writer)
