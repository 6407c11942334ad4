"""Scripts and replies of each batch system. The replies are canned."""

import os
import random
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import dask
import pytest

from mrbench.cluster import schedulers, scripts
from mrbench.cluster.requests import request_for
from mrbench.cluster.schedulers import SCHEDULERS, JobHandle, Request
from mrbench.cluster.sitefile import parse_site
from mrbench.engines.dask.cluster.batch import worker_commands
from mrbench.errors import SiteError
from mrbench.progress import Progress

REQUEST = Request("mrbench-abc123", walltime=5400)
DRIVER = Request("mrbench-abc123", walltime=5400, driver_only=True)


def site_of(scheduler, **keys):
    return parse_site({"scheduler": scheduler, "cores": 16, "memory": "60GiB"} | keys)


def header(scheduler, request=REQUEST, **keys):
    return SCHEDULERS[scheduler].header(site_of(scheduler, **keys), request).splitlines()


@pytest.mark.parametrize(
    ("scheduler", "keys", "expected"),
    [
        (
            "slurm",
            {"account": "a1"},
            "--nodes=1|--exclusive|--cpus-per-task=16|--mem=61440M|-t 01:30:00|-A a1",
        ),
        ("loadleveler", {}, "node = 1|node_usage = not_shared|wall_clock_limit = 01:30:00"),
        (
            "pbs",
            {"queue": "q"},
            "-l select=1:ncpus=16:mem=60GB|-l place=excl|-l walltime=01:30:00|-q q",
        ),
        ("pbs", {"resource_spec": "nodes=1:ppn=16"}, "-l nodes=1:ppn=16"),
        (
            "sge",
            {
                "parallel_environment": "smp",
                "memory_resource": "h_vmem",
                "exclusive_resource": "excl",
            },
            "-pe smp 16|-l h_vmem=3840M|-l excl=true|-l h_rt=01:30:00|-S /bin/bash",
        ),
        ("lsf", {"lsf_units": "mb"}, '-n 16|-R "span[hosts=1]"|-x|-M 64425|-W 01:30'),
    ],
)
def test_a_job_asks_for_one_whole_node(scheduler, keys, expected):
    directives = {line.removeprefix("# ").split(" ", 1)[1] for line in header(scheduler, **keys)}
    assert set(expected.split("|")) <= directives


@pytest.mark.parametrize(
    ("scheduler", "present", "absent"),
    [
        ("loadleveler", "ConsumableCpus(1) ConsumableMemory(4096mb)", "not_shared"),
        ("pbs", "ncpus=1\n", "place=excl"),
        ("sge", "-V", "-pe"),
        ("lsf", "-n 1\n", "-x"),
        ("htcondor", "getenv = True", "DaskWorkerCores = 16"),
    ],
)
def test_a_driver_job_is_small_and_shares_its_node(scheduler, present, absent):
    own = {"sge": {"parallel_environment": "smp"}, "pbs": {"resource_spec": "select=1:ncpus=16"}}
    keys = own.get(scheduler, {})
    text = "\n".join(header(scheduler, DRIVER, **keys))
    assert (present in text, absent in text) == (True, False)


@pytest.mark.parametrize(
    ("scheduler", "directive"),
    [("slurm", "--no-requeue"), ("pbs", "-r n"), ("sge", "-r n"), ("lsf", "-rn")],
)
def test_only_a_job_that_resumes_may_be_requeued(scheduler, directive):
    requests = [REQUEST, replace(REQUEST, resumes=True)]
    assert [directive in "\n".join(header(scheduler, each)) for each in requests] == [True, False]


def test_directives_can_be_added_and_skipped():
    lines = header("slurm", job_extra_directives=["--mem=0"], job_directives_skip=["--mem", "excl"])
    assert [line for line in lines if "mem" in line or "excl" in line] == ["#SBATCH --mem=0"]


def test_the_users_jobqueue_configuration_does_not_leak_in():
    with dask.config.set({"jobqueue.slurm.queue": "elsewhere"}):
        assert "elsewhere" not in "".join(header("slurm"))


def test_htcondor_gets_the_commands_as_arguments_without_macros():
    site = site_of("htcondor", job_extra_directives={"rank": "Mips"}, job_directives_skip=["Log"])
    commands = ["x=1  # a comment", 'if true; then\n\techo "it\'s" $(echo $x)\nfi']
    lines = SCHEDULERS["htcondor"].script(site, REQUEST, commands).splitlines()
    assert (lines[-3], lines[-1]) == ("Executable = /bin/bash", "Queue")
    assert "$" not in lines[-2].replace("$(DOLLAR)", "")
    # Undo the quoting as HTCondor's manual describes it, and run the result.
    text = lines[-2].removeprefix('Arguments = "')[:-1].replace("$(DOLLAR)", "$").replace('""', '"')
    words = [word.replace("''", "'") for word in re.findall(r"'((?:[^']|'')*)'", text)]
    assert subprocess.check_output(["bash", *words], text=True) == "it's 1\n"
    assert {"MY.DaskWorkerCores = 16", "rank = Mips"} <= set(lines)
    assert any(line.startswith("periodic_remove") and line.endswith("> 5400") for line in lines)
    assert not any(line.startswith("Log =") for line in lines)


@pytest.mark.parametrize(
    ("scheduler", "reply", "id"),
    [
        ("slurm", "Submitted batch job 77\n", "77"),
        ("pbs", "4711.pbs-01.site.example\n", "4711.pbs-01.site.example"),
        ("pbs", "Request 4242.front submitted to queue: standard.\n", "4242.front"),
        ("sge", 'Your job 12 ("mrbench-1") has been submitted\n', "12"),
        ("lsf", "Job <771278> is submitted to default queue <short>.\n", "771278"),
        ("htcondor", "Submitting job(s).\n1 job(s) submitted to cluster 305.\n", "305"),
        (
            "loadleveler",
            'llsubmit: The job "srv03-ib.443336" has been submitted.',
            "srv03-ib.443336",
        ),
        (
            "loadleveler",
            'llsubmit: The job "c1a0303.42" with 3 job steps has been submitted.',
            "c1a0303.42",
        ),
    ],
)
def test_the_job_id_is_found_behind_a_banner(canned, tmp_path, scheduler, reply, id):
    canned(SCHEDULERS[scheduler].submit_command, f"Project 42 has 9000 hours left\n2026\n{reply}")
    assert SCHEDULERS[scheduler].submit(site_of(scheduler), REQUEST, tmp_path / "job.sh").id == id


@pytest.mark.parametrize("scheduler", SCHEDULERS)
@pytest.mark.parametrize("status", [0, 1])
def test_a_refusal_shows_both_streams(canned, tmp_path, scheduler, status):
    canned(SCHEDULERS[scheduler].submit_command, "Filter 2 says no", "Over budget", status)
    with pytest.raises(SiteError, match="Over budget\nFilter 2 says no"):
        SCHEDULERS[scheduler].submit(site_of(scheduler), REQUEST, tmp_path / "job.sh")


@pytest.mark.parametrize(("use_stdin", "seen"), [(True, "\nthe script"), (False, "./job.sh\n")])
def test_bsub_gets_the_script_either_way(canned, tmp_path, use_stdin, seen):
    canned("bsub", "Job <1> is submitted")
    SCHEDULERS["lsf"].submit(site_of("lsf", use_stdin=use_stdin), REQUEST, tmp_path / "job.sh")
    assert (tmp_path / "arguments").read_text() + (tmp_path / "input").read_text() == seen


def test_a_job_on_another_slurm_cluster_is_cancelled_there(canned, tmp_path):
    canned("sbatch", "Submitted batch job 77 on cluster serial\n")
    canned("scancel")
    slurm = SCHEDULERS["slurm"]
    slurm.cancel([slurm.submit(site_of("slurm"), REQUEST, tmp_path / "job.sh")])
    assert (tmp_path / "arguments").read_text() == "--clusters=serial 77\n"


MOAB = """
from mrbench.cluster.jobqueue import dask_jobqueue, directives
from mrbench.cluster.schedulers.base import Scheduler, job_options

class Moab(Scheduler):
    name = "moab"
    keys = set()

    def header(self, site, request):
        return directives(dask_jobqueue.moab.MoabJob, job_options(site, request))
"""
PBS_JOB = "Job Id: 7.s\n    Job_Name = n\n    job_state = {}\n"


@pytest.mark.parametrize(
    ("scheduler", "command", "reply", "phase"),
    [
        ("slurm", "squeue", ("7|CONFIGURING|None|0:03|n\n",), "waiting"),
        ("slurm", "squeue", ("7|COMPLETING|None|0:00|n\n",), "ending"),
        ("slurm", "squeue", ("7|SPECIAL_EXIT|None|0:00|n\n",), "waiting"),
        ("slurm", "squeue", ("7|PREEMPTED|None|0:03|n\n",), "ended"),
        ("slurm", "squeue", ("", "Socket timed out", 1), None),
        ("pbs", "qstat", (PBS_JOB.format("Q") + "    comment = Not Run\n\tning\n",), "waiting"),
        ("pbs", "qstat", (PBS_JOB.format("R"),), "running"),
        ("pbs", "qstat", (PBS_JOB.format("C"),), "ended"),
        ("pbs", "qstat", ("", "qstat: Unknown Job Id 7.s", 153), "ended"),
        ("pbs", "qstat", (PBS_JOB.format("E"),), "ending"),
        ("pbs", "qstat", ("qstat: Unknown Job Id 7.s\n", "", 153), "ended"),
        ("pbs", "qstat", ("qstat: 7.s Job has finished, use -x or -H\n", "", 35), "ended"),
        ("pbs", "qstat", ("", "Connection refused", 1), None),
        ("sge", "qstat", ("", "error: commlib error", 1), None),
        ("lsf", "bjobs", ("7|PEND|n\n",), "waiting"),
        ("lsf", "bjobs", ("7|RUN|n\n",), "running"),
        ("lsf", "bjobs", ("7|EXIT|n\n",), "ended"),
        ("lsf", "bjobs", ("", "Job <7> is not found"), "ended"),
        ("lsf", "bjobs", ("", "LSF is down", 255), None),
        ("htcondor", "condor_q", ("7 1 n\n",), "waiting"),
        ("htcondor", "condor_q", ("7 2 n\n",), "running"),
        ("htcondor", "condor_q", ("7 5 n\n",), "broken"),
        ("htcondor", "condor_q", ("",), "ended"),
        ("htcondor", "condor_q", ("", "Failed to fetch ads", 1), None),
        ("loadleveler", "llq", ("node1c1.host.eu.7.0!NQ!n\n",), "waiting"),
        (
            "loadleveler",
            "llq",
            ("llq: There is currently no job status to report.", "", 1),
            "ended",
        ),
        ("loadleveler", "llq", ("", "cannot reach the central manager", 1), None),
    ],
)
def test_job_states_and_a_queue_that_does_not_answer(canned, scheduler, command, reply, phase):
    canned(command, *reply)
    id = "node1c1.7" if scheduler == "loadleveler" else "7"
    (state,) = SCHEDULERS[scheduler].states([JobHandle(scheduler, id, "n")])
    assert (state and state.phase) == phase


INSTANCE = "<Queue-List><name>{}</name><state>{}</state></Queue-List>"
INSTANCES = [("a.q@n1", "d"), ("b.q@n1", ""), ("a.q@n2", "au"), ("a.q@n3", "a")]


@pytest.mark.parametrize(
    ("scheduler", "command", "reply", "cause"),
    [
        ("pbs", "pbsnodes", "n\n  state = {}\n" * 3, "down,offline"),
        ("lsf", "bhosts", "HOST_NAME STATUS JL/U\n" + "n {} -\n" * 3, "closed_Adm"),
        (
            "sge",
            "qstat",
            f"<job_info>{''.join(INSTANCE.format(*each) for each in INSTANCES)}</job_info>",
            "in state au",
        ),
    ],
)
def test_nodes_that_are_down_are_told_if_the_rest_are_too_few(
    canned, capsys, scheduler, command, reply, cause
):
    busy = ["free", "job-exclusive"] if scheduler == "pbs" else ["ok", "closed_Full"]
    canned(command, reply.format(*busy, cause))
    request_for(site_of(scheduler), 2, Progress())
    assert capsys.readouterr().err == ""
    request_for(site_of(scheduler), 3, Progress())
    assert f"2 of 3 nodes can take jobs (1 {cause})" in capsys.readouterr().err


@pytest.mark.parametrize(("scheduler", "variable"), [("pbs", "PBS_DPREFIX"), ("lsf", "BSUB_QUIET")])
def test_a_variable_that_would_spoil_a_submission_is_not_passed_on(
    monkeypatch, scheduler, variable
):
    monkeypatch.setenv(variable, "1")
    assert SCHEDULERS[scheduler].call("sh", "-c", f"echo ${{{variable}-unset}}").stdout == "unset\n"


def test_a_batch_system_is_one_added_module(tmp_path, monkeypatch):
    (tmp_path / "moab.py").write_text(MOAB)
    monkeypatch.setattr(schedulers, "__path__", [*schedulers.__path__, str(tmp_path)])
    found = schedulers._find_schedulers()
    assert list(found) == ["slurm", "loadleveler", "lsf", "moab", "pbs", "sge", "htcondor"]
    monkeypatch.setitem(SCHEDULERS, "moab", found["moab"])
    assert "#PBS -l walltime=01:30:00" in header("moab")


def test_any_text_is_one_shell_word_on_one_line():
    draw = random.Random(1)
    texts = ["".join(draw.choices("a é'\"\\$`\n\r\t;#()*!~\udcff", k=8)) for _ in range(300)]
    command = scripts.command_line(["printf", r"%s\0", *texts])
    assert len(command.splitlines()) == 1
    printed = subprocess.check_output(["bash", "-c", command])
    assert os.fsdecode(printed).split("\0")[:-1] == texts


def test_the_prologue_runs_before_python_and_the_site_sets_the_workers():
    keys = {"processes": 4, "interface": "ib0", "job_script_prologue": "module load python"}
    commands = worker_commands(site_of("slurm", **keys), "tls://h:1", Path("/k"), "node1")
    assert commands.index("module load python") < commands.index("export POLARS_MAX_THREADS=4")
    expected = {"--nworkers=4", "--nthreads=4", f"--memory-limit={15 << 30}", "--interface=ib0"}
    assert expected | {"--dashboard-address=127.0.0.1:0"} <= set(commands[-1].split())
