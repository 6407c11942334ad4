"""Sorts records with Spark's DataFrames, and prints the seconds that it took once warm.

python -m benchmarks.spark_sort INPUT OUTPUT

DataFrames have no reader or writer of raw records. So the input is first converted, untimed, to
Parquet without compression, and the output is written in that form too.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from mrbench.cgroups import usable_cores

_ROWS = 1_000_000  # in a row group, and about in each of Spark's partitions


def convert(source, target):
    """Write each file's records as a key and a value, and return their number."""
    rows = 0
    for path in source.glob("part*"):
        records = np.fromfile(path, [("key", "V10"), ("value", "V90")])
        columns = {}
        for name in records.dtype.names:
            buffers = [None, pa.py_buffer(records[name].tobytes())]
            kind = pa.binary(records.dtype[name].itemsize)
            columns[name] = pa.Array.from_buffers(kind, len(records), buffers).cast(pa.binary())
        options = {"compression": "none", "use_dictionary": False, "row_group_size": _ROWS}
        pq.write_table(pa.table(columns), target / f"{path.name}.parquet", **options)
        rows += len(records)
    return rows


def main(source, output):
    cores = usable_cores()
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        converted = Path(folder, "input")
        converted.mkdir()
        rows = convert(source, converted)
        settings = {
            "spark.master": f"local[{cores}]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.memory": "8g",
            "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
            "spark.local.dir": folder,
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "ERROR",
            "spark.sql.shuffle.partitions": cores * (1 + rows // _ROWS // cores),
            "spark.sql.parquet.compression.codec": "none",
            "spark.hadoop.parquet.enable.dictionary": "false",
            "spark.hadoop.mapreduce.fileoutputcommitter.algorithm.version": 2,
        }
        session = SparkSession.builder.config(map=settings).getOrCreate()

        def sort(path):
            records = session.read.parquet(str(path))
            records.sort("key").write.mode("overwrite").parquet(str(output))

        sort(min(converted.iterdir()))  # to warm Java up
        os.sync()
        began = time.perf_counter()
        sort(converted)
        print(time.perf_counter() - began)
        session.stop()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
