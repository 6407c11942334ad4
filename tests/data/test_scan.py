import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrbench
from mrbench.data import scan, text
from mrbench.data.discover import open_dataset
from mrbench.errors import DataError
from mrbench.schema import TABLES
from tests.tables import read_table, tiny

SAVED_AS = {
    "dbgen": lambda data: data,
    "no trailing pipe": lambda data: data.replace(b"|\n", b"\n"),
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "crlf and no pipe": lambda data: data.replace(b"|\n", b"\r\n"),
    "byte-order mark": lambda data: b"\xef\xbb\xbf" + data,
    "no last newline": lambda data: data[:-1],
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n\n\n", 7) + b"\n\n",
    "crlf and blank lines": lambda data: data.replace(b"\n", b"\r\n\r\n"),
}


def read_in_splits(dataset, table, count):
    splits, columns = dataset.splits(table, count), TABLES[table].names
    return len(splits), pa.concat_tables(scan.read(split, columns).table for split in splits)


@pytest.mark.parametrize("form", SAVED_AS)
def test_any_split_of_text_yields_every_row_once(small, tmp_path, monkeypatch, form):
    path = shutil.copytree(small.folder, tmp_path / "data") / "nation.tbl"
    path.write_bytes(SAVED_AS[form](small.tables["nation"][0].path.read_bytes()))
    data, expected = open_dataset(path.parent), read_table(small, "nation")
    size = data.size("nation")
    assert len(expected) == 25
    draw = random.Random(form)
    for count in [1, size, size + 9, *draw.sample(range(2, 200), 10)]:
        monkeypatch.setattr(text, "_BLOCK", draw.choice([50, 333, 1 << 20]))
        assert read_in_splits(data, "nation", count) == (count, expected)


@pytest.mark.parametrize("count", [1, 4, 9, 50])
def test_parquet_splits_no_finer_than_its_row_groups(samples, count):
    expected = read_table(samples["tbl"], "part")
    assert read_in_splits(samples["parquet"], "part", count) == (min(count, 9), expected)


def test_generated_parquet_reads_the_same_as_generated_text(small, tmp_path):
    parquet = mrbench.generate(sf=0.01, format="parquet", out=tmp_path, progress=False)
    for name, schema in TABLES.items():
        assert read_table(parquet, name).schema == schema
        assert read_table(parquet, name) == read_table(small, name)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"x|1|1|1.00|c|\n", "could not parse `x`"),
        (b"1|1|\n", "empty or NULL ps_availqty"),
        (b"1|1|1|1.00|\xff|\n", "utf-8"),
    ],
)
def test_a_bad_line_deep_in_a_file_is_an_error(small, tmp_path, line, message):
    shutil.copytree(small.folder, tmp_path, dirs_exist_ok=True)
    with (tmp_path / "partsupp.tbl").open("ab") as file:
        file.write(line)
    with pytest.raises(DataError, match=message):
        read_table(open_dataset(tmp_path), "partsupp")


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"orders": []}, r"orders\.tbl is empty"),
        ({"orders": [{"o_orderkey": "o_orderkey"}]}, "not dbgen's orders table"),
        ({"orders": [{"o_orderdate": "01/02/1994"}]}, "01/02/1994"),
        ({"orders": [{"o_comment": "a|b"}]}, "Expected 9 columns"),
        ({"orders": [{"o_comment": "x" * 200_000}]}, "line of over 65,536 bytes"),
        ({"lineitem": [{"l_discount": "0.055"}]}, "not dbgen's lineitem table"),
        ({"region": [{"r_regionkey": key} for key in range(6)]}, "6 rows, where TPC-H has 5"),
        ({"nation": [{}, {}]}, "repeats its rows"),
        ({"nation": [{"n_name": "PERU    "}]}, "pads its names"),
    ],
)
def test_what_a_cheap_look_shows_is_refused_on_opening(tmp_path, tables, message):
    with pytest.raises(DataError, match=message):
        tiny(tmp_path, **tables)


def test_the_scale_factor_is_read_from_the_files(samples):
    assert [each.sf for each in samples.values()] == [0.05, 0.05]


def test_folders_that_are_no_data_set_are_explained(samples, tmp_path):
    with pytest.raises(DataError, match="No such file"):
        open_dataset(tmp_path / "absent")
    with pytest.raises(DataError, match="has no tables"):
        open_dataset(tmp_path)
    tiny(tmp_path)
    (tmp_path / "part.tbl").rename(tmp_path / "aside")
    with pytest.raises(DataError, match=r"has no part\.tbl"):
        open_dataset(tmp_path)
    (tmp_path / "aside").rename(tmp_path / "part.tbl")
    shutil.copytree(samples["parquet"].folder, tmp_path, dirs_exist_ok=True)
    with pytest.raises(DataError, match=r"both \.tbl and \.parquet"):
        open_dataset(tmp_path)


def test_unusable_parquet_is_explained(samples, tmp_path):
    shutil.copytree(samples["parquet"].folder, tmp_path, dirs_exist_ok=True)
    path, table = tmp_path / "part.parquet", read_table(samples["parquet"], "part")
    cents = table.set_column(7, "p_retailprice", table["p_partkey"])
    for broken, message in [
        (cents, "stores p_retailprice as int64"),
        (table.drop_columns("p_size"), "no column p_size"),
        (table.slice(0, 0), "has no rows"),
    ]:
        pq.write_table(broken, path)
        with pytest.raises(DataError, match=message):
            open_dataset(tmp_path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DataError, match=r"cannot read .*part\.parquet as Parquet"):
        open_dataset(tmp_path)
