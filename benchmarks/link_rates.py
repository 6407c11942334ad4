"""Prints our rates of a capped link of the Slurm testbed beside iperf3's, in Mbit/s.

python -m benchmarks.link_rates    # as root, with the tests' Slurm packages and iperf3
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests.testbeds.links import SCRIPT, measure_on_testbed

SHORT_S, LONG_S = 5, 60
SERVER = "10.77.0.12"  # n2


def iperf3(testbed):
    """Return the bytes a second that n2 receives from n1, after a second's warm-up."""
    server = [SCRIPT, "on", testbed, "n2", "iperf3", "-s", "-1", "--forceflush", "-B", SERVER]
    client = [SCRIPT, "on", testbed, "n1", "iperf3", "-c", SERVER, "-O1", "-t3", "--json"]
    with subprocess.Popen(server, stdout=subprocess.PIPE) as serving:
        try:
            serving.stdout.readline()  # it listens
            report = json.loads(subprocess.check_output(client))
        finally:
            serving.terminate()
    return report["end"]["sum_received"]["bits_per_second"] / 8


def beside(rates, reference):
    """Describe the rate that is furthest from the reference."""
    worst = max(rates, key=lambda rate: abs(rate - reference))
    return f"{worst * 8e-6:.1f} ({worst / reference - 1:+.0%})"


def compare(testbed, folder, caps, workers):
    references, trials = [], []
    for cap in caps:
        subprocess.run([SCRIPT, "cap", testbed, cap], check=True)
        references.append(iperf3(testbed))
        trials += [(f"{SCRIPT} cap {testbed} {cap}", SHORT_S, False), ("true", LONG_S, True)]
    subprocess.run([SCRIPT, "cap", testbed, "off"], check=True)
    measured = list(measure_on_testbed(testbed, folder, trials, 2, workers))
    print("| Cap | iperf3 | Short form | Long form | Raw TCP | Seconds, short and long |")
    print("|---|---|---|---|---|---|")
    for cap, reference, short, long in zip(
        caps, references, measured[::2], measured[1::2], strict=True
    ):
        columns = [(short, "bytes_per_s"), (long, "bytes_per_s"), (long, "tcp_bytes_per_s")]
        cells = [beside([row[name] for row in form["links"]], reference) for form, name in columns]
        times = f"{short['seconds']:.1f}, {long['seconds']:.1f}"
        print(f"| {cap} | {reference * 8e-6:.1f} | {' | '.join(cells)} | {times} |")
    print("Each of our figures is that of the direction which is further from iperf3's.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--caps", nargs="+", default=["10mbit", "100mbit", "1gbit", "3gbit"])
    parser.add_argument("--workers", type=int, default=1, help="on each of the two nodes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:  # short, for Unix sockets
        slurm = Path(scratch, "slurm")
        subprocess.run([SCRIPT, "up", slurm], check=True, env=os.environ | {"NODES": "2"})
        try:
            compare(slurm, scratch, options.caps, options.workers)
        finally:
            subprocess.run([SCRIPT, "down", slurm], check=True)
