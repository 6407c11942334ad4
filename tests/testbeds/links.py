"""Measures the links of the Slurm testbed, from its login node, under one fault after another.

python -m tests.testbeds.links NODES WORKERS TRIALS
TRIALS is JSON: a list of [shell command that plants a fault, seconds, raw_tcp]. A line of JSON is
printed for each.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import mrbench
from mrbench.engines.dask.engine import DaskEngine
from mrbench.progress import Progress

SCRIPT = Path(__file__).with_name("slurm-testbed.sh")


def measure_on_testbed(testbed, folder, trials, nodes, workers=1):
    """Yield the `links`, `hosts` and `seconds` of each trial, on one set of nodes."""
    module = [sys.executable, "-m", __name__, str(nodes), str(workers), json.dumps(trials)]
    environment = os.environ | {"PYTHONPATH": str(SCRIPT.parents[2])}
    command = [SCRIPT, "exec", testbed, *module]
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as process:
        yield from map(json.loads, process.stdout)
    assert process.returncode == 0


def main(nodes, workers, trials):
    site = {"scheduler": "slurm", "cores": workers, "processes": workers, "memory": "3GiB"}
    Path("site.yaml").write_text(json.dumps(site))
    held = mrbench.open_cluster(site="site.yaml", nodes=nodes, progress=False)
    with held, held.part(nodes) as cluster:
        engine = DaskEngine(cluster, Progress(quiet=True))
        for plant, seconds, raw_tcp in trials:
            subprocess.run(plant, shell=True, check=True, stdout=sys.stderr)
            start = time.monotonic()
            links, hosts = engine.measure_network(seconds, raw_tcp)
            measured = {"links": links.to_dict("records"), "hosts": hosts.to_dict("records")}
            print(json.dumps(measured | {"seconds": time.monotonic() - start}), flush=True)


if __name__ == "__main__":
    main(*map(json.loads, sys.argv[1:]))
