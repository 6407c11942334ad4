import pytest
from rich.text import Text

import mrbench
from mrbench.display.notebook import as_html
from mrbench.display.output import Terminal
from mrbench.display.run import show_points
from tests.runs import made_up


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    point = {"sf": 1.0, "nodes": 2, "rows": 18_314, "floor_s": 0.125}
    settings = {"parameters": {"q16": {}, "q21": {}}}
    folder = tmp_path_factory.mktemp("run")
    return made_up(folder, lambda row: 2, [point], [16, 21], repeat=2, settings=settings)


@pytest.mark.parametrize("width", [80, 100])
def test_the_table_has_each_floor_and_fits_a_terminal(results, monkeypatch, capsys, width):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    show_points(results, Terminal())
    lines = Text.from_ansi(capsys.readouterr().out).plain.splitlines()
    assert max(map(len, lines)) <= width
    (row,) = (line.split() for line in lines if line.startswith("Q21"))
    assert row[-11:] == [
        "2.000",
        "1.886",
        "to",
        "2.121",
        "0.125",
        "100%",
        "0%",
        "0%",
        "18,314",
        "✓",
        "ok",
    ]


def test_floors_are_in_the_exports_and_in_html(results):
    assert mrbench.export(results, to="json").count('"floor_s": 0.125') == 2
    assert ">0.250<" in as_html(results)  # the total's
