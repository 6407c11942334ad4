import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import mrbench
from mrbench.data.discover import open_dataset
from mrbench.data.fingerprint import fingerprint
from mrbench.errors import DataError, UsageError
from tests.tables import tiny


def generate(out, sf=0.001, **options):
    return mrbench.generate(sf=sf, out=out, progress=False, **options)


def test_a_whole_data_set_is_reused(tmp_path):
    assert generate(tmp_path) == generate(tmp_path)


def test_two_generations_at_once_give_one_data_set(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(generate, [tmp_path] * 2)
    assert first == second


@pytest.mark.parametrize("other", [{"sf": 0.002}, {"format": "parquet"}])
def test_other_tables_are_never_overwritten(tmp_path, other):
    before = generate(tmp_path)
    with pytest.raises(UsageError, match="is there already"):
        generate(tmp_path, **other)
    before.require_unchanged()


def test_too_little_disk_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(UsageError, match=r"needs about 137\.5 TB"):
        generate(tmp_path / "huge", sf=100_000)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGTERM])
def test_an_interrupted_generation_is_not_a_data_set_and_starts_again(tmp_path, sent):
    command = [sys.executable, "-m", "mrbench", "generate", "--sf=2", f"--out={tmp_path}"]
    with subprocess.Popen(command, start_new_session=True) as process:
        while not any(tmp_path.glob(".mrbench-draft-*/*")):
            assert process.poll() is None
            time.sleep(0.01)
        os.killpg(process.pid, sent)
    with pytest.raises(DataError, match="has no tables"):
        open_dataset(tmp_path)
    assert generate(tmp_path).sf == 0.001
    assert not list(tmp_path.glob(".mrbench-draft-*"))


def test_a_generation_cut_off_while_moving_its_files_is_finished(tmp_path):
    generate(tmp_path).files["orders"].path.unlink()
    assert generate(tmp_path).files["orders"].size > 0


def test_a_damaged_set_in_the_cache_is_made_again(tmp_path):
    before = mrbench.evaluate(1, sf=0.001, cache=tmp_path)
    (path,) = tmp_path.glob("*/lineitem.tbl")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:100]))
    assert mrbench.evaluate(1, sf=0.001, cache=tmp_path).equals(before)


def test_the_fingerprint_follows_the_bytes_and_not_the_place_or_times(tmp_path):
    def of(folder):
        return fingerprint(open_dataset(folder), tmp_path / "cache", map)

    path = tiny(tmp_path / "a").files["orders"].path
    before = of(tmp_path / "a")
    assert of(shutil.copytree(tmp_path / "a", tmp_path / "b")) == before
    stat = path.stat()
    path.write_text(path.read_text().replace("1.00", "2.00"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert of(tmp_path / "a") != before


def test_untouched_files_are_not_hashed_again(tmp_path):
    data = tiny(tmp_path / "a")
    assert fingerprint(data, tmp_path, map) == fingerprint(data, tmp_path, map=None)
