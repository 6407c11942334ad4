"""Times Q6 at SF1 from S3, HDFS and the nodes' own disks, on the Slurm testbed.

python -m benchmarks.storage

It needs root, and what tests/testbeds/storage-testbed.sh needs. It prints three things:
- four nodes with the S3 server behind a capped link, beside their own disks;
- text from each server without a cap, beside the server's usual client and a local run;
- the bytes that the network carries for Parquet, beside the size of the four columns.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import boto3
import psutil
import pyarrow.parquet as pq

import mrbench
from mrbench.engines.inprocess import run_in_process
from mrbench.queries.tpch.catalog import QUERIES

ROOT = Path(__file__).parents[1]
SLURM, STORAGE = (ROOT / f"tests/testbeds/{name}-testbed.sh" for name in ("slurm", "storage"))
SERVERS = {"S3": "s3://data", "HDFS": "hdfs://10.77.0.1:8020"}
Q6_COLUMNS = {"l_quantity", "l_extendedprice", "l_discount", "l_shipdate"}


def q6(repeat, **options):
    results = mrbench.run(sf=1, queries=6, repeat=repeat, progress=False, **options)
    assert set(results.queries["status"]) == {"ok"}
    return results


def seconds_of(function, repeat):
    def once():
        began = time.perf_counter()
        function()
        return time.perf_counter() - began

    return median(once() for _ in range(repeat))


def lineitem_on(server, format):
    data = mrbench.generate(sf=1, format=format, out=f"{server}/sf1-{format}", progress=False)
    return data, data.tables["lineitem"]


def behind_a_capped_link(testbed, rate, repeat):
    lineitem_on(SERVERS["S3"], "tbl")
    site = {"scheduler": "slurm", "cores": 1, "memory": "3GiB"}
    subprocess.run([SLURM, "cap", testbed, rate, "login", "all"], check=True)
    results = q6(repeat, site=site, nodes=4, cache=SERVERS["S3"], storage="shared,local")
    subprocess.run([SLURM, "cap", testbed, "off", "login", "all"], check=True)
    rows = results.queries
    seconds = rows.groupby("storage")["seconds"].median()
    scans = results.only(storage="local").stages["local_share"].dropna()
    print(f"Behind {rate}: S3 {seconds['s3']:.2f} s, local {seconds['local']:.2f} s")
    print(f"  Local is {seconds['s3'] / seconds['local']:.1f} times as fast")
    print(f"  It read {scans.min():.1%} locally, after {rows['copying_s'].max():.1f} s of copying")
    (findings,) = mrbench.profile(results.only(storage="s3")).findings.values()
    print(f"  {findings[0]}")

    scans = q6(repeat, site=site, nodes=4, cache=SERVERS["HDFS"]).stages["local_share"].dropna()
    print(f"From HDFS, four nodes read {scans.min():.1%} locally")


def copying_seconds(name, files, testbed, repeat):
    """Time the usual client: boto3's, which the AWS CLI shares, or Hadoop's less Java's start."""
    if name == "S3":
        client = boto3.client("s3")

        def download():
            for file in files:
                with Path(os.devnull).open("wb") as sink:
                    client.download_fileobj("data", str(file.path).lstrip("/"), sink)

        return seconds_of(download, repeat)

    def dfs(verb):
        command = [STORAGE, "dfs", testbed, verb, *(file.url for file in files)]
        return lambda: subprocess.run(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True
        )

    return seconds_of(dfs("-cat"), repeat) - seconds_of(dfs("-ls"), repeat)


def text_beside_the_clients(testbed, repeat):
    local = q6(repeat).queries["seconds"].median()
    for name, server in SERVERS.items():
        _, files = lineitem_on(server, "tbl")
        ours = q6(repeat, cache=server).queries["seconds"].median()
        copying = copying_seconds(name, files, testbed, repeat)
        print(f"Text from {name}: {ours:.2f} s; its client {copying:.2f} s, local {local:.2f} s")
        print(f"  That is {ours / (1.5 * copying + local):.2f} of the target")


def bytes_of_parquet():
    for name, server in SERVERS.items():
        data, files = lineitem_on(server, "parquet")
        footers = (pq.read_metadata(file.location.open()).to_dict() for file in files)
        chunks = (c for footer in footers for g in footer["row_groups"] for c in g["columns"])
        size = sum(c["total_compressed_size"] for c in chunks if c["path_in_schema"] in Q6_COLUMNS)
        before = psutil.net_io_counters().bytes_recv
        run_in_process(QUERIES[6].plan(), data, maps=4)
        fetched = psutil.net_io_counters().bytes_recv - before
        print(f"Parquet from {name}: {fetched / size:.3f} times its columns' {size / 1e6:.1f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", default="1gbit", help="of the capped link")
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        bytes_of_parquet()
        text_beside_the_clients(options.inside, options.repeat)
        behind_a_capped_link(options.inside, options.rate, options.repeat)
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as testbed:
        subprocess.run([SLURM, "up", testbed], check=True)
        try:
            subprocess.run([STORAGE, "up", testbed], check=True)
            variables = subprocess.check_output([STORAGE, "env", testbed], text=True).splitlines()
            variables += [f"PYTHONPATH={ROOT}", f"MRBENCH_CACHE={testbed}/cache"]
            again = [sys.executable, "-um", __spec__.name, *sys.argv[1:], f"--inside={testbed}"]
            subprocess.run(
                [SLURM, "exec", testbed, "env", *variables, *again], cwd=testbed, check=True
            )
        finally:
            subprocess.run([SLURM, "down", testbed], check=True)


if __name__ == "__main__":
    main()
