"""Findings on real runs with planted causes."""

import pandas as pd
import pytest

import mrbench
from mrbench.analysis.culprits import host_speeds
from mrbench.analysis.findings import find
from mrbench.records.format import WORK
from tests import planted
from tests.plans import replace_plan


@pytest.fixture
def profile(engine, small, tmp_path):
    def run(**options):
        options = {"queries": 14, "repeat": 1, "validate": "off", "progress": False} | options
        results = mrbench.run(client=engine.client, data=small.folder, out=tmp_path, **options)
        return mrbench.profile(results)

    return run


def by_kind(profile):
    (findings,) = profile.findings.values()
    return {each.kind: str(each) for each in findings}


def slowed(monkeypatch, *arguments, **keywords):
    mapper = planted.sleeping(*arguments, **keywords)
    replace_plan(monkeypatch, 14, lambda plan: planted.with_mapper(plan, mapper))


def test_a_healthy_run_names_no_host_and_no_key(profile, engine):
    with planted.named_hosts(engine.client):
        healthy = profile(queries="1,4,9,12,13", repeat=3, maps=4, reduces=8)
    assert healthy.stages.query("query == 1")["skew"].max() >= 2  # four keys for eight reducers
    assert not by_kind(healthy).keys() & {"host", "skew", "network"}


def test_a_slowed_host_is_named(profile, engine, monkeypatch):
    slowed(monkeypatch, 0.5, on_host="h1")
    with planted.named_hosts(engine.client):
        findings = by_kind(profile(maps=8))
    assert findings["host"].startswith("Host h1 is slow")
    assert "h0" not in str(findings)
    assert "skew" not in findings


def test_a_skewed_key_is_named_and_its_host_is_not(profile, engine, monkeypatch):
    replace_plan(monkeypatch, 14, lambda _: planted.skewed_plan(5e-5))
    with planted.named_hosts(engine.client):
        findings = by_kind(profile(reduces=4, repeat=2))
    assert "in job uneven, keyed by l_orderkey" in findings["skew"]
    assert "have l_orderkey = 7." in findings["skew"]
    assert "host" not in findings


def test_slow_maps_are_bound_by_computing(profile, monkeypatch):
    slowed(monkeypatch, 2)
    assert by_kind(profile())["computing"].startswith("Bound by computing")


def test_slow_files_are_bound_by_reading(profile, engine):
    with planted.slow_reading(engine.client, 2):
        assert by_kind(profile(queries=6))["reading"].startswith("Bound by reading")


def test_a_slow_scheduler_is_named_with_the_counts_to_try(profile, engine):
    with planted.slow_scheduler(engine.client, 0.1):
        finding = by_kind(profile(queries=6, maps=10))["scheduler"]
    assert finding.startswith("Bound by the scheduler")
    assert "--maps 2 --reduces 2" in finding


def test_one_map_is_too_few_for_two_workers(profile, monkeypatch):
    slowed(monkeypatch, 2)
    findings = by_kind(profile(maps=1))
    assert "`sold: map lineitem`, which has 1 task. Try --maps 2." in findings["few tasks"]
    assert "stragglers" not in findings


def test_a_last_partial_wave_is_a_straggler(profile, monkeypatch):
    slowed(monkeypatch, 1.2)
    assert "--maps 6" in by_kind(profile(maps=3))["stragglers"]


def test_spilling_is_named_only_where_it_costs(profile):
    run = profile()
    executions, stages = run.executions.assign(seconds=10.0), run.stages

    def spill(seconds, spilled):
        found = find(
            executions.assign(spill_s=seconds),
            stages.assign(bytes_spilled=spilled),
            run.tasks,
            run.results.catalog,
        )
        return "".join(str(each) for each in found if each.kind == "spill")

    assert spill(0.9, 10**6) == ""
    assert "did not fit in memory. Try more memory" in spill(1.1, 10**6)
    assert "Try --scratch" in spill(1.1, 0)


@pytest.mark.parametrize(
    ("paces", "ratios"), [([1, 3], [1 / 3, 3]), ([1, 2, 4, 8], [1 / 4, 2 / 4, 4 / 2, 8 / 2])]
)
def test_a_host_is_held_to_the_median_of_the_others_for_each_byte(paces, ratios):
    tasks = pd.DataFrame({"host": range(len(paces)), "bytes_in": range(10, 10 + len(paces))})
    tasks = tasks.assign(execution=1, job="j", kind="map", input="part", kept_idle_s=0)
    tasks = tasks.assign(**{f"{work}_s": 0 for work in WORK} | {"map_s": tasks["bytes_in"] * paces})
    assert host_speeds(tasks)["ratio"].tolist() == pytest.approx(ratios)


def test_the_costliest_finding_leads_and_harmless_skew_hides_none(profile):
    run = profile(queries=[1, 14], reduces=8)
    waiting = run.executions.assign(seconds=10.0, straggler_s=8.0)
    (finding,) = find(waiting, run.stages, run.tasks, run.results.catalog)
    assert finding.kind == "stragglers"
