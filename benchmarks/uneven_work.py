"""Times Q1 and Q9 on two workers when one runs at half speed, and when one file is the largest.

python -m benchmarks.uneven_work --sf 1
"""

import argparse
import gzip
import json
import logging
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
from distributed import Client, LocalCluster

import mrbench

_FILE_SIZES = [1, 1, 1, 1, 1, 3, 1, 1, 1, 1]


def with_uneven_files(data, folder):
    """Copy a data set, with lineitem in compressed files, which cannot be split."""
    folder.mkdir()
    for path in data.glob("*.tbl"):
        if path.name != "lineitem.tbl":
            os.link(path, folder / path.name)
    (folder / "lineitem").mkdir()
    unit = (data / "lineitem.tbl").stat().st_size // sum(_FILE_SIZES)
    with (data / "lineitem.tbl").open("rb") as text:
        for number, size in enumerate(_FILE_SIZES):
            part = gzip.compress(text.read(size * unit) + text.readline(), compresslevel=1)
            (folder / "lineitem" / f"part-{number}.tbl.gz").write_bytes(part)
    return folder


def pin(pid, core):
    for thread in psutil.Process(pid).threads():
        os.sched_setaffinity(thread.id, [core])


def measure(even, uneven, repeat):
    def seconds(data):
        rows = mrbench.run(client=client, data=data, queries=[1, 9], repeat=repeat, progress=False)
        assert set(rows.queries["status"]) == {"ok"}
        return rows.queries.groupby("query")["seconds"].median().sum()

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
    cores = sorted(os.sched_getaffinity(0))[:2]
    with ExitStack() as stack:
        cluster = stack.enter_context(LocalCluster(n_workers=2, threads_per_worker=1, **local))
        client = stack.enter_context(Client(cluster))
        for pid, core in zip(client.run(os.getpid).values(), cores, strict=True):
            pin(pid, core)
        times = [seconds(even), seconds(uneven)]
        rival = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
        stack.callback(rival.kill)
        pin(rival.pid, cores[1])
        times.append(seconds(even))
    print(json.dumps(times))


def main():
    from benchmarks.checkouts import RELEASED, checkouts, measured_in

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sf", type=float, default=1)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--beside", default=RELEASED, help="a commit, or '' for none")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, checkouts(arguments.beside) as versions:
        even = Path(folder, "even")
        mrbench.generate(sf=arguments.sf, out=even, progress=False)
        uneven = with_uneven_files(even, Path(folder, "uneven"))
        print("Seconds     Even  One file three times the others  One worker at half speed")
        for name, checkout in versions.items():
            times = measured_in(checkout, __file__, even, uneven, arguments.repeat)
            print(f"{name:<8}  {times[0]:>6.2f}  {times[1]:>31.2f}  {times[2]:>24.2f}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(sys.argv[2], sys.argv[3], int(sys.argv[4]))
    else:
        main()
