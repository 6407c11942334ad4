"""Limits on jobs, in the words of each batch system. The replies are canned."""

import time

import pytest

from mrbench.cluster import job_limits
from mrbench.cluster.sitefile import parse_site
from mrbench.errors import SiteError


def site_of(scheduler):
    return parse_site({"scheduler": scheduler, "cores": 16, "memory": "60GiB"})


@pytest.mark.parametrize(
    ("scheduler", "said", "is_limit"),
    [
        ("slurm", "2 PENDING (AssocMaxJobsLimit)", True),
        ("slurm", "1 PENDING (Priority), 2 PENDING (QOSMaxNodePerUserLimit)", True),
        ("slurm", "2 PENDING (QOSGrpNodeLimit)", False),
        ("pbs", "2 Q (Not Running: User has reached queue small running job limit.)", True),
        ("pbs", "2 Q (Not Running: would exceed per-user limit on resource ncpus)", True),
        ("pbs", "2 Q (Not Running: Queue small job limit has been reached.)", False),
        ("lsf", "User has reached the per-user job slot limit of the queue", True),
        ("lsf", "Job slot limit reached: 455 hosts", False),
        ("loadleveler", "2 NQ (not queued: a limit on your jobs may be reached)", True),
        ("loadleveler", "1 I (idle), 2 NQ (not queued: a limit may be reached)", False),
        ("sge", "2 qw", False),
    ],
)
def test_started_jobs_are_not_charged_in_vain(scheduler, said, is_limit, canned, monkeypatch):
    canned("bjobs", said)
    watch = job_limits.PartialStart(site_of(scheduler), lambda started: started + 3600)

    def review_at(seconds, started):
        monkeypatch.setattr(time, "time", lambda: seconds)
        watch.review(started, "2 PEND" if scheduler == "lsf" else said)

    review_at(1, started=0)
    review_at(90_000, started=0)  # waiting costs nothing
    review_at(90_001, started=1)
    if not is_limit:
        review_at(90_100, started=1)
    with pytest.raises(SiteError, match="a limit on" if is_limit else "reached their walltime"):
        review_at(90_100 if is_limit else 94_000, started=1)


@pytest.mark.parametrize(
    ("reply", "is_limit"),
    [
        ("qsub: would exceed queue generic's per-user limit of jobs in 'Q' state", True),
        ("qsub: submit error (Maximum number of jobs already in queue for user)", True),
        ("User <me>: Pending job threshold reached", True),
        ("qsub: Unknown queue", False),
    ],
)
def test_one_job_too_many_gets_advice(reply, is_limit):
    refusal = SiteError(reply)
    job_limits.add_advice(refusal, site_of("pbs"))
    assert hasattr(refusal, "__notes__") == is_limit


def test_a_submitted_run_on_grid_engine_counts_its_own_job(canned):
    canned("qconf", "maxujobs     4\nmax_u_jobs   0\n")
    job_limits.require_job_for_each(site_of("sge"), 4)
    with pytest.raises(SiteError, match=r"needs 5 jobs .* maxujobs allows you 4: ask for fewer"):
        job_limits.require_job_for_each(site_of("sge"), 4, driver_has_job=True)
