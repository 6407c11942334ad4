"""Grid Engine's limits on virtual memory."""

import re
import subprocess

import pytest

from mrbench.cluster.schedulers import SCHEDULERS, Request
from mrbench.cluster.sitefile import parse_site
from mrbench.errors import UsageError

SGE = SCHEDULERS["sge"]


def site_of(**keys):
    return parse_site({"scheduler": "sge", "cores": 16, "memory": "64GiB"} | keys)


@pytest.mark.parametrize(
    ("keys", "gibibytes"),
    [
        ({"memory_resource": "mem_free"}, 64),
        ({"memory_resource": "h_vmem"}, 55.125),
        ({"resource_spec": "h_vmem=80G"}, 64),
        ({"resource_spec": "h_rt=60,h_vmem=4G", "parallel_environment": "smp"}, 55.125),
        ({"job_extra_directives": ["-pe smp 16", "-l h_vmem=4G,s_vmem=3.5G"]}, 47.125),
    ],
)
def test_workers_get_what_the_limit_leaves(keys, gibibytes):
    site = site_of(**keys)
    assert site.memory == gibibytes * 2**30
    assert bool(site.notes) == (gibibytes < 64)


@pytest.mark.parametrize(
    "keys",
    [
        {"cores": 8, "memory": "4GiB", "memory_resource": "h_vmem"},
        {"cores": 1, "memory": "1GiB", "memory_resource": "h_vmem"},
        {"resource_spec": "h_vmem=4G"},
    ],
)
def test_a_limit_that_would_kill_the_workers_is_refused(keys):
    with pytest.raises(UsageError, match="so they would be killed"):
        site_of(**keys)


@pytest.mark.parametrize("keys", [{"memory_resource": "h_vmem"}, {"resource_spec": "h_vmem=2G"}])
def test_the_drivers_one_slot_has_room_for_what_it_maps(keys):
    site = site_of(parallel_environment="smp", **keys)
    header = SGE.header(site, Request("name", 60, driver_only=True))
    assert re.findall(r"h_vmem=(\w+)", header)[-1] == "7168M"


@pytest.mark.parametrize(
    ("columns", "is_named"), [("YES NO 0", False), ("YES YES 2G", True), ("FORCED YES 0", True)]
)
def test_a_first_site_names_a_limit_that_the_centre_imposes(columns, is_named, monkeypatch):
    listing = f"mem_free mf MEMORY <= YES YES 1G 0\nh_vmem h_vmem MEMORY <= {columns} 0\n"
    monkeypatch.setattr(type(SGE), "call", lambda *_: subprocess.CompletedProcess([], 0, listing))
    assert SGE.suggest(None) == ({"memory_resource": "h_vmem"} if is_named else {})
