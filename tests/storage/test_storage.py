"""All input is listed, identified and read through a Storage."""

import pickle
import threading
from pathlib import Path

import pytest

from mrbench.engines.inprocess import InProcessEngine, run_in_process
from mrbench.errors import DataError
from mrbench.plan import Scan, col, sum_of, total
from mrbench.queries.own.workload import OwnData
from mrbench.queries.tpch.catalog import QUERIES
from mrbench.queries.tpch.data.check import check
from mrbench.queries.tpch.data.discover import open_dataset
from mrbench.storage.fingerprint import fingerprint
from mrbench.storage.shared import SHARED
from tests.storage.elsewhere import Elsewhere


def test_tpch_is_read_through_its_storage_alone(least, tmp_path):
    data = check(open_dataset(Path(least.folder.name), storage=Elsewhere(least.folder.parent)))
    assert fingerprint(data, tmp_path, map) == fingerprint(least, tmp_path, map)
    assert run_in_process(QUERIES[3].plan(), data, 3, 2) == run_in_process(QUERIES[3].plan(), least)


def test_a_file_that_was_written_is_read_and_its_change_is_noticed(tmp_path):
    storage, path = Elsewhere(tmp_path), Path("data/t.csv")
    (tmp_path / "data").mkdir()
    storage.write(path, lambda sink: sink.write(b"a\n1\n2\n"))
    plan = total("sum", Scan("t"), a=sum_of(col.a))
    workload = OwnData(path.parent, [plan], storage=storage)
    data = workload.check(workload.open(path.parent), "0", tmp_path, InProcessEngine())
    assert run_in_process(plan, data, 2).to_pylist() == [{"a": 3}]
    storage.write(path, lambda sink: sink.write(b"a\n"))
    with pytest.raises(DataError, match=r"node://elsewhere/data/t\.csv changed during the run"):
        data.require_unchanged()
    (tmp_path / path).unlink()
    with pytest.raises(DataError, match=r"cannot read node://elsewhere/data/t\.csv: No such file"):
        data.require_unchanged()


def test_many_files_are_asked_about_side_by_side_and_in_order():
    together = threading.Barrier(4, timeout=60)

    class Waiting(Elsewhere):
        def identity(self, path):
            together.wait()
            return int(path.name)

    paths = [Path(str(at)) for at in range(256)]
    assert Waiting(Path()).identities(paths) == [*range(256)]


def test_a_shared_file_appears_whole_or_not_at_all(tmp_path):
    with pytest.raises(KeyboardInterrupt), SHARED.create(tmp_path / "cut") as sink:
        sink.write(b"half")
        raise KeyboardInterrupt
    with SHARED.create(tmp_path / "whole.gz") as sink:
        sink.write(b"all")
    assert [path.read_bytes() for path, _ in SHARED.entries(tmp_path)] == [b"all"]


def test_a_split_travels_without_its_tables_schema(least):
    (split,) = least.splits("lineitem", 1)
    pickled = pickle.dumps(split)
    assert pickle.loads(pickled) == split
    assert len(pickled) < 1_000
