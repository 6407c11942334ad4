import json
import shutil
import subprocess
import sys
from decimal import Decimal

import pandas as pd
import pytest

import mrbench
from mrbench.errors import UsageError
from mrbench.records.store import open_store
from tests.runs import forget_last

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    out = tmp_path_factory.mktemp("results")
    return mrbench.run(sf=[0.001, 0.01], queries=[6, 9], nodes=2, maps=[2, 5], repeat=2, out=out)


@pytest.fixture
def copy(results, tmp_path):
    return shutil.copytree(results.folder, tmp_path / "copy")


def test_there_is_a_row_for_each_execution_of_the_grid(results):
    rows = results.queries
    assert len(rows) == len(rows.groupby(["sf", "maps", "query", "repeat"])) == 16
    assert rows[["nodes", "hosts", "reduces", "status"]].drop_duplicates().to_numpy().tolist() == [
        [2, 1, 2, "ok"]
    ]
    assert rows["map_tasks"].equals(rows["maps"])
    parts = rows[["system_s", "data_s", "processing_s"]]
    assert (parts > 0).all(axis=None)
    explained = rows["seconds"] - rows["unexplained_s"]
    assert parts.sum(axis=1).tolist() == pytest.approx(explained.tolist())
    assert (rows["unexplained_s"].abs() < 0.1 * rows["seconds"]).all()
    working = results.tasks.groupby("execution")[
        ["parse_s", "map_s", "combine_s", "reduce_s"]
    ].sum()
    assert (rows["processing_s"] * 2).tolist() == pytest.approx(working.sum(axis=1).tolist())


def test_stages_and_tasks_cover_every_execution(results):
    assert set(results.stages["kind"]) == {"map", "shuffle", "reduce"}
    assert results.stages.groupby("query")["step"].max().to_dict() == {6: 1, 9: 4}
    counted = results.tasks.groupby("execution").size()
    assert counted.tolist() == results.stages.groupby("execution")["tasks"].sum().tolist()
    assert counted.index.tolist() == results.queries["execution"].tolist()
    assert results.tasks["host"].notna().all()


def test_provenance_is_stored(results):
    row = results.queries.iloc[-1]
    environment = results.environments[row["environment"]]
    assert environment["versions"]["pandas"] == pd.__version__
    assert environment["data"]["fingerprint"] == row["fingerprint"]
    assert results.queries["fingerprint"].nunique() == 2
    assert [bool(each["cpu"]) for each in environment["workers"].values()] == [True, True]
    assert (
        json.loads(row["parameters"]) == results.settings["parameters"]["q9"] == {"color": "green"}
    )
    assert row["workload"] == results.settings["workload"]
    assert row["workload_name"] == results.settings["workload_name"] == results.catalog.name


def test_an_answer_is_exact_and_of_one_scale_factor(results):
    assert results.answer(6, sf=0.01).to_dict("list") == {"revenue": [Decimal("1193053.2253")]}
    assert results.answer(9, sf=0.01).equals(mrbench.evaluate(9, sf=0.01, maps=3, reduces=2))
    with pytest.raises(UsageError, match="several scale factors"):
        results.answer(6)
    with pytest.raises(UsageError, match="no such answer"):
        results.answer(1)


@pytest.mark.parametrize("part", ["queries", "stages", "tasks"])
def test_pandas_alone_reads_the_folder(results, part):
    pd.testing.assert_frame_equal(pd.read_parquet(results.folder / part), getattr(results, part))


def test_loading_needs_no_cluster_libraries(results):
    script = "import sys, mrbench; mrbench.load(sys.argv[1]).summary(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, results.folder], text=True)
    assert not {"dask", "distributed", "duckdb", "polars"} & set(loaded.split())


def test_an_execution_cut_off_before_its_row_does_not_exist(copy):
    forget_last(copy)
    loaded = mrbench.load(copy)
    assert len(loaded.queries) == loaded.tasks["execution"].nunique() == 15


def test_a_newer_format_is_refused_by_name(copy):
    (copy / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(UsageError, match=r"results format 99 .* upgrade mrbench"):
        mrbench.load(copy)


def test_other_folders_are_not_results(tmp_path):
    with pytest.raises(UsageError, match="not a results folder"):
        mrbench.load(tmp_path)


def test_two_runs_cannot_share_a_folder(tmp_path):
    with open_store(tmp_path, {}), pytest.raises(UsageError, match="another mrbench"):
        open_store(tmp_path, {}).__enter__()
    assert mrbench.load(tmp_path).summary().empty
