"""Sets the disk rates of `mrbench hardware` beside fio's, with matching parameters.

python -m benchmarks.disk_rates --folder /local/scratch

It needs fio, and takes under a minute. The two take turns, and their medians are compared. It
exits with 1 if they are more than 20% apart.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from mrbench.experiment.hardware.disks import BLOCK, measure_reading, measure_writing
from mrbench.experiment.hardware.extents import DataCursor
from mrbench.experiment.hardware.forms import long_form

_TOLERANCE = 0.2


def fio(folder, mode, streams, size, seconds, *more):
    """Return fio's bytes a second, with a file of this size for each stream."""
    command = ["fio", "--name=rates", f"--directory={folder}", f"--rw={mode}", f"--bs={BLOCK}"]
    command += ["--direct=1", "--ioengine=psync", "--fallocate=none", f"--size={size}"]
    command += [f"--numjobs={streams}", "--group_reporting", f"--runtime={seconds * 1000:.0f}ms"]
    report = subprocess.check_output([*command, "--output-format=json", *more], text=True)
    return json.loads(report)["jobs"][0][mode]["bw_bytes"]


def writing(folder, streams, size, seconds):
    ours = measure_writing(folder, streams, streams * size, seconds)
    options = ["--end_fsync=1", "--unlink=1", "--create_on_open=1"]
    return ours, fio(folder, "write", streams, size, seconds, *options)


def reading(folder, streams, size, seconds):
    """Both read the files that fio lays out the first time."""
    theirs = fio(folder, "read", streams, size, seconds, "--time_based")
    cursor = DataCursor({path: path.stat().st_size for path in folder.iterdir()})
    shares = [cursor.take(size) for _ in range(streams)]
    return measure_reading(shares, False, seconds), theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folder", help="on the disk to measure (default: $TMPDIR)")
    parser.add_argument("--streams", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=2, help="of each trial")
    parser.add_argument("--repeat", type=int, default=5)
    arguments = parser.parse_args()
    size = long_form(120).most_written
    agree = True
    print(f"{'MB/s':8}{'mrbench':>8}{'fio':>8}{'Ratio':>7}  Ranges")
    for trial, each_size in ((writing, size), (reading, 256 << 20)):
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            settings = Path(folder), arguments.streams, each_size, arguments.seconds
            ours, theirs = zip(*(trial(*settings) for _ in range(arguments.repeat)), strict=True)
        ratio = median(ours) / median(theirs)
        agree &= abs(ratio - 1) <= _TOLERANCE
        medians = "".join(f"{median(rates) / 1e6:8.0f}" for rates in (ours, theirs))
        ranges = (f"{min(rates) / 1e6:.0f} to {max(rates) / 1e6:.0f}" for rates in (ours, theirs))
        print(f"{trial.__name__:8}{medians}{ratio:7.2f}  {'; '.join(ranges)}")
    sys.exit(0 if agree else 1)


if __name__ == "__main__":
    main()
