"""`find_all` against DuckDB, on patterns that could fool the search for their plain text."""

import random

import pyarrow as pa
import pytest

from mrbench.plan import col
from mrbench.plan.patterns import required_text
from tests.plan.in_memory import database

PIECES = [
    *["a", "b", "ab", "abab", "é", " ", "1", "41", ".", "^", "$", "|", "*", "+", "?", "*?"],
    *["{2}", "{0,1}", "{", "}", "]", "(", ")", "(?:", "(?i)", "(?P<n>", "[ab]", "[^a]", "[]|]"],
    *[r"\b", r"\.", r"\|", r"\(", r"\\", r"\x41", r"\x{41}", r"\101", r"\pL", r"\p{^L}", r"\d"],
    *[r"\Qa|", r"\E", r"\s", r"\z", "[[:alpha:]]"],
]


def test_random_patterns_find_what_duckdb_finds():
    draw = random.Random(1)
    letters = ["a", "b", "ab", "abab", "A", "é", " ", "1", "41", ".", "|", "{", "(", "\\"]
    texts = ["".join(draw.choices(letters, k=draw.randrange(9))) for _ in range(300)]
    table = pa.table({"text": ["ab", *texts, None]})[1:]  # so that its arrays have an offset
    duck = database(t=table)
    tried = with_plain_text = 0
    while tried < 500:
        pattern = "".join(draw.choices(PIECES, k=draw.randint(1, 5)))
        try:
            found = col.text.find_all(pattern)
        except ValueError:
            continue
        tried += 1
        with_plain_text += len(required_text(pattern)) > 1
        sql = "select regexp_extract_all(text, ?) from t"
        lists = (row[0] for row in duck.execute(sql, [pattern]).fetchall())
        expected = [each and [match for match in each if match] for each in lists]
        assert found.evaluate(table).to_pylist() == expected, pattern
    assert with_plain_text > 50


@pytest.mark.parametrize(
    ("pattern", "text"),
    [(r"ERROR \d+", "ERROR "), ("colou?rs", "colo"), (r"(a|b)www\.x", "www.x"), ("ab|cd", "")],
)
def test_the_plain_text_of_usual_patterns(pattern, text):
    assert required_text(pattern) == text
