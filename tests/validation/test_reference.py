import shutil

import pytest
from dask.utils import parse_bytes

from mrbench.data.discover import open_dataset
from mrbench.errors import DataError
from mrbench.validation.reference import Question, answer_on_worker
from tests.data.test_scan import SAVED_AS
from tests.tables import answer, reference_for, tiny


def test_duckdb_stays_within_the_workers_means_and_off_the_network(small, workers):
    names = ["threads", "memory_limit", "temp_directory", "autoinstall_known_extensions"]
    sql = "select " + ", ".join(f"current_setting('{name}') as {name}" for name in names)
    address, details = min(workers.details.items())
    future = workers.client.submit(answer_on_worker, Question(sql, small, ""), workers=[address])
    (found,) = future.result().rows.to_pylist()
    future.cancel()
    assert found["threads"] == 1
    assert parse_bytes(found["memory_limit"]) <= details["memory"] / 2
    assert found["temp_directory"].startswith(details["scratch"])
    assert found["autoinstall_known_extensions"] is False


@pytest.mark.parametrize("line", ["60001|cut off", "60001|1|O|1.00|1996-01-02|x|x|0|x|one|more|"])
def test_a_fault_in_columns_that_we_skip_is_found_by_duckdb(small, workers, tmp_path, line):
    shutil.copytree(small.folder, tmp_path, dirs_exist_ok=True)
    with (tmp_path / "orders.tbl").open("a") as file:
        file.write(line)
    question = Question("select max(o_orderkey) from orders", open_dataset(tmp_path), "")
    with pytest.raises(DataError, match=r"orders\.tbl.*Line: 15001"):
        workers.map(answer_on_worker, [question], "")


@pytest.mark.parametrize("form", SAVED_AS)
def test_text_as_people_save_it_gives_the_clean_answers(small, tmp_path, form):
    for file in small.files:
        (tmp_path / file.path.name).write_bytes(SAVED_AS[form](file.path.read_bytes()))
    data = open_dataset(tmp_path)
    assert data.sf == 0.01
    for number in (2, 10):
        assert answer(data, number) == answer(small, number)


@pytest.mark.parametrize("name", ["it's here", "run[1]", "a*", "o_orderkey=7"])
def test_a_path_is_only_a_path(tmp_path, name):
    for decoy in ("run1", "ab"):
        tiny(tmp_path / decoy, orders=[{"o_orderkey": 99}])
    rows = reference_for(tiny(tmp_path / name), "select o_orderkey from orders").rows
    assert rows["o_orderkey"].to_pylist() == [1]


def test_a_cached_answer_is_for_one_statement_and_one_fingerprint(small, tmp_path):
    question = Question("select 1 as a order by a limit 5", small, "one")
    computed = reference_for(small, question.sql)
    question.store(computed, tmp_path)
    assert question.cached(tmp_path) == computed
    assert Question(question.sql, small, "other").cached(tmp_path) is None
    assert Question(question.sql.replace("5", "6"), small, "one").cached(tmp_path) is None
    (stored,) = tmp_path.glob("references/*")
    stored.write_bytes(b"damaged")
    assert question.cached(tmp_path) is None
