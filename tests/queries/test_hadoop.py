"""Our data and our output, against Hadoop's own examples."""

import os
import shutil

import pytest

from mrbench.queries import generation
from tests.queries.running import executed, folder_of, generated
from tests.testbeds.hadoop import Hadoop
from tests.testbeds.offline import QUICK_JAVA

pytestmark = pytest.mark.slow

OFTEN = {
    "mapreduce.client.completion.pollinterval": 50,
    "mapreduce.client.progressmonitor.pollinterval": 50,
}


@pytest.fixture(scope="module")
def hadoop(tmp_path_factory):
    if os.geteuid() != 0 or not shutil.which("mvn"):
        pytest.skip("Hadoop's examples need root, Java and Maven")
    return Hadoop(tmp_path_factory.mktemp("hadoop"), settings=OFTEN, environment=QUICK_JAVA)


def parts_in(folder):
    return [path.read_bytes() for path in sorted(folder.glob("part-m-*"))]


def test_teragens_files_equal_ours(hadoop, tmp_path, monkeypatch):
    monkeypatch.setattr(generation, "_SF_PER_PART", 0.001)
    generated("sort", 0.0020003, tmp_path / "ours")
    hadoop.example("teragen", 20_003, tmp_path / "theirs")  # locally, in one part
    assert len(parts_in(tmp_path / "ours")) == 3
    assert b"".join(parts_in(tmp_path / "ours")) == b"".join(parts_in(tmp_path / "theirs"))


def test_teravalidate_accepts_our_output_and_only_in_order(hadoop, tmp_path):
    data = generated("sort", 0.01, tmp_path / "data").folder
    output = executed("sort", data, tmp_path, reduces=4).output

    def report(name):
        hadoop.example("teravalidate", output.folder, tmp_path / name)
        return (tmp_path / name / "part-r-00000").read_text()

    assert report("right") == "checksum\tc327a1c42c28\n"
    output.parts[0].path.rename(output.folder.path / "part-r-00009")
    assert "error\tbad key partitioning" in report("wrong")


def test_hadoops_word_count_agrees_with_ours(hadoop, tmp_path):
    data = generated("wordcount", 0.002, tmp_path / "data").folder
    folder_of(data, {"odd": "\ufeffA a\ta\fb\r\nb\rnaïve  x\vy \v \u00a0 \ufeffz,\n\nlast"})
    ours = executed("wordcount", data, tmp_path)
    hadoop.example("wordcount", data, tmp_path / "theirs")
    theirs = (tmp_path / "theirs/part-r-00000").read_bytes().decode().split("\n")[:-1]
    assert sorted(map("\t".join, ours.pairs())) == sorted(theirs)
