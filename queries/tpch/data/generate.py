"""Writes data sets, whole or not at all.

Tables are made in a hidden folder and moved into place when all are done. A manifest, written
just before the move, says which files are ours, by their sizes and times.
"""

import json
import math
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from rich.filesize import decimal as readable

from mrbench.errors import UsageError
from mrbench.files import atomically, publish, writing_to
from mrbench.locks import FolderLock
from mrbench.progress import Progress
from mrbench.queries.base import Executor
from mrbench.queries.tpch.data.discover import open_dataset
from mrbench.queries.tpch.data.layout import candidates
from mrbench.queries.tpch.data.tpchgen import Part, write_part
from mrbench.storage.dataset import Dataset, Format
from mrbench.storage.shared import SHARED

_MANIFEST = "mrbench-data.json"
_DRAFT = ".mrbench-draft-"
# At SF1. Longer keys make each unit a little larger at higher scale factors.
_BYTES_PER_SF = {"tbl": 1.1e9, "parquet": 0.36e9}
_HEADROOM = 1.25
_CORE_SECONDS_PER_SF = 8  # in either format
# tpchgen-cli takes over a second to start, and every file is looked at after each execution.
_SF_PER_PART, _MOST_PARTS = 0.25, 1024

Written = list[dict[str, Path]]


@dataclass(frozen=True)
class Recipe:
    """A data set of one size and format in a folder, which may not have been written yet."""

    sf: float
    format: Format
    folder: Path
    #: In the cache, a set is written in parts, so that workers can share the job; and since the
    #: folder is ours alone, whatever else is there may be replaced.
    cached: bool = False

    def is_made(self) -> bool:
        ours = self._manifest()
        return bool(ours) and ours == {
            name: _size_and_time(path) for name, path in self._present().items()
        }

    def require_space(self, other_bytes: float = 0) -> None:
        folder = self.folder.absolute()
        size = self.size + other_bytes
        with writing_to(self.folder):
            existing = next(path for path in [folder, *folder.parents] if path.exists())
            free = shutil.disk_usage(existing).free + sum(map(_size, folder.glob(f"{_DRAFT}*")))
        if free < size * _HEADROOM:
            data = "all the missing data sets take" if other_bytes else "the data takes"
            raise UsageError(
                f"{data} about {readable(int(size))}, or {readable(int(size * _HEADROOM))} with "
                f"{_HEADROOM - 1:.0%} headroom, and the file system of {existing} has "
                f"{readable(free)} free: choose a smaller --sf, or a folder on another file system"
            )

    def make(self, progress: Progress, executor: Executor | None = None) -> Dataset:
        """Open the data set, writing it first unless it is there whole."""
        if not self.is_made():
            self.require_space()
            with writing_to(self.folder), _lock(self.folder, progress) as lock:
                if not self.is_made():  # another run may have written it meanwhile
                    self._clear()
                    self._write(lock, progress, executor)
        return open_dataset(self.folder, self.sf)

    @property
    def size(self) -> float:
        return _BYTES_PER_SF[self.format] * self.sf

    def seconds(self, cores: int) -> float:
        waves = math.ceil(self._parts / cores)
        return waves * (1 + _CORE_SECONDS_PER_SF * self.sf / self._parts)

    @property
    def _parts(self) -> int:
        return min(math.ceil(self.sf / _SF_PER_PART), _MOST_PARTS) if self.cached else 1

    @property
    def _identity(self) -> dict[str, Any]:
        return {"sf": self.sf, "format": self.format, "tpchgen-cli": version("tpchgen-cli")}

    def _manifest(self) -> dict[str, list[int]]:
        """Return the files that an earlier generation from this recipe wrote."""
        try:
            manifest = json.loads((self.folder / _MANIFEST).read_bytes())
            return dict(manifest["files"]) if manifest["recipe"] == self._identity else {}
        except (OSError, ValueError, KeyError):
            return {}

    def _present(self) -> dict[str, Path]:
        found = candidates(SHARED, self.folder).values() if self.folder.is_dir() else ()
        return {str(path.relative_to(self.folder)): path for paths in found for path in paths}

    def _clear(self) -> None:
        """Remove what an earlier generation left, and refuse tables that are someone else's."""
        ours = self._manifest()
        present = self._present()
        for name, path in present.items():
            if not self.cached and ours.get(name, []) != _size_and_time(path):
                raise UsageError(
                    f"{path} is there already and is not this data set: use another --out"
                )
        for path in present.values():
            path.unlink()
        for abandoned in self.folder.glob(f"{_DRAFT}*"):
            shutil.rmtree(abandoned, ignore_errors=True)

    def _write(self, lock: FolderLock, progress: Progress, executor: Executor | None) -> None:
        count = self._parts
        title = f"Generating SF {self.sf:g} {self.format}"
        parent = self.folder.absolute()
        with tempfile.TemporaryDirectory("", _DRAFT, parent, ignore_cleanup_errors=True) as draft:
            whole = Part(self.sf, self.format, None, count, Path(draft))
            if executor:
                parts = [replace(whole, number=at + 1) for at in range(count)]
                write = partial(write_part, threads=1)
                written = executor.map(write, parts, f"{title} on the workers")
            else:
                written = self._write_here(whole, progress, title)
            lock.require_held()  # whoever took it over has removed the draft
            files = {name: path for each in written for name, path in each.items()}
            identities = {name: _size_and_time(path) for name, path in files.items()}
            with atomically(self.folder / _MANIFEST) as manifest:
                manifest.write_text(json.dumps({"recipe": self._identity, "files": identities}))
            # Region is one file and goes last, so a folder that has all the tables is whole.
            for name in sorted(files, key=lambda name: name.startswith("region")):
                (self.folder / name).parent.mkdir(exist_ok=True)
                publish(files[name], self.folder / name)

    def _write_here(self, whole: Part, progress: Progress, title: str) -> Written:
        tenths = 0
        with progress.bar(title, self.size) as update:

            def tick() -> None:
                nonlocal tenths
                written = _size(whole.draft)
                tenths_now = int(10 * written / self.size)
                if tenths_now > tenths:
                    update(min(written, self.size), readable(written))
                tenths = tenths_now

            return [write_part(whole, tick=tick)]


def _lock(folder: Path, progress: Progress) -> FolderLock:
    folder.mkdir(parents=True, exist_ok=True)
    note = f"Waiting for another mrbench that is generating {folder}"
    return FolderLock(folder).acquire(if_in_use=partial(progress.note, note))


def _size_and_time(path: Path) -> list[int]:
    stat = path.lstat()
    return [stat.st_size, stat.st_mtime_ns]


def _size(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # tpchgen-cli renames each table as it finishes
            total += path.stat().st_size
    return total
