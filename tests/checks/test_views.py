from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mrbench.checks.views import connect
from tests.queries.own.reading import checked


def test_a_partition_gives_its_first_rows_however_many_threads_are_offered(tmp_path):
    path = tmp_path / "data" / "t" / "day=1" / "a.parquet"
    path.parent.mkdir(parents=True)
    pq.write_table(pa.table({"id": np.arange(2_000_000)}), path, row_group_size=50_000)
    start = replace(checked(tmp_path / "data"), first_rows={"t": 1_000_000})
    with connect(start, tmp_path, threads=16) as duck:
        for _ in range(5):
            assert duck.sql("select max(id) from t").fetchall() == [(999_999,)]
