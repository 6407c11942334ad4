"""The blocks that a worker holds for its reducers, in one file on its scratch disk.

Dask's own buffer opens a file for each reducer at every block, which costs more than the block.
"""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from mrbench.engines.widths import parsed_schema, widened


class Shard(NamedTuple):
    """One map task's blocks for one worker."""

    input: int  # which map of the job
    task: int
    queued_us: int  # when the task handed them to the shuffle, in microseconds
    schema: bytes
    #: Each block's reducer, its length here, its rows, and its size in memory once widened.
    blocks: list[tuple[int, int, int, int]]
    data: bytes  # their record batches, end to end


class Spool:
    """A file of blocks, and an index of it in memory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._end = 0
        #: By reducer: each block's input, schema, offset and length.
        self._index: defaultdict[int, list[tuple[int, pa.Schema, int, int]]] = defaultdict(list)
        #: By reducer: its rows, and their bytes in memory.
        self.rows: defaultdict[int, int] = defaultdict(int)
        self.sizes: defaultdict[int, int] = defaultdict(int)

    def add(self, shards: list[Shard]) -> None:
        with self._path.open("ab") as file:
            file.writelines(shard.data for shard in shards)
        for shard in shards:
            schema = parsed_schema(shard.schema)
            for reducer, length, rows, size in shard.blocks:
                self._index[reducer].append((shard.input, schema, self._end, length))
                self.rows[reducer] += rows
                self.sizes[reducer] += size
                self._end += length

    def read(self, reducer: int, inputs: int) -> list[pa.Table]:
        """Return a reducer's table from each of the job's maps."""
        blocks: list[list[pa.RecordBatch]] = [[] for _ in range(inputs)]
        with pa.OSFile(str(self._path)) as file:
            for input, schema, offset, length in self._index[reducer]:
                file.seek(offset)
                blocks[input].append(pa.ipc.read_record_batch(file.read_buffer(length), schema))
        if not all(blocks):
            raise LookupError(f"reducer {reducer} got no block from one of its maps")
        return [widened(each) for each in blocks]
