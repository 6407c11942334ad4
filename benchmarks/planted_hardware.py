"""Plants faults in a four-node Slurm testbed, and counts the profiles that name the right culprit.

python -m benchmarks.planted_hardware --trials 10

It needs root, the tests' Slurm packages, and version 1 of the `cpu` and `blkio` cgroups. Each
trial is a run on nodes that are held open. It is right if its findings accuse the culprit and
nothing else. A slow link or disk has a tenth of the rate that a first, healthy run measured.
A node has one core, so a slow core among fast ones is not tried. It exits with 1 if a fault is
named rightly in under 9 trials of 10, or if a trial without one accuses a node.
Run it on a quiet machine: on a busy one, healthy nodes get no more of a core than the slow one.
"""

import argparse
import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import yaml

import mrbench
from benchmarks.planted_causes import TESTBED, pids_on
from mrbench import signals
from mrbench.analysis.hardware import faults
from mrbench.display.hardware import show_hardware
from mrbench.display.output import Terminal

HOSTS = ["n1", "n2", "n3", "n4"]
CGROUPS = Path("/sys/fs/cgroup")
#: A short query, on just enough data for its file system to be measured too.
RUN = {"sf": 0.3, "queries": 11, "repeat": 1, "validate": "off", "progress": False}


class Testbed:
    """Plants each cause for the length of a block, and gives the (kind, hosts) to expect."""

    def __init__(self, folder, healthy):
        self._folder = folder
        self._link_bits = int(8 * healthy.links["bytes_per_s"].median() / 10)
        self._disk_bytes = int(healthy.hosts["write_bytes_per_s"].median() / 10)

    @contextmanager
    def nothing(self, *_):
        yield []

    @contextmanager
    def all_links(self, *_):
        with self._capped([]):
            yield []

    @contextmanager
    def one_link(self, victim, _):
        with self._capped([victim]):
            yield [("link", (victim,))]

    @contextmanager
    def one_direction(self, victim, other):
        """By turns, what a node sends and what it receives."""
        sending = victim < other
        with self._capped([victim, "all"] if sending else ["all", victim]):
            yield [("sending" if sending else "receiving", (victim,))]

    @contextmanager
    def one_pair(self, victim, other):
        with self._capped([victim, other], [other, victim]):
            yield [("pair", tuple(sorted([victim, other])))]

    @contextmanager
    def one_core(self, victim, _):
        """The node's only core works for a quarter of every 10 ms."""
        with self._confined(victim, "cpu", {"cfs_period_us": 10_000, "cfs_quota_us": 2_500}):
            yield [("cores", (victim,))]

    @contextmanager
    def one_disk(self, victim, _):
        limit = {"throttle.write_bps_device": f"{disk_of(self._folder)} {self._disk_bytes}"}
        with self._confined(victim, "blkio", limit):
            yield [("scratch", (victim,))]

    @contextmanager
    def _capped(self, *places):
        cap = [TESTBED, "cap", self._folder]
        try:
            for place in places:
                subprocess.run([*cap, f"{self._link_bits}bit", *place], check=True)
            yield
        finally:
            subprocess.run([*cap, "off"], check=True)

    @contextmanager
    def _confined(self, host, controller, limits):
        """Hold a node's processes in a new cgroup, inside the one that they are in."""
        parent = own_cgroup(controller)
        group = Path(tempfile.mkdtemp(prefix="mrbench-", dir=parent))
        try:
            for name, value in limits.items():
                (group / f"{controller}.{name}").write_text(str(value))
            move(pids_on(self._folder, host), group)
            yield
        finally:
            with signals.deferred():
                while members := (group / "cgroup.procs").read_text().split():
                    move(members, parent)
                group.rmdir()


CAUSES = {
    "One node's link at a tenth": Testbed.one_link,
    "One direction only": Testbed.one_direction,
    "One pair only": Testbed.one_pair,
    "One slow core": Testbed.one_core,
    "One slow disk": Testbed.one_disk,
    "Nothing": Testbed.nothing,
    "All links equally slow": Testbed.all_links,
}


def own_cgroup(controller):
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", maxsplit=2)
        if controller in controllers.split(","):
            return CGROUPS / controller / path.lstrip("/")
    sys.exit(f"This machine lacks version 1 of the {controller} cgroup.")


def move(pids, group):
    for pid in pids:
        with suppress(ProcessLookupError):
            (group / "cgroup.procs").write_text(str(pid))


def disk_of(folder):
    """Return the numbers of the whole disk under a folder, since a partition takes no limit."""
    device = folder.stat().st_dev
    block = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve()
    disk = block.parent if (block / "partition").exists() else block
    return (disk / "dev").read_text().strip()


def drive(site):
    """On the login node: hold the nodes, and run into each folder that stdin names."""
    with mrbench.open_cluster(site=site, nodes=len(HOSTS), progress=False) as cluster:
        for line in sys.stdin:
            mrbench.run(cluster=cluster, out=line.strip(), **RUN)
            print("done", flush=True)


@contextmanager
def held_nodes(folder):
    """Yield the testbed's folder, and a function that runs once and returns the results."""
    testbed, site = folder / "slurm", folder / "site.yaml"
    keys = {"scheduler": "slurm", "cores": 1, "memory": "2GiB", "walltime": "01:00:00"}
    site.write_text(yaml.safe_dump(keys))
    (folder / "tmp").mkdir()  # for scratch, which is then removed however the nodes end
    variables = {"CPUS": "1", "TMPDIR": str(folder / "tmp"), "PYTHONPATH": str(TESTBED.parents[2])}
    environment = os.environ | variables

    def down():
        with signals.deferred():  # it also ends the driver, which is in a namespace of the testbed
            subprocess.run([TESTBED, "down", testbed], check=True, start_new_session=True)

    def run():
        out = tempfile.mkdtemp(dir=folder)
        print(out, file=driver.stdin, flush=True)
        if not driver.stdout.readline():
            sys.exit("The run failed.")
        return mrbench.load(out)

    with ExitStack() as stack:
        stack.callback(down)
        subprocess.run([TESTBED, "up", testbed], check=True, env=environment)
        command = [TESTBED, "exec", testbed, sys.executable, "-m", __spec__.name, "--drive", site]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        driver = subprocess.Popen(command, cwd=folder, env=environment, **pipes)
        yield testbed, run
        driver.communicate()


def judge(results, expected):
    """Say whether the measurement and the profile accuse just what they should, and return that."""
    (findings,) = mrbench.profile(results).findings.values()
    accusing = [each for each in findings if each.hosts]
    found = [(each.kind, each.hosts) for each in faults(results.links, results.hosts)]
    in_profile = {each.hosts for each in accusing} == {hosts for _, hosts in expected}
    return len(results.links) > 0 and found == expected and in_profile, accusing


def main(trials):
    for controller in ("cpu", "blkio"):
        own_cgroup(controller)
    began, right, allowed = time.monotonic(), Counter(), {}
    with (
        signals.unwinding(),
        tempfile.TemporaryDirectory(dir="/tmp") as folder,  # short, for Unix sockets
        held_nodes(Path(folder)) as (testbed, run),
    ):
        planter = Testbed(testbed, run())
        pairs = list(itertools.permutations(HOSTS, 2))
        random.Random(0).shuffle(pairs)
        # Seven causes and twelve pairs have no common factor, so no cause repeats a pair early.
        turns = zip(list(CAUSES.items()) * trials, itertools.cycle(pairs), strict=False)
        for (name, plant), pair in turns:
            with plant(planter, *pair) as expected:
                results = run()
            is_right, accusing = judge(results, expected)
            right[name] += is_right
            allowed[name] = trials // 10 if expected else 0
            print(f"{'right' if is_right else 'WRONG'}  {name}: {expected}", flush=True)
            for finding in accusing:
                print(f"       {finding.observation}")
            if not is_right:
                show_hardware(results, Terminal())
    print(f"\nThe right culprit and only it, of {trials} ({time.monotonic() - began:.0f} s):")
    for name in CAUSES:
        print(f"{right[name]:4}  {name}")
    if missed := [name for name, wrong in allowed.items() if trials - right[name] > wrong]:
        sys.exit(f"Under the target: {'; '.join(missed)}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=10, help="of each cause")
    parser.add_argument("--drive", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.drive:
        drive(arguments.drive)
    else:
        main(arguments.trials)
