"""Splits that name their hosts: by HDFS's blocks, and by the copies on the nodes' own disks."""

import random
import socket
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from mrbench.engines.inprocess import run_in_process
from mrbench.queries.one_table import PLAIN
from mrbench.queries.sort.records import RECORDS
from mrbench.queries.tpch.catalog import QUERIES
from mrbench.storage import ranges
from mrbench.storage.base import Block
from mrbench.storage.copies import copy_pieces
from mrbench.storage.locality import BlockLocality, NodeShares
from mrbench.storage.scan import Reader
from mrbench.storage.table import TableFile
from tests.storage.elsewhere import Elsewhere

KINDS = {"text": PLAIN, "gzip": replace(PLAIN, compression="gzip"), "parquet": None}


def table(draw, kind, sizes, hosts, block=128, replicas=3):
    """Files that need not exist, and blocks on hosts that are drawn as HDFS draws them."""
    files, blocks = [], {}
    for at, size in enumerate(sizes):
        extent = draw.randint(1, 20) if kind == "parquet" else size
        files.append(TableFile(RECORDS, Path(str(at)), size, "", extent, dialect=KINDS[kind]))
        blocks[files[-1].path] = tuple(
            Block(
                start,
                min(start + block, size),
                tuple(draw.sample(hosts, min(replicas, len(hosts)))),
            )
            for start in range(0, size, block)
        )
    return files, blocks


def assert_all_once(files, splits):
    pieces = [piece for split in splits for piece in split.pieces]
    for file in files:
        own = [(piece.start, piece.stop) for piece in pieces if piece.file == file]
        assert ranges.merged(own) == [(0, file.extent)] and ranges.length(own) == file.extent
        assert len(own) == 1 or not file.is_read_whole
    if splits.homes:
        assert sorted(at for run in splits.homes.values() for at in run) == [*range(len(splits))]


@pytest.mark.parametrize("kind", KINDS)
def test_any_blocks_and_hosts_give_each_byte_once_and_text_the_exact_count(kind):
    for seed in range(300):
        draw = random.Random(seed)
        sizes = [
            draw.choice([1, 128, 129, draw.randint(1, 2_000)]) for _ in range(draw.randint(1, 6))
        ]
        files, blocks = table(draw, kind, sizes, list("abcdef"), replicas=draw.randint(0, 3))
        slots = {host: draw.randint(1, 3) for host in draw.sample("abcdxyz", draw.randint(1, 5))}
        count = draw.choice([1, 2, 3, 7, 40])
        for locality in (BlockLocality(slots, blocks), NodeShares(slots, {}, ["x", "records"])):
            splits = locality.splits(files, count)
            assert_all_once(files, splits)
            assert len(splits) == count if kind == "text" else 1 <= len(splits) <= count
            assert splits.homes.keys() <= slots.keys()


@pytest.mark.parametrize("count", [64, 640, 8_192])
def test_a_large_cluster_reads_equal_shares_nearly_all_from_its_own_blocks(count):
    hosts = [f"n{at}" for at in range(64)]
    files, blocks = table(random.Random(0), "text", [74_000] * 256, hosts, block=12_800)
    slots = {f"{host.upper()}.site.edu": 128 for host in hosts}
    splits = BlockLocality(slots, blocks).splits(files, count)
    read, local = Counter(), 0
    for host, run in splits.homes.items():
        for piece in splits.pieces_of(run):
            read[host] += piece.length
            local += piece.length * (host.partition(".")[0].lower() in piece.blocks[0].hosts)
    assert set(read.values()) == {74_000 * 4}
    assert local > 0.95 * read.total()


def test_a_cut_near_the_end_of_a_block_moves_there():
    files, blocks = table(random.Random(0), "text", [2_040], ["a"], block=1_000)
    assert BlockLocality({"a": 1}, blocks).splits(files, 2).bounds == [0, 1_000, 2_040]


@pytest.mark.parametrize("format", ["tbl", "parquet"])
def test_a_host_copies_its_share_and_reads_nothing_else(samples, format, tmp_path):
    here, data = socket.gethostname(), samples[format]
    origin = Elsewhere(Path("/"))
    files = [replace(file, storage=origin) for file in data.tables["lineitem"]]
    locality = NodeShares({"first": 1, here: 1, "last": 1}, {here: tmp_path}, ["lineitem"])
    splits = locality.splits(files, 6)
    own = splits.pieces_of(splits.homes[here])
    assert copy_pieces(locality.folders, own) == pytest.approx(files[0].size / 3, rel=0.2)
    assert copy_pieces(locality.folders, own) == 0
    origin.requests.clear()
    for at in splits.homes[here]:
        reader = Reader(splits[at], files[0].columns.names)
        assert sum(map(len, reader)) and reader.bytes_local == reader.bytes_read > 0
    assert origin.requests == []

    # The other hosts' splits come from the origin, and one that it half holds from both.
    placed = replace(data, tables={"lineitem": tuple(files)}, locality=locality)
    assert run_in_process(QUERIES[1].plan(), placed, 2) == run_in_process(QUERIES[1].plan(), data)
    reader = Reader(locality.splits(files, 1)[0], files[0].columns.names)
    list(reader)
    assert reader.bytes_local / reader.bytes_read == pytest.approx(1 / 3, rel=0.2)
