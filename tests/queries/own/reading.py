"""Writes a user's folder, and reads it as a run would."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from mrbench.checks import views
from mrbench.engines.inprocess import InProcessEngine
from mrbench.experiment.row_counts import count_rows
from mrbench.plan import Job, Scan
from mrbench.queries.own.workload import OwnData
from mrbench.storage import scan
from mrbench.storage.fingerprint import fingerprint


def written(folder, files):
    """Text is written as UTF-8, and compressed if the file's name says so."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pa.Table):
            pq.write_table(content, path, row_group_size=2)
            continue
        compression = "detect" if isinstance(content, str) else None
        with pa.output_stream(path, compression) as file:
            file.write(content.encode() if isinstance(content, str) else content)
    return folder


def workload_for(folder, types=None, select=()):
    rows = Scan("t", types)
    return OwnData(folder, [Job("all", [(rows.select(*select) if select else rows).by()], list)])


def checked(folder, types=None, select=(), executor=None):
    workload = workload_for(folder, types, select)
    data, cache = workload.open(folder), Path(f"{folder}-cache")
    return workload.check(data, fingerprint(data, cache, map), cache, executor or InProcessEngine())


def read(tmp_path, files, types=None, select=()):
    """The table t, once every count of splits and DuckDB's own readers agree on it."""
    data = checked(written(tmp_path / "data", files), types, select)
    columns = list(select) or data.columns("t")
    tables = [
        pa.concat_tables(b for split in data.splits("t", n) for b in scan.Reader(split, columns))
        for n in (1, 3, 40)
    ]
    assert tables[0].schema == pa.schema(map(data.schemas["t"].columns.field, columns))
    assert tables[0] == tables[1] == tables[2]
    with views.connect(data, tmp_path, threads=1) as connection:
        theirs = connection.table("t").to_arrow_table().select(columns).cast(tables[0].schema)
    assert sorted(map(repr, theirs.to_pylist())) == sorted(map(repr, tables[0].to_pylist()))
    # DuckDB reads no column to count, and might then take other lines for rows.
    assert count_rows(data, ["t"], tmp_path / "counts", InProcessEngine()) == {"t": len(theirs)}
    return tables[0]
