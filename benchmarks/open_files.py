"""Runs Q9 under a soft limit on open files, and counts each process's most files and threads.

python -m benchmarks.open_files --nodes 32 --soft-limit 256 --sf 0.01 --repeat 1

It runs the mrbench that Python imports, so `PYTHONPATH` can name an earlier checkout.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress

import psutil

_ROLES = {"spawn_main": "worker", "dask_worker": "nannies", "scheduler_main": "scheduler"}
_PATIENCE_S = 900


def role_of(child):
    command = " ".join(child.cmdline())
    return next((role for word, role in _ROLES.items() if word in command), "other")


def peaks(run):
    """Return the most open files and threads of each kind of process, until the run ends."""
    files, threads = Counter(), Counter()
    driver = psutil.Process(run.pid)
    deadline = time.monotonic() + _PATIENCE_S
    while run.poll() is None and time.monotonic() < deadline:
        with suppress(psutil.Error):
            for process in [driver, *driver.children(recursive=True)]:
                role = "driver" if process is driver else role_of(process)
                files[role] = max(files[role], process.num_fds())
                threads[role] = max(threads[role], process.num_threads())
        time.sleep(0.1)
    return files, threads


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--soft-limit", type=int, default=256)
    arguments, options = parser.parse_known_args()  # the others are those of `mrbench run`
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (arguments.soft_limit, hard))
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-P", "-m", "mrbench", "run", "--queries=9", f"--out={out}"]
        with subprocess.Popen([*command, *options]) as run:
            files, threads = peaks(run)
            run.terminate()
    print(f"Exit status {run.returncode}")
    for role in sorted(files.keys() - {"other"}):
        print(f"{role:10} {files[role]:5} files {threads[role]:5} threads")


if __name__ == "__main__":
    main()
