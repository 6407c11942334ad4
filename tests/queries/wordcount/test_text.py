"""Word count and grep, against Python's own splitting and searching."""

import bz2
import gzip
import re
from collections import Counter

import pyarrow as pa
import pytest

from mrbench.errors import DataError, UsageError
from mrbench.queries import load_workload
from mrbench.queries.wordcount import generate
from mrbench.queries.wordcount.text import Lines
from mrbench.storage.scan import Reader
from tests.queries.running import executed, folder_of, generated

TEXT = (
    'It\'s  "a" naïve\ttest,\fa TEST|\\N\n\n \v \n  \n# NULL a\u00a0b \ufeffit a \n' * 40 + "last a"
)
SAVED = {
    "plain": TEXT,
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "mixed": TEXT.replace("\n", "\r", 3).replace("\n", "\r\n", 20),
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "gzip": gzip.compress(TEXT.encode()),
    "bzip2": bz2.compress(TEXT.encode()),
}


def counts(ran):
    assert ran.difference() is None
    return {key: int(count) for key, count in ran.pairs()}


def words_in(text):
    return Counter(re.findall(r"[^ \t\n\r\f]+", text))


@pytest.mark.parametrize("saved", SAVED)
def test_words_are_hadoops_however_the_text_is_saved(tmp_path, saved):
    files = {"book": SAVED[saved], "README.md": "me", "only a mark": b"\xef\xbb\xbf"}
    ran = executed("wordcount", folder_of(tmp_path / "data", files), tmp_path, maps=7)
    assert counts(ran) == words_in(f"{TEXT} me")


def test_a_corpus_on_one_line(tmp_path):
    text = "some words " * 300_000 + "x" * 3_000_000
    data = folder_of(tmp_path / "data", {"text8": text})
    assert counts(executed("wordcount", data, tmp_path)) == words_in(text)


@pytest.mark.parametrize(
    "pattern", ["a", r"^\S+", r"e\s+t", r"[^a]*$", '\'s|"a"', "z*", "(?i)test"]
)
def test_grep_counts_each_match_in_each_line(tmp_path, pattern):
    ran = executed("grep", folder_of(tmp_path / "data", {"a": TEXT}), tmp_path, pattern=pattern)
    in_re2 = pattern.replace(r"\S", r"[^ \t\f]")
    found = (match for line in TEXT.split("\n") for match in re.findall(in_re2, line) if match)
    expected = sorted(Counter(found).items(), key=lambda pair: (-pair[1], pair[0]))
    assert list(counts(ran).items()) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("fine\nnaïve\n".encode("latin-1"), "book, line 2: the text is not UTF-8"),
        (b"PK\x03\x04", "is packed as zip"),
        (b"fine\n" + b"x" * 300, "a line of over 200 bytes"),
    ],
)
def test_bad_text_is_refused(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(Lines, "longest_line", 200)
    with pytest.raises(DataError, match=message):
        executed("wordcount", folder_of(tmp_path / "data", {"book": content}), tmp_path)


def test_reading_ends_when_a_file_was_cut_after_it_was_opened(tmp_path):
    dataset = load_workload("grep").open(folder_of(tmp_path, {"a": "one\ntwo\nthree\n"}))
    (tmp_path / "a").write_text("one\n")
    (split,) = dataset.splits("text", 1)
    assert pa.concat_tables(Reader(split, ["line"]))["line"].to_pylist() == ["one"]


def test_a_bad_pattern_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"grep: cannot read the regular expression \(a"):
        executed("grep", tmp_path, tmp_path, pattern="(a")


def test_generated_text_is_zipfian_and_its_vocabulary_grows():
    small, large = (Counter(b"".join(generate.blocks(sf, 0, 1)).split()) for sf in (0.004, 0.016))
    assert 1.7 < len(large) / len(small) < 2.3
    frequencies = [count for _, count in large.most_common()]
    assert 8 < frequencies[97] / frequencies[997] < 12


def test_generated_text_is_the_same_in_any_parts(tmp_path):
    (file,) = generated("grep", 0.003, tmp_path).files
    parts = (block for part in range(3) for block in generate.blocks(0.003, part, 3))
    assert b"".join(parts) == file.path.read_bytes()
    assert file.size == pytest.approx(3e6, rel=0.02)


FAULTS = {
    "a count is off": (lambda lines: ["a\t1", *lines[1:]], "differ: 2"),
    "a count is not whole": (lambda lines: ["a\t3.4", *lines[1:]], "differ: 2"),
    "a match is lost": (lambda lines: lines[:-1], r"differ: 1.*got +no row\n +expected c \| 1"),
    "a match is doubled": (lambda lines: [*lines, lines[-1]], "differ: 1"),
    "two are swapped": (lambda lines: [lines[0], lines[2], lines[1]], "row 3 sorts before row 2"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_files_is_found(tmp_path, fault):
    data = folder_of(tmp_path / "data", {"a": "a b c\na b a"})
    ran = executed("grep", data, tmp_path, pattern="[a-c]")
    change, message = FAULTS[fault]
    first, *rest = change(["\t".join(pair) for pair in ran.pairs()])
    for part, lines in zip(ran.output.parts, ([first], rest), strict=True):
        part.path.write_text("".join(f"{line}\n" for line in lines))
    assert re.search(message, ran.difference(), re.DOTALL)
