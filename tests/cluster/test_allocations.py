"""One job for several nodes on PBS, LSF and LoadLeveler, against stand-in commands."""

import os
import signal
import time
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest

import mrbench
from mrbench.cluster import jobs, launcher_check, scripts
from mrbench.cluster.allocation import current_allocation
from mrbench.cluster.launchers import StepLauncher
from mrbench.cluster.pool import node_pool
from mrbench.cluster.requests import driver_request, request_for
from mrbench.cluster.schedulers import SCHEDULERS
from mrbench.cluster.sitefile import parse_site
from mrbench.cluster.step import step_script
from mrbench.errors import SiteError
from mrbench.files import log_tail
from mrbench.progress import Progress
from tests.processes import is_over, wait_until

QUIET = Progress(quiet=True)
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="other host names need root")


def site_of(scheduler, **keys):
    return parse_site({"scheduler": scheduler, "cores": 48, "memory": "190GiB"} | keys)


def submitted(site, nodes):
    return driver_request(site, request_for(site, nodes, QUIET), nodes, QUIET)


def directives(site, nodes):
    lines = SCHEDULERS[site.scheduler].header(site, submitted(site, nodes)).splitlines()
    return [line.removeprefix("# ").split(" ", 1)[1] for line in lines]


@pytest.mark.parametrize(
    ("keys", "nodes", "resources"),
    [
        ({}, 4, "select=4:ncpus=48:mem=190GB place=scatter:excl"),
        ({"resource_spec": "select=1:model=abc"}, 1, "select=1:model=abc place=excl"),
        ({"resource_spec": "select=1:model=abc"}, 4, "select=4:model=abc place=scatter:excl"),
        (
            {"resource_spec": "select=ncpus=48,place=excl"},
            4,
            "select=4:ncpus=48,place=scatter:excl",
        ),
        ({"resource_spec": "nodes=1:ppn=48:ib,mem=9gb"}, 4, "nodes=4:ppn=48:ib,mem=36gb"),
        ({"resource_spec": "ncpus=48,mem=190GB"}, 1, "ncpus=48,mem=190GB"),
        (
            {"job_directives_skip": ["select"], "job_extra_directives": ["-l select=1:cpu=rome"]},
            4,
            "select=4:cpu=rome place=scatter:excl",
        ),
        # These cannot be multiplied, so a small job of the same kind submits the workers' jobs.
        ({"resource_spec": "ncpus=48,mem=190GB,jobfs=9GB"}, 4, "ncpus=1,mem=4gb,jobfs=9GB"),
        ({"resource_spec": "nodes=big7:ppn=48"}, 4, "nodes=big7:ppn=1"),
        ({"resource_spec": "select=1:ncpus=48,place=pack"}, 4, "select=1:ncpus=1,place=pack"),
    ],
)
def test_a_submitted_pbs_job_keeps_the_sites_resources(keys, nodes, resources):
    lines = directives(site_of("pbs", **keys), nodes)
    asked = [line[3:] for line in lines if line.startswith("-l") and "walltime" not in line]
    assert (asked, "-V" in lines) == (resources.split(), True)


@pytest.mark.parametrize(
    ("scheduler", "keys", "expected"),
    [
        ("lsf", {}, '-n 192|-R "span[ptile=48]"|-x'),
        ("lsf", {"cores": 1, "mem": "5GB", "lsf_units": "gb"}, '-n 4|-R "span[ptile=1]"|-M 5'),
        (
            "lsf",
            {"job_extra_directives": ['-R "select[ib] span[hosts=1]"']},
            '-n 192|-R "select[ib] span[ptile=48]"',
        ),
        ("lsf", {"job_extra_directives": ["-nnodes 1"]}, "-n 1|-nnodes 1"),
        ("loadleveler", {}, "job_type = MPICH|node = 4|node_usage = not_shared"),
        ("loadleveler", {"job_extra_directives": ["total_tasks = 48"]}, "node = 1"),
        ("sge", {"resource_spec": "cpu=rome,h_rt=9:00:00"}, "-l cpu=rome,h_rt=9:00:00"),
        ("sge", {"resource_spec": "h_rt=9:00:00"}, "-l h_rt=09:00:00"),
        ("pbs", {"resource_spec": "select=1,walltime=9:00:00"}, "-l walltime=09:00:00"),
    ],
)
def test_a_submitted_job_for_four_nodes_keeps_what_the_site_says(scheduler, keys, expected):
    lines = directives(site_of(scheduler, **keys), 4)
    assert set(expected.split("|")) <= {line.removeprefix("@ ") for line in lines}
    assert "".join(lines).count("span[") <= 1


@pytest.mark.parametrize(
    ("installed", "keys", "nodes_in_job"),
    [
        ("llsubmit", {}, 1),
        ("llsubmit", {"one_job": True}, 4),
        ("llsubmit llspawn.stdio", {}, 4),
        ("llsubmit llspawn.stdio", {"one_job": False}, 1),
    ],
)
def test_without_a_launcher_each_node_gets_a_job(
    installed, keys, nodes_in_job, tmp_path, monkeypatch
):
    (tmp_path / "links").mkdir()
    for name in installed.split():
        (tmp_path / name).touch(mode=0o755)
    (tmp_path / "links/llsubmit").symlink_to(tmp_path / "llsubmit")
    monkeypatch.setenv("PATH", str(tmp_path / "links"))
    request = submitted(site_of("loadleveler", **keys), 4)
    assert (request.nodes, request.driver_only) == (nodes_in_job, nodes_in_job == 1)


@pytest.mark.parametrize(
    ("setting", "keys", "nodes_in_job"),
    [
        ("LSB_JOB_MEMLIMIT=y", {}, 1),
        ("LSB_JOB_MEMLIMIT=y", {"job_directives_skip": ["-M"]}, 4),
        ("LSB_JOB_MEMLIMIT=n\n# LSB_MEMLIMIT_ENFORCE=y", {}, 4),
    ],
)
def test_lsf_nodes_do_not_share_one_nodes_memory(
    setting, keys, nodes_in_job, tmp_path, monkeypatch
):
    (tmp_path / "lsf.conf").write_text(setting)
    monkeypatch.setenv("LSF_ENVDIR", str(tmp_path))
    assert submitted(site_of("lsf", **keys), 4).nodes == nodes_in_job


def test_a_refused_job_of_several_nodes_names_the_other_way(canned, tmp_path):
    canned("llsubmit", err="Class large is not valid for this job step", status=1)
    site = site_of("loadleveler", one_job=True)
    with pytest.raises(SiteError, match="`one_job: false`"):
        jobs.submit(site, submitted(site, 2), ["true"], tmp_path, jobs.DRIVER)


@pytest.mark.parametrize("has_launcher", [False, True])
def test_a_launcher_that_does_not_work_names_the_other_way(
    has_launcher, canned, tmp_path, monkeypatch
):
    if has_launcher:
        canned("llspawn.stdio", err="Not an MPICH job", status=1)
    monkeypatch.setenv("LOADL_STEP_ID", "front.7.0")
    monkeypatch.setenv("LOADL_PROCESSOR_LIST", "h1 h2")
    site = site_of("loadleveler")
    launcher = StepLauncher(site, current_allocation(site, 2), tmp_path)
    daemons = SimpleNamespace(address="nowhere", joined=set, commands=lambda node: ["true"])
    nodes = node_pool(lambda _: nullcontext(daemons), site, launcher, 2, tmp_path, QUIET)
    with pytest.raises(SiteError, match=r"llspawn.stdio .* `one_job: false`"), nodes:
        pass
    assert current_allocation(site_of("loadleveler", one_job=False), 2) is None


def test_restarting_many_steps_asks_for_the_jobs_hosts_once(tmp_path):
    allocation = Mock(own_variables=("",), stop_signal=signal.SIGTERM)
    allocation.hosts.side_effect = lambda: ["a", "b", "c"]
    allocation.launch.return_value = ["true"]
    launcher = StepLauncher(site_of("slurm"), allocation, tmp_path)
    for names in ("123", "456"):
        for name in names:
            launcher.start(name, ["true"])
        launcher.stop(names)
    assert allocation.hosts.call_count == 2


@contextmanager
def inside_a_job(site, nodes, folder, monkeypatch):
    """Give this process the variables of a job that sleeps."""
    commands = [f"env -0 > {folder}/draft; mv {folder}/draft {folder}/env", "exec sleep 600"]
    handle = jobs.submit(site, submitted(site, nodes), commands, folder, jobs.DRIVER)
    try:
        wait_until((folder / "env").exists)
        with monkeypatch.context() as patch:
            for entry in (folder / "env").read_text().split("\0")[:-1]:
                patch.setenv(*entry.split("=", 1))
            yield
        assert jobs.states([handle])[0].phase == "running"
    finally:
        SCHEDULERS[site.scheduler].cancel([handle])


@needs_root
@pytest.mark.parametrize(
    ("system", "keys"),
    [("pbs", {"resource_spec": "nodes=1:ppn=2"}), ("lsf", {}), ("loadleveler", {})],
)
def test_steps_run_on_distinct_hosts_and_end_when_told(system, keys, request, monkeypatch):
    login = request.getfixturevalue(system)
    folder = login.folder / "a b'c"
    folder.mkdir()
    monkeypatch.chdir(folder)
    site = parse_site(login.site_keys | keys | {"job_script_prologue": ["PASSWORD=swordfish"]})
    with inside_a_job(site, 3, login.folder, monkeypatch):
        monkeypatch.setenv("LOADED", "by the\nuser's job")
        monkeypatch.setenv("BASH_FUNC_module%%", '() { echo "$HOSTNAME $LOADED $PASSWORD"\n}')
        launcher = StepLauncher(site, current_allocation(None, 1), folder)
        names = ["first", "second", "failing"]
        try:
            for name in names[:2]:
                work = [f"module > {name}.said", f"sleep 600 & echo $! $scratch > {name}", "wait"]
                launcher.start(name, [*scripts.node_setup(site), *work])
            launcher.start("failing", ["/no/python"])
            wait_until(lambda: launcher.states(["failing"])[0].phase == "ended")
            assert "/no/python: No such file" in log_tail(launcher.logs("failing"))
            files = [folder / name for name in names[:2]]
            wait_until(lambda: all(path.exists() and path.read_text() for path in files))
            pids, scratch = zip(*(path.read_text().split() for path in files), strict=True)
            sleepers = [psutil.Process(int(pid)) for pid in pids]
            for process in [*sleepers[0].parents(), *sleepers[1].parents()]:
                assert "swordfish" not in " ".join(process.cmdline())
            assert not list(folder.glob("logs/*.sh"))
        finally:
            launcher.stop(names)
    login.drain()
    said = [(folder / f"{name}.said").read_text() for name in names[:2]]
    assert said == [f"{host} by the\nuser's job swordfish\n" for host in ("h1", "h2")]
    assert all(map(is_over, sleepers))
    assert not any(map(os.path.exists, scratch))


@needs_root
def test_a_site_check_tries_the_launcher(loadleveler, monkeypatch):
    site = parse_site(loadleveler.site_keys)
    request = submitted(site, 2)
    assert launcher_check.hosts_reached(site, request, loadleveler.folder / "a") == ["h1", "h2"]

    monkeypatch.setattr(launcher_check, "_OUTCOME_S", 0)
    prologue = ["export LOADL_HOSTFILE=/dev/null LOADL_PROCESSOR_LIST='x y'"]
    site = parse_site(loadleveler.site_keys | {"job_script_prologue": prologue})
    with pytest.raises(SiteError, match=r"(?s)`one_job: false`.*cannot start a task on x"):
        launcher_check.hosts_reached(site, request, loadleveler.folder / "b")


def test_a_users_own_pbs_job_gives_its_cores_memory_and_time(tmp_path, monkeypatch):
    lines = ["Resource_List.mem = 6gb", "Resource_List.walltime = 02:00:00"]
    lines += ["resources_used.mem = 1kb", "resources_used.walltime = 00:30:00"]
    (tmp_path / "qstat").write_text("#!/bin/sh\n" + "".join(f"echo {each}\n" for each in lines))
    (tmp_path / "qstat").chmod(0o755)
    nodes = tmp_path / "nodes"
    variables = {"PBS_JOBID": "7.s", "PBS_NODEFILE": nodes, "NCPUS": 4, "PATH": tmp_path}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 64)

    nodes.write_text("a\na\na\nb\nb\n")
    allocation = current_allocation(None, 1)
    for site in (None, site_of("pbs")):
        assert (allocation.fit(site).cores, allocation.fit(site).memory) == (8, 3 << 30)
    assert allocation.deadline == pytest.approx(time.time() + 5400, abs=60)
    assert current_allocation(site_of("lsf"), 1) is None
    nodes.write_text("a\na\n")  # its processes are this machine's
    assert current_allocation(None, 1) is None


@needs_root
@pytest.mark.slow
def test_a_submitted_run_queues_once_where_compute_nodes_may_not_submit(pbs, small):
    options = [f"--data={small.folder}", "--queries=14", "--repeat=1", "--out=out"]
    pbs.mrbench("submit", pbs.site(cores=1), "--nodes=2", *options)
    pbs.drain()
    results = mrbench.load(pbs.folder / "out")
    assert results.queries[["status", "hosts", "slots"]].to_numpy().tolist() == [["ok", 2, 2]]
    assert set(results.tasks["host"]) == {"h1", "h2"}


def test_a_steps_script_has_s3s_server_and_none_of_its_keys(monkeypatch, tmp_path):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "HADOOP_TOKEN"):
        monkeypatch.setenv(name, "swordfish")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://store")
    script = step_script(["true"], tmp_path / "log", tmp_path / "marker", kept=())
    assert "AWS_ENDPOINT_URL=http://store" in script and "swordfish" not in script


def test_a_cancelled_step_removes_its_scratch_however_long_that_takes(tmp_path):
    """Slurm signals each process of a step, and the step then signals its own again."""
    slowly = f'rm() {{ touch {tmp_path}/removing; sleep 4 && command rm "$@"; }}'
    keys = {"local_directory": str(tmp_path / "disk"), "job_script_prologue": [slowly]}
    site = parse_site({"scheduler": "slurm", "cores": 1, "memory": "2GiB"} | keys)
    commands = [
        *scripts.node_setup(site),
        f"echo $BASHPID > {tmp_path}/pid; mv {tmp_path}/pid {tmp_path}/started",
        "sleep 600",
    ]
    script, marker = tmp_path / "step.sh", tmp_path / "running"
    marker.touch()
    script.write_text(step_script(commands, tmp_path / "log", marker, kept=()))
    step = psutil.Popen(["bash", script])
    wait_until((tmp_path / "started").exists)
    os.killpg(int((tmp_path / "started").read_text()), signal.SIGTERM)
    wait_until((tmp_path / "removing").exists)
    step.terminate()
    step.wait()
    assert list((tmp_path / "disk").iterdir()) == []
