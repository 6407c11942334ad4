"""Cuts tables so that map tasks run on the hosts whose own disks hold their input."""

import bisect
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Protocol

from mrbench.storage.base import Block, short_name
from mrbench.storage.splits import Splits, even_bounds, split_evenly
from mrbench.storage.table import Piece, TableFile

_SLOP = 0.1  # of a split, by which a cut moves to the end of a block, as in Hadoop

Slots = Mapping[str, int]  # by host


class Locality(Protocol):
    def splits(self, files: Sequence[TableFile], count: int) -> Splits:
        """Cut a table as `split_evenly` does, and give each split a host."""


@dataclass(frozen=True)
class NodeShares:
    """Gives each host a run of each table's splits, which it is to copy before the timing."""

    slots: Slots
    #: Where each host keeps its copies.
    folders: Mapping[str, Path]
    #: The largest first. Those with fewer splits than there are hosts start on different ones.
    tables: Sequence[str]

    def splits(self, files: Sequence[TableFile], count: int) -> Splits:
        splits, hosts = split_evenly(files, count), list(self.slots)
        if len(splits) < len(hosts):
            turn = self.tables.index(files[0].table)
            places = (turn + at * len(hosts) // len(splits) for at in range(len(splits)))
            homes = {
                hosts[place % len(hosts)]: range(at, at + 1) for at, place in enumerate(places)
            }
        else:
            homes = shares(len(splits), self.slots)
        return replace(splits, homes=homes, copies=self.folders)


def shares(count: int, slots: Slots) -> dict[str, range]:
    """Deal out so many things in runs, in proportion to the hosts' slots."""
    total = sum(slots.values())
    ends = (math.ceil(count * each / total) for each in accumulate(slots.values(), initial=0))
    runs = (range(start, stop) for start, stop in pairwise(ends))
    return {host: run for host, run in zip(slots, runs, strict=True) if run}


@dataclass(frozen=True)
class BlockLocality:
    """Gives each host an equal share of a table, made as far as may be of blocks that it holds."""

    slots: Slots
    blocks: Mapping[Path, tuple[Block, ...]]

    def splits(self, files: Sequence[TableFile], count: int) -> Splits:
        hosts = {short_name(host): host for host in self.slots}
        holders = [
            (piece, [hosts[name] for name in block.hosts if name in hosts])
            for file in files
            for piece, block in _pieces(file, self.blocks[file.path])
        ]
        pieces = [piece for piece, _ in holders]
        extent = sum(piece.length for piece in pieces)
        held: Counter[str] = Counter()
        for piece, own in holders:
            held.update(dict.fromkeys(own, piece.length))
        if not all(file.splits_anywhere for file in files):
            count = min(count, extent)
        if not held or extent < count:
            return Splits(pieces, even_bounds(pieces, count))
        counts = self._split_counts(count, held)
        room = {host: len(run) for host, run in shares(extent, counts).items()}
        return _end_to_end(_dealt(holders, room), counts)

    def _split_counts(self, count: int, held: Counter[str]) -> dict[str, int]:
        """Share the splits out by slots. Those left over go to the hosts that hold the most."""
        total = sum(self.slots.values())
        counts = {host: count * slots // total for host, slots in self.slots.items()}
        for host in sorted(counts, key=lambda host: -held[host])[: count - sum(counts.values())]:
            counts[host] += 1
        return {host: each for host, each in counts.items() if each}


def _pieces(file: TableFile, blocks: tuple[Block, ...]) -> Iterator[tuple[Piece, Block]]:
    """Cut a file at its blocks, and yield each piece with the block that has most of it."""
    if file.is_read_whole:
        yield Piece(file, 0, file.extent, blocks), blocks[0]
        return
    for block in blocks:
        if file.splits_anywhere:
            piece = Piece(file, block.start, min(block.stop, file.extent), (block,))
        else:  # row groups are taken to be of one size
            start, stop = (round(end * file.extent / file.size) for end in block[:2])
            piece = Piece(file, start, stop, blocks)
        if piece.length > 0:
            yield piece, block


def _dealt(holders: list[tuple[Piece, list[str]]], room: dict[str, int]) -> dict[str, list[Piece]]:
    """Fill each host's room with pieces that it holds, and then with those that are left."""
    dealt = defaultdict(list)

    def deal(piece: Piece, hosts: list[str]) -> Piece | None:
        """Give a piece to the hosts with the most room, and return what did not fit."""
        while hosts and room[host := max(hosts, key=room.__getitem__)] > 0:
            fits = piece.file.is_read_whole or piece.length <= room[host]
            taken = piece if fits else piece._replace(stop=piece.start + room[host])
            dealt[host].append(taken)
            room[host] -= taken.length
            if fits:
                return None
            piece = piece._replace(start=taken.stop)
        return piece

    with_fewest_first = sorted(holders, key=lambda each: len(each[1]))
    left = [deal(piece, [each for each in own if each in room]) for piece, own in with_fewest_first]
    for piece in filter(None, left):
        deal(piece, list(room))  # the rooms add up to the pieces
    return dealt


def _end_to_end(dealt: Mapping[str, list[Piece]], counts: Mapping[str, int]) -> Splits:
    """Cut each host's pieces into its splits."""
    pieces: list[Piece] = []
    bounds, homes = [0], {}
    for host, own in dealt.items():
        own_bounds = _snapped(even_bounds(own, counts[host]), own)
        homes[host] = range(len(bounds) - 1, len(bounds) + len(own_bounds) - 2)
        offset = bounds[-1]
        bounds += [offset + bound for bound in own_bounds[1:]]
        pieces += own
    return Splits(pieces, bounds, homes=homes)


def _snapped(bounds: list[int], pieces: Sequence[Piece]) -> list[int]:
    """Move each cut that would leave a sliver of a block to the block's end."""
    if not all(piece.file.splits_anywhere for piece in pieces):
        return bounds
    ends = list(accumulate((piece.length for piece in pieces), initial=0))
    reach = _SLOP * bounds[-1] / (len(bounds) - 1)

    def snapped(bound: int) -> int:
        at = bisect.bisect_left(ends, bound)
        nearest = min(ends[max(at - 1, 0) : at + 1], key=lambda end: abs(end - bound))
        return nearest if abs(nearest - bound) <= reach else bound

    return list(map(snapped, bounds))
