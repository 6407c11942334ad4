"""DuckDB's threads read files through our storage, and get the bytes that they asked for."""

from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mrbench.checks import remote_files
from mrbench.storage.location import Location
from tests.storage.elsewhere import Elsewhere


def sums(folder, name, reader):
    file = Location(Path(name), Elsewhere(folder, latency=0.001))
    for _ in range(5):
        with duckdb.connect(config={"threads": 4}) as connection:
            remote_files.register(connection, [file])
            yield connection.sql(f"select sum(a), sum(b) from {reader.format(file)}").fetchall()[0]


def test_row_groups_of_parquet_are_read_at_once(tmp_path):
    a = np.arange(400)
    pq.write_table(pa.table({"a": a, "b": -a}), tmp_path / "t", row_group_size=10)
    assert set(sums(tmp_path, "t", "read_parquet('{}')")) == {(a.sum(), -a.sum())}


def test_buffers_of_text_are_read_by_one_thread_after_another(tmp_path):
    (tmp_path / "t").write_text("".join(f"{at},{-at}\n" for at in range(200_000)))
    reader = (
        "read_csv('{}', columns={{a: bigint, b: bigint}}, auto_detect=false, buffer_size=99999)"
    )
    total = sum(range(200_000))
    assert set(sums(tmp_path, "t", reader)) == {(total, -total)}
