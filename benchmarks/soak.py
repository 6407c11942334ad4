"""Kills workers at random moments of a run, and checks that no answer is wrong and nothing hangs.

python -m benchmarks.soak --kills 100 --threads 2
"""

import argparse
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import mrbench
from mrbench.records.tables import last_number

_PATIENCE_S = 120


def workers_of(run):
    """The processes that the run's own nannies have started."""
    found = []
    for child in psutil.Process(run.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [child] * ("spawn_main" in " ".join(child.cmdline()))
    return found


def wait_for_progress(run, out):
    """Until another execution is stored, which shows that the run has recovered."""
    before, deadline = last_number(out, "queries"), time.monotonic() + _PATIENCE_S
    while last_number(out, "queries") < before + 2:
        assert run.poll() is None, f"the run ended with status {run.returncode}"
        assert time.monotonic() < deadline, "the run hangs"
        time.sleep(0.02)


def soak(kills, seed, sf, threads, out):
    draw = random.Random(seed)
    options = [
        f"--sf={sf}",
        "--nodes=2",
        f"--threads={threads}",
        "--maps=6",
        "--reduces=4",
        "--repeat=10000",
        f"--out={out}",
    ]
    with (out.parent / "log").open("w") as log:
        run = subprocess.Popen([sys.executable, "-m", "mrbench", "run", *options], stderr=log)
    try:
        for _ in range(kills):
            wait_for_progress(run, out)
            time.sleep(draw.uniform(0, 0.5))
            draw.choice(workers_of(run)).kill()
        wait_for_progress(run, out)
    finally:
        run.send_signal(signal.SIGTERM)
        run.wait(_PATIENCE_S)
    results = mrbench.load(out)
    rows = results.queries
    assert set(rows["status"]) <= {"ok", "disturbed"}, rows.dropna(subset="reason")["reason"]
    # A time that counts has every task once, all on the workers that it began with.
    for row in rows[rows["status"] == "ok"].itertuples():
        tasks = results.details("tasks", [row.execution])
        assert not tasks["retried"].any()
        assert set(tasks["worker"]) <= results.environments[row.environment]["workers"].keys()
    return rows["status"].value_counts().to_dict()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sf", default="0.1")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="mrbench-soak-"))
    print(f"The run and its log are in {folder}")
    print(soak(arguments.kills, arguments.seed, arguments.sf, arguments.threads, folder / "out"))


if __name__ == "__main__":
    main()
