"""A dry run plans any run, and says what a real one would do."""

import json
import math
import shutil
from pathlib import Path

import pytest

import mrbench
from mrbench.cli.main import main
from mrbench.cluster.schedulers import SCHEDULERS
from mrbench.cluster.schedulers.base import Queue
from mrbench.engines.dask.cluster import ulimits
from mrbench.errors import UsageError
from mrbench.experiment import oracle
from mrbench.experiment.grid import Input
from mrbench.experiment.options.commands import DryRunOptions
from mrbench.experiment.planning import advice, calibration, planner
from mrbench.experiment.run import plan_of
from mrbench.experiment.schedules import peers

SITE = {"scheduler": "pbs", "cores": 128, "memory": "240GiB"}


@pytest.fixture(scope="module", autouse=True)
def calibrated_once():
    """Spare each test the generating of a set, and the measuring of queries that another has."""
    measured = {}

    def calibrate(experiment, variant):
        options = experiment.options
        if options.plans:
            return calibration.calibrate(experiment, variant)
        key = tuple(experiment.queries.numbers), variant["joins"], options.validate
        if key not in measured:
            experiment.datasets.open(Input(0.02, variant["format"]))
            measured[key] = calibration.calibrate(experiment, variant)
        return measured[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(calibration._SCALE_FACTORS, "tbl", 0.02)
        patch.setattr(planner, "calibrate", calibrate)
        yield


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A site file in an otherwise empty folder, on a host with no batch commands."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "site.yaml").write_text("scheduler: slurm\ncores: 128\nmemory: 240GiB\n")
    return "--site=site.yaml"


def plan(**options):
    return mrbench.dry_run(**{"queries": 9, "progress": False} | options)


def test_a_machine_that_is_not_there_gets_a_plan_and_nothing_is_made(site, tmp_path, capsys):
    arguments = ["run", "--dry-run", "--nodes=64", "--sf=100000", "--queries=9"]
    assert main([*arguments, site]) == 0
    printed = capsys.readouterr().out
    assert "1 point, 3 executions. Workers start for 64 nodes." in printed
    assert "1,024" in printed
    assert "the data needs about 137.5 TB" in printed
    assert "Walltime to ask for" in printed
    assert "must allow 5,168 open files" in " ".join(printed.split())
    assert max(map(len, printed.splitlines())) <= 100

    assert main([*arguments, "--nodes=300", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["table"][0]["input_bytes"] == 110e12
    assert any("at most 256 without a --site" in each for each in found["refusals"])
    assert any("the data needs" in each for each in found["refusals"])
    assert [path.name for path in tmp_path.iterdir()] == ["site.yaml"]


@pytest.mark.parametrize(
    "options",
    [
        {"sf": 100_000},
        {"sf": 0.02, "maps": 1_000_000},
        {"sf": 0.02, "site": SITE | {"memory": "1GiB"}},
        {"sf": 0.02, "site": SITE | {"cache": "$NO_SUCH/cache"}},
    ],
)
def test_a_run_and_submit_refuse_what_a_dry_run_lists(options, tmp_path):
    options = {"site": SITE, "queries": 9, "out": tmp_path / "out"} | options
    (refusal,) = plan(**options).attrs["refusals"]
    assert len(mrbench.submit(dry_run=True, **options).refusals) == 1
    for start in (mrbench.run, mrbench.submit):
        with pytest.raises(UsageError) as raised:
            start(**options)
        assert str(raised.value)[:24] == refusal[:24]  # free space changes meanwhile
    assert list(tmp_path.iterdir()) == []


def test_all_that_does_not_fit_is_listed_and_the_queue_caps_the_walltime(monkeypatch):
    monkeypatch.setattr(type(SCHEDULERS["pbs"]), "queue", lambda *_: Queue("short", 600, nodes=4))
    monkeypatch.setattr(ulimits, "hard_limits", lambda: ulimits.HardLimits(1024, 4096))
    found = plan(site=SITE | {"memory": "4GiB"}, nodes=64, sf=100_000).attrs
    causes = ["ulimit -Hn", "raise the site's `memory`", "lower --nodes", "the data needs"]
    assert all(cause in each for cause, each in zip(causes, found["refusals"], strict=True))
    assert found["walltime_s"] == 600
    assert "that is the queue's limit" in found["warnings"][-1]
    found = plan(site=SITE | {"walltime": "00:05:00"}, sf=100_000).attrs
    assert '"00:10:00", which is the queue\'s limit and may still be' in found["warnings"][-1]


def test_submit_keeps_the_script_alone_on_stdout_and_counts_whole_rounds(site, capsys):
    arguments = ["submit", "streams", "--dry-run", site, "--sf=100", "--queries=9", "--repeat=2"]
    assert main(arguments) == 0
    printed = capsys.readouterr()
    assert printed.out.startswith("#!")
    assert "Walltime" not in printed.out
    # Two rounds of one stream and then five, each a query, an insert and a delete.
    assert "1 point, 36 executions. Workers start for 1 node." in printed.err
    assert main([*arguments, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["script"].startswith("#!")


def test_one_walltime_covers_a_submitted_sweep_and_each_node_count_has_its_own_otherwise():
    options = {"site": SITE | {"scheduler": "slurm"}, "nodes": [1, 2], "sf": 3000, "queries": 9}
    apart = plan(**options).attrs
    together = mrbench.submit(dry_run=True, **options).plan().whole_run()
    assert (apart["one_walltime"], together["one_walltime"]) == (False, True)
    assert apart["warnings"][-1].startswith("The longest node count needs about")
    assert together["warnings"][-1].startswith("The run needs about")
    assert apart["walltime_s"] < apart["estimated_seconds_high"] <= together["walltime_s"]
    assert together["estimated_node_hours"] == pytest.approx(together["estimated_seconds"] / 1800)
    assert apart["estimated_node_hours"] < together["estimated_node_hours"]


def test_estimates_warn_and_never_refuse(monkeypatch):
    found = plan(site=SITE | {"walltime": "00:01:00"}, sf=0.02, repeat=10_000).attrs
    assert found["refusals"] == []
    assert "a job gets 00:01:00: set walltime" in found["warnings"][0]

    full = shutil.disk_usage("/")._replace(free=1)
    monkeypatch.setattr(advice, "shutil", type("Full", (), {"disk_usage": lambda _: full}))
    found = plan(sf=0.02).attrs
    assert found["refusals"] == []
    assert "set --scratch" in found["warnings"][0]


def test_what_would_not_fit_a_workers_memory_is_named():
    options = {"site": SITE, "nodes": 64, "sf": 10_000}
    assert not any("may fail" in each for each in plan(**options).attrs["warnings"])
    assert "use --reduces" in plan(reduces=8, **options).attrs["warnings"][0]
    assert "use --joins shuffle" in plan(joins="broadcast", **options).attrs["warnings"][0]


def test_the_range_widens_with_the_distance_from_the_calibration():
    rows = plan(site=SITE, nodes=[1, 64], sf=[1, 6400])
    widths = rows["estimated_pass_seconds_high"] / rows["estimated_pass_seconds_low"]
    nearest, more_data, more_nodes, both = widths
    assert 1.5 < nearest < min(more_data, more_nodes) < both


def test_a_weak_sweep_keeps_a_nodes_share_and_raises_the_floor():
    rows = plan(site=SITE, nodes=[1, 64], sf=5, weak=True)
    assert rows["input_bytes"].tolist() == pytest.approx([5.5e9, 64 * 5.5e9])
    assert rows["scratch_bytes"][1] == pytest.approx(rows["scratch_bytes"][0], rel=0.25)
    assert rows["floor_s"][1] > 10 * rows["floor_s"][0]


def test_scratch_allows_for_keys_that_outgrow_their_bytes():
    small, large = plan(site=SITE, sf=[100, 1000])["scratch_bytes"]
    # Order keys pass 32 bits at SF 358, which adds 4 bytes to each of 6 million line items.
    assert large / 1000 - small / 100 >= 4 * 6e6


def test_checks_follow_the_oracles_rule(monkeypatch):
    options = {"site": SITE, "nodes": 64, "sf": 100_000, "repeat": 1}
    monkeypatch.setattr(oracle, "_TIMES_THE_RUN", 1e-3)
    assert plan(**options | {"sf": [1, 100_000]})["checks"].tolist() == ["DuckDB", "consistency"]
    assert plan(validate="duckdb", **options)["checks"].tolist() == ["DuckDB"]
    assert plan(validate="off", **options)["checks"].tolist() == ["unchecked"]
    monkeypatch.setattr(oracle, "_TIMES_THE_RUN", math.inf)
    assert plan(**options)["checks"].tolist() == ["DuckDB"]


def test_a_baseline_adds_to_the_walltime():
    alone, beside = (plan(sf=0.02, baseline=each).attrs for each in (None, "duckdb"))
    assert beside["estimated_seconds"] > alone["estimated_seconds"]


def test_a_real_run_is_as_planned_and_then_gives_the_times(engine, tmp_path):
    options = {"sf": [0.1, 0.02, 0.01], "queries": 9, "repeat": 1, "client": engine.client}
    planned, *_ = plan(**options).to_dict("records")
    results = mrbench.run(out=tmp_path, **options)
    first = results.timed(sf=0.1).iloc[0]
    assert [planned[name] for name in ("maps", "reduces", "workers", "executions")] == [
        first["maps"],
        first["reduces"],
        first["slots"],
        1,
    ]
    stages = results.details("stages", [first["execution"]])
    assert planned["scratch_bytes"] == pytest.approx(stages["bytes_shuffled"].sum(), rel=0.25)

    finished = plan(out=tmp_path, **options)
    assert finished["executions"].tolist() == [0, 0, 0]
    assert finished.attrs["estimated_seconds"] == 0

    options |= {"estimate_from": tmp_path, "sf": 1}
    predicted = mrbench.predict(results, sf=1).table["predicted_seconds"][0]
    assert plan(**options)["estimated_pass_seconds"][0] == pytest.approx(predicted)
    # `predict` does not vary the task counts, so this is scaled from the nearest point.
    (again,) = plan(**options | {"sf": 0.1, "reduces": first["reduces"]}).to_dict("records")
    assert again["floor_s"] == pytest.approx(first["floor_s"])
    if first["floor_s"] <= 0.75 * first["seconds"]:
        assert again["estimated_pass_seconds"] == pytest.approx(first["seconds"])
    for unlike, message in [({"format": "parquet"}, "format tbl"), ({"queries": 1}, "no time")]:
        with pytest.raises(UsageError, match=message):
            plan(**options | unlike)


def test_a_resumed_run_is_planned_for_what_it_lacks(engine, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    options = {"sf": 0.02, "queries": 9, "baseline": "duckdb", "client": engine.client}
    options |= {"repeat": 2, "out": tmp_path}
    monkeypatch.setattr(peers, "time_peer", interrupt)
    with pytest.raises(KeyboardInterrupt):
        mrbench.run(**options)
    found = plan_of(DryRunOptions(**options))
    assert found.table["executions"].tolist() == [0]
    assert found.phases["phase"].tolist() == ["Warm-up", "Baselines"]
    assert str(tmp_path) in found.notes[0]


PLAN = """
from mrbench.plan import *

def looked_at(table):
    print("a word from the user")
    {statement}

plan = group("pages", Scan("visits").apply(looked_at), by=["page"], visits=count())
"""
UNCOMBINED = """
from mrbench.plan import *

plan = Job("rows", [Scan("visits").by("page")], lambda rows: rows.slice(0, 1))
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "data").mkdir()
    rows = "".join(f"{at},page{at % 50}\n" for at in range(5000))
    (tmp_path / "data" / "visits.csv").write_text(f"user,page\n{rows}")

    def arguments(statement):
        (tmp_path / "plan.py").write_text(PLAN.format(statement=statement))
        return ["run", "--dry-run", f"--plan={tmp_path}/plan.py", f"--data={tmp_path}/data"]

    return arguments


def test_own_data_is_shown_by_its_size(own, capsys):
    assert main([*own("return table"), "--nodes=1"]) == 0
    printed = capsys.readouterr().out
    assert "Size" in printed
    assert "57.9 kB" in printed
    assert "SF" not in printed
    assert "a word" not in printed
    assert "Walltime to ask for: 00:" in printed


def test_the_start_of_a_table_stands_for_all_of_it(own, capsys, monkeypatch):
    def scratch():
        arguments = [*own("return table"), "--json", "--nodes=1"]
        Path(arguments[2].removeprefix("--plan=")).write_text(UNCOMBINED)
        assert main(arguments) == 0
        return json.loads(capsys.readouterr().out)["table"][0]["scratch_bytes"]

    from_all = scratch()
    monkeypatch.setattr(calibration, "_BYTES_PER_TABLE", 20_000)
    assert scratch() == pytest.approx(from_all, rel=0.1)
    assert from_all > 5000


def test_a_plan_that_fails_gets_no_times_and_says_why(own, capsys):
    assert main([*own("raise KeyError('oops')"), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["walltime_s"] is found["table"][0]["estimated_seconds"] is None
    assert "Q101: KeyError: 'oops'" in found["warnings"][0]
    assert main(own("raise KeyError('oops')")) == 0
    assert "Walltime to ask for: unknown" in capsys.readouterr().out


@pytest.mark.parametrize("flag", ["--json", "--estimate-from=x"])
def test_the_options_of_a_dry_run_start_no_real_one(flag, capsys):
    assert main(["run", flag]) == 2
    assert "is for --dry-run" in capsys.readouterr().err
