"""--storage local: puts each node's share of the input on its own disk, before the timing."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mrbench.analysis import words
from mrbench.engines.sizing import split_counts
from mrbench.experiment.grid import Input
from mrbench.experiment.node_disks import NodeDisks
from mrbench.files import publish, writing_to
from mrbench.plan import Job
from mrbench.progress import Progress
from mrbench.queries.base import GeneratedInParts
from mrbench.queries.generation import generation_title
from mrbench.storage import ranges
from mrbench.storage.base import Block, Storage, short_name
from mrbench.storage.copies import copy_pieces
from mrbench.storage.dataset import Dataset
from mrbench.storage.locality import BlockLocality, NodeShares, shares
from mrbench.storage.location import Location
from mrbench.storage.node_disk import NodeDisk, Scattered
from mrbench.storage.shared import SHARED
from mrbench.storage.splits import Splits, even_bounds
from mrbench.storage.table import Piece, TableFile

_LEAST_TASK = 32 << 20  # bytes to copy

#: A table and its count of splits, or None for a side input, which any node may have to read.
_Scan = tuple[str, int | None]


@dataclass
class StagingCost:
    """What staging a data set has taken so far, as columns of `queries`."""

    generated_bytes: int = 0
    generating_s: float = 0
    copied_bytes: int = 0
    copying_s: float = 0


class Staging:
    """One data set on the disks of one session's nodes. Each call makes up for lost nodes."""

    def __init__(self, input: Input, disks: NodeDisks, progress: Progress) -> None:
        self.cost = StagingCost()
        self._folder = Path(f"/sf{input.sf:.15g}-{input.format}")
        self._disks = disks
        self._progress = progress
        self._parts: dict[int, list[Location]] = {}  # that were generated in place
        self._generated: Dataset | None = None
        #: By disk and file's URL: the ranges of its extent that have been copied.
        self._copied: defaultdict[tuple[NodeDisk, str], list[ranges.Range]] = defaultdict(list)
        #: Some disks, and the scans that they are ready for.
        self._ready: tuple[object, set[_Scan]] = None, set()

    def generated(self, data: GeneratedInParts, output: float) -> Dataset:
        """Have each node generate its parts of the set, if `output` bytes fit beside them."""
        disks, parts = self._disks.by_host, self._parts
        present = set(disks.values())
        homes = {
            number: disks[host]
            for host, numbers in shares(data.parts, self._disks.slots).items()
            for number in numbers
            if number not in parts or parts[number][0].storage not in present
        }
        if homes:
            self._generated = None
            sizes = [(disk, data.size / data.parts) for disk in homes.values()]
            self._disks.require_space(sizes, output)
            began = time.monotonic()
            tasks = [(disk, (disk, number)) for number, disk in homes.items()]
            title = f"{generation_title(data)} on the nodes' disks"
            write = partial(_write_part, data, data.parts, self._folder)
            written = self._disks.map(write, tasks, title)
            parts.update(zip(homes, written, strict=True))
            size = sum(file.size for files in written for file in files)
            seconds = time.monotonic() - began
            self.cost.generated_bytes += size
            self.cost.generating_s += seconds
            self._progress.note(words.staging_note(words.GENERATING, size, seconds))
        self._generated = self._generated or self._opened(data)
        return self._generated

    def _opened(self, data: GeneratedInParts) -> Dataset:
        """Open the generated parts on a worker, since the driver cannot read them."""
        files = {file.path: file for part in self._parts.values() for file in part}
        worker = next(iter(self._disks.by_host.values())).worker
        opened = self._disks.engine.call(worker, data.open_at, self._folder, Scattered(files))
        tables = {
            name: tuple(replace(file, storage=files[file.path].storage) for file in own)
            for name, own in opened.tables.items()
        }
        # So that the warm-up, too, runs where the parts are.
        hosts: dict[Storage, str] = {
            disk: short_name(host) for host, disk in self._disks.by_host.items()
        }
        blocks = {
            path: (Block(0, file.size, (hosts[file.storage],)),) for path, file in files.items()
        }
        return replace(opened, tables=tables, locality=BlockLocality(self._disks.slots, blocks))

    def spread(self, dataset: Dataset, work: Iterable[tuple[Job, int]], output: float) -> Dataset:
        """Copy to each node what it lacks for these plans and map counts, if `output` bytes fit.

        Return the data set whose splits then run where they are.
        """
        largest_first = sorted(dataset.tables, key=dataset.size, reverse=True)
        locality = NodeShares(self._disks.slots, self._disks.own.folders, largest_first)
        placed = replace(dataset, locality=locality)
        disks, ready = self._ready
        ready = ready if disks is self._disks.by_host else set()
        scans = {each for plan, maps in work for each in _scans(plan, dataset, maps)}
        if missing := self._missing(placed, scans - ready):
            self._copy(missing, output)
            dataset.require_unchanged()
        self._ready = self._disks.by_host, ready | scans
        return placed

    def _missing(self, placed: Dataset, scans: set[_Scan]) -> list[tuple[NodeDisk, list[Piece]]]:
        """Return what each disk lacks of each table."""
        disks = self._disks.by_host
        files: dict[str, TableFile] = {}
        wanted: defaultdict[tuple[NodeDisk, str], list[ranges.Range]] = defaultdict(list)
        for table, count in scans:
            splits = placed.splits(table, count or 1)
            homes = splits.homes if count else dict.fromkeys(disks, range(len(splits)))
            for host, run in homes.items():
                for piece in splits.pieces_of(run):
                    if piece.file.storage != disks[host]:  # where it was generated
                        files[piece.file.url] = piece.file
                        wanted[disks[host], piece.file.url].append((piece.start, piece.stop))
        missing = defaultdict(list)
        for (disk, url), own in wanted.items():
            held = ranges.merged(self._copied[disk, url])
            for gap in (gap for each in ranges.merged(own) for gap in ranges.without(each, held)):
                missing[disk, files[url].table].append(Piece(files[url], *gap))
        return [(disk, pieces) for (disk, _), pieces in missing.items()]

    def _copy(self, missing: list[tuple[NodeDisk, list[Piece]]], output: float) -> None:
        self._disks.require_space(((disk, _size(pieces)) for disk, pieces in missing), output)
        slots, began = self._disks.slots, time.monotonic()
        tasks = [(disk, task) for disk, own in missing for task in _tasks(own, slots[disk.host])]
        copy = partial(copy_pieces, self._disks.own.folders)
        size = sum(self._disks.map(copy, tasks, "Copying the input to the nodes' disks"))
        seconds = time.monotonic() - began
        self.cost.copied_bytes += size
        self.cost.copying_s += seconds
        self._progress.note(words.staging_note(words.COPYING, size, seconds))
        for disk, pieces in missing:
            for piece in pieces:
                self._copied[disk, piece.file.url].append((piece.start, piece.stop))


def _scans(plan: Job, dataset: Dataset, maps: int) -> Iterator[_Scan]:
    yield from split_counts(plan, dataset, maps).items()
    sides = (each.side for job in plan.jobs for rows in job.maps for each in rows.mappers)
    yield from ((scan.name, None) for side in sides if side for scan in side.scans)


def _size(pieces: Iterable[Piece]) -> float:
    return sum(piece.file.size * piece.length / piece.file.extent for piece in pieces)


def _tasks(pieces: list[Piece], slots: int) -> list[Sequence[Piece]]:
    """Share out one table's pieces among a host's slots."""
    count = min(slots, math.ceil(_size(pieces) / _LEAST_TASK))
    return [split.pieces for split in Splits(pieces, even_bounds(pieces, count))]


def _write_part(
    data: GeneratedInParts, parts: int, folder: Path, part: tuple[NodeDisk, int]
) -> list[Location]:
    disk, number = part
    written = []
    with writing_to(disk.folder):
        for name, draft in data.write_part(disk.folder, parts, number).items():
            path = disk.on_host(folder / name)
            path.parent.mkdir(parents=True, exist_ok=True)
            publish(draft, path)
            written.append(Location(folder / name, disk, SHARED.identity(path)))
    return written
