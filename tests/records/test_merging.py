"""A finished run has few files, and getting there loses and doubles nothing."""

import itertools
import os
import re
import resource
import shutil
import signal
import sys
import threading
import traceback
from decimal import Decimal
from zipfile import ZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrbench
from mrbench.errors import UsageError
from mrbench.records import merging, store
from mrbench.records.store import Execution, open_store
from mrbench.signals import Terminated
from tests.runs import forget_last

SETTINGS = {"workload_name": "tpch"}
TABLES = ("stages", "tasks", "transfers")


@pytest.fixture(autouse=True)
def small_files(monkeypatch):
    monkeypatch.setattr(store, "ROWS_PER_FILE", 4)
    monkeypatch.setattr(merging, "_ROWS_PER_GROUP", 5)


def task_count(number):
    return [2, 3, 0, 7][number % 4]


def answer_of(number):
    if number % 2:
        return pa.table({"money": [Decimal(number) / 100]})
    return pa.table({"word": ["a", None], "count": [number, 1]})


def target_count(number):
    """The first executions ran on one host, and so did some later ones."""
    return [4, 0, 2][number % 3] if number > 2 else 0


def execution(number):
    row = {"query": 1 + number % 2, "sf": 1.0, "status": "ok", "rows": 1, "held_s": 1.0}
    tasks = pd.DataFrame({"index": range(task_count(number))})
    stages = pd.DataFrame({"step": [1, 2]})
    transfers = pd.DataFrame({"bytes": range(target_count(number))})
    return Execution(row, stages, tasks, answer_of(number), {}, transfers=transfers)


def fill(folder, count, ending=None):
    """Starts or resumes a run of so many executions."""
    with open_store(folder, SETTINGS) as opened:
        for number in range(len(mrbench.load(folder).queries) + 1, count + 1):
            opened.add(execution(number))
        if ending:
            raise ending


def interrupted(folder, count, ending=KeyboardInterrupt):
    with pytest.raises(ending):
        fill(folder, count, ending)
    return folder


def names(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(str(path.relative_to(folder)) for path in files)


def pairs(frame, column, count):
    return frame.loc[frame["execution"] <= count, ["execution", column]].to_numpy().tolist()


def assert_whole(results, count, plain=TABLES):
    numbers = range(1, count + 1)
    assert results.queries["execution"].tolist() == list(numbers)
    expected = {
        "stages": ("step", [[n, step] for n in numbers for step in (1, 2)]),
        "tasks": ("index", [[n, index] for n in numbers for index in range(task_count(n))]),
        "transfers": ("bytes", [[n, size] for n in numbers for size in range(target_count(n))]),
    }
    for part, (column, rows) in expected.items():
        assert pairs(getattr(results, part), column, sys.maxsize) == rows
        if part in plain and rows:
            assert pairs(pd.read_parquet(results.folder / part), column, count) == rows
    for n in numbers:
        assert results.answer(1 + n % 2, execution=n).equals(answer_of(n).to_pandas())


def merged_names(count):
    rows = [f"queries/{first:06}.parquet" for first in range(1, count + 1, 4)]
    details = [f"{part}/000001-{count:06}.parquet" for part in TABLES]
    return ["answers/all.zip", *rows, "run.json", *details]


def records(folder):
    return [name for name in names(folder) if not name.startswith(("environments", ".run.json"))]


def test_a_finished_run_has_few_files_and_so_has_a_resumed_one(tmp_path):
    for count in (6, 7, 11):
        fill(tmp_path, count)
        assert records(tmp_path) == merged_names(count)
        assert_whole(mrbench.load(tmp_path), count)
    with ZipFile(tmp_path / "answers/all.zip") as archive:
        assert pq.read_table(archive.extract("000003.parquet", tmp_path)) == answer_of(3)


@pytest.mark.parametrize("ending", [KeyboardInterrupt, Terminated])
def test_an_interrupted_run_is_not_merged_and_is_read_all_the_same(tmp_path, ending):
    interrupted(tmp_path, 6, ending)
    assert not [name for name in names(tmp_path) if "-" in name or "zip" in name]
    assert_whole(mrbench.load(tmp_path), 6)


def test_results_opened_before_a_merge_give_their_own_executions(tmp_path):
    early = mrbench.load(interrupted(tmp_path, 6))
    fill(tmp_path, 9)
    assert_whole(early, 6)


def test_results_are_read_while_a_merge_moves_their_files(tmp_path, monkeypatch):
    early = mrbench.load(interrupted(tmp_path, 6))
    opened, open_file = itertools.count(), pq.ParquetFile

    def merge_before_the_second_file(*arguments, **options):
        if next(opened) == 1:
            merging.merge(tmp_path)
        return open_file(*arguments, **options)

    monkeypatch.setattr(pq, "ParquetFile", merge_before_the_second_file)
    assert_whole(early, 6)
    assert records(tmp_path) == merged_names(6)


@pytest.mark.slow
def test_pandas_and_load_read_a_run_that_is_going(tmp_path):
    fill(tmp_path, 1)
    writer = threading.Thread(target=lambda: [fill(tmp_path, n) for n in range(3, 30, 3)])
    writer.start()
    while writer.is_alive():
        plain = pd.read_parquet(tmp_path / "queries")["execution"].tolist()
        assert plain == list(range(1, len(plain) + 1))
        results = mrbench.load(tmp_path)
        assert_whole(results, len(results.queries), plain=())
    writer.join()


def in_a_child(work):
    """Returns how a forked process that does the work ended."""
    child = os.fork()
    if child == 0:
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def kill_before_change(step):
    """Sends this process SIGKILL just before its step-th change to any folder."""
    steps = itertools.count()

    def audit(event, _):
        if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir") and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(audit)


def state_of(folder):
    """Its entries, with the sizes of the files. Drafts have random names."""
    return sorted(
        (re.sub("[0-9a-f]{32}", "", str(path.relative_to(folder))), path.stat().st_size)
        for path in folder.rglob("*")
    )


@pytest.mark.slow
def test_a_kill_before_any_step_of_storing_or_merging_loses_and_doubles_nothing(tmp_path):
    fill(tmp_path / "start", 3)
    counts, moved, checked = [], 0, None
    for step in itertools.count():
        folder = shutil.copytree(tmp_path / "start", tmp_path / str(step))
        status = in_a_child(lambda: (kill_before_change(step), fill(folder, 5)))  # noqa: B023
        if status == 0:
            break
        assert status == -signal.SIGKILL
        if checked == (checked := state_of(folder)):
            continue  # the step before changed nothing, as making a folder that is there
        stored = pd.read_parquet(folder / "queries")["execution"].tolist()
        assert stored == list(range(1, len(stored) + 1))
        present = [part for part in TABLES if (folder / part).exists()]
        assert_whole(mrbench.load(folder), len(stored), plain=present)
        counts.append(len(stored))
        moved += len(TABLES) - len(present)
        fill(folder, 6)
        assert records(folder) == merged_names(6)
        assert_whole(mrbench.load(folder), 6)
    assert (counts == sorted(counts), set(counts), moved) == (True, {3, 4, 5}, 3)


@pytest.mark.parametrize("limit", [1000, 12_000])
def test_a_merge_that_cannot_write_loses_nothing_and_fails_no_run(tmp_path, capsys, limit):
    interrupted(tmp_path, 9)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with open_store(tmp_path, SETTINGS):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert "were not merged" in capsys.readouterr().err
    assert not [name for name in names(tmp_path) if name.startswith(".") or "/." in name]
    assert_whole(mrbench.load(tmp_path), 9)
    fill(tmp_path, 9)
    assert records(tmp_path) == merged_names(9)


def test_one_execution_is_read_from_its_own_row_group(tmp_path, monkeypatch):
    fill(tmp_path, 12)
    groups, read = [], pq.ParquetFile.read_row_group

    def counted(file, group, **options):
        groups.append((group, file.num_row_groups))
        return read(file, group, **options)

    monkeypatch.setattr(pq.ParquetFile, "read_row_group", counted)
    assert mrbench.load(tmp_path).details("tasks", [7])["index"].tolist() == list(range(7))
    assert groups == [(2, 6)]


def test_a_merge_keeps_a_users_own_files(tmp_path):
    interrupted(tmp_path, 6)
    (tmp_path / "tasks/_notes.txt").write_text("mine")
    fill(tmp_path, 6)
    assert (tmp_path / "tasks/_notes.txt").read_text() == "mine"


def test_a_missing_file_is_not_taken_for_executions_without_tasks(tmp_path):
    max(interrupted(tmp_path, 6).glob("tasks/*")).unlink()
    with pytest.raises(UsageError, match="tasks lacks the file with execution 6"):
        mrbench.load(tmp_path).details("tasks", range(1, 7))


def test_executions_on_one_host_add_no_table_of_transfers(tmp_path):
    fill(tmp_path, 2)
    assert not (tmp_path / "transfers").exists()
    assert mrbench.load(tmp_path).transfers.empty


def test_a_killed_executions_transfers_do_not_pass_to_one_that_has_none(tmp_path):
    forget_last(interrupted(tmp_path, 3))
    with open_store(tmp_path, SETTINGS) as opened:
        opened.add(execution(1))
    assert mrbench.load(tmp_path).transfers.empty
    assert pd.read_parquet(tmp_path / "transfers").empty


def test_held_time_goes_to_its_own_row(tmp_path):
    fill(tmp_path, 7)
    with open_store(tmp_path, SETTINGS) as opened:
        opened.add_held(6, 2.5)
    assert mrbench.load(tmp_path).queries["held_s"].tolist() == [1, 1, 1, 1, 1, 3.5, 1]
