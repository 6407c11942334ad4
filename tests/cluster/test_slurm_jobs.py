"""Submitting, requeueing and cancelling on a real Slurm."""

import os
import re
import shlex

import pytest

import mrbench
from mrbench.cluster import jobs
from mrbench.cluster.requests import request_for
from mrbench.cluster.schedulers import Request
from mrbench.cluster.sitefile import parse_site
from mrbench.errors import SiteError
from mrbench.progress import Progress
from tests.cluster.test_slurm import slurms_jobs
from tests.processes import wait_until

pytestmark = pytest.mark.slow

QUIET = Progress(quiet=True)


@pytest.fixture
def wrap(slurm, tmp_path, monkeypatch):
    """Puts the testbed's commands on this process's PATH, and can add shell code after one."""

    def wrap(name, afterwards=""):
        command = shlex.join(map(str, [*slurm.prefix, name]))
        (tmp_path / name).write_text(f'#!/bin/sh\n{command} "$@" {afterwards}\n')
        (tmp_path / name).chmod(0o755)

    slurm.prefix = [
        "env",
        f"PATH={os.environ['PATH']}",
        *slurm.prefix,
    ]  # the test's own are not wrapped
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for name in ("sbatch", "squeue", "scancel", "sinfo"):
        wrap(name)
    return wrap


def test_a_job_whose_answer_was_lost_is_cancelled_while_it_is_being_requeued(slurm, wrap):
    wrap("sbatch", "> /dev/null; echo Socket timed out on send/recv operation >&2; exit 1")
    request = Request("mrbench-abc123", walltime=600, resumes=True)
    started = slurm.folder / "started"
    commands = ["trap 'sleep 2' TERM", f"touch {started}", "sleep 600"]
    handle = jobs.submit(parse_site(slurm.site_keys), request, commands, slurm.folder, "driver")
    wait_until(started.exists)
    slurm.run("scontrol", "requeue", handle.id)
    assert jobs.cancel_left_behind(slurm.folder, QUIET) == [handle.id]
    slurm.drain()


def test_a_job_that_is_neither_told_nor_listed_is_cancelled_by_its_name(slurm, wrap):
    bystander = slurm.run("sbatch", "--parsable", "--hold", "--wrap=true").stdout.strip()
    wrap("sbatch", f"> /dev/null; echo {bystander}")
    wrap("squeue", "> /dev/null")
    site = parse_site(slurm.site_keys | {"job_extra_directives": ["--hold"], "queue_timeout": "1s"})
    with pytest.raises(SiteError, match="gave no job id"):
        jobs.submit(site, Request("mrbench-def456", walltime=600), ["true"], slurm.folder, "node1")
    assert slurm.queue() == [bystander]
    slurm.run("scancel", bystander)


def test_the_script_outranks_variables_and_the_others_apply(slurm, wrap, monkeypatch, capsys):
    given = {"ACCOUNT": "centre", "JOB_NAME": "x", "TIMELIMIT": "1", "ARRAY_INX": "1-3", "WAIT": ""}
    for name, value in given.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    site = parse_site(slurm.site_keys | {"job_extra_directives": ["--hold"]})
    request = request_for(site, 1, Progress())
    assert "Ignoring SBATCH_ARRAY_INX, SBATCH_JOB_NAME, SBATCH_TIMELIMIT" in capsys.readouterr().err
    handle = jobs.submit(site, request, ["true"], slurm.folder, "node1")
    listed = slurm.run(*slurm.list_queue, "--format=%i %j %l %a").stdout
    assert listed == f"{handle.id} {request.name} 1:00:00 centre\n"
    jobs.cancel([handle], slurm.folder)


def test_drained_nodes_are_told_if_the_rest_are_too_few(slurm, wrap, capsys):
    site = parse_site(slurm.site_keys)
    slurm.run("scontrol", "update", "NodeName=n[3-4]", "State=DRAIN", "Reason=test")
    try:
        request_for(site, 2, Progress())
        assert capsys.readouterr().err == ""
        request_for(site, 3, Progress())
        assert "2 of 4 nodes can take jobs (2 drained)" in capsys.readouterr().err
    finally:
        slurm.run("scontrol", "update", "NodeName=n[3-4]", "State=RESUME")


def test_a_submitted_run_that_is_requeued_finishes_and_keeps_its_log(slurm, small):
    options = [f"--data={small.folder}", "--queries=6", "--repeat=30", "--out=out"]
    slurm.mrbench("submit", slurm.site(), *options)
    (job,) = slurm.queue()
    wait_until(lambda: any(slurm.folder.glob("out/queries/0*")))
    slurm.run("scontrol", "requeue", job)
    wait_until(lambda: slurm.run("squeue", "--noheader", "--states=PENDING").stdout)
    slurm.run("scontrol", "update", f"JobId={job}", "StartTime=now")  # it would wait two minutes
    slurm.drain()

    rows = mrbench.load(slurm.folder / "out").queries
    assert rows.query("status == 'ok'")["repeat"].tolist() == list(range(1, 31))
    (log,) = slurm.folder.glob(f"out/logs/*-{job}.err")
    assert re.search("(?s)repeat 1:.*DUE TO JOB REQUEUE.*Resuming", log.read_text())
    attempts = [end - start for _, start, end in slurms_jobs(slurm)]
    # Both count, but for the moments from the release of their workers to their ends.
    assert max(attempts) < rows["held_s"].sum() < sum(attempts) + 2
