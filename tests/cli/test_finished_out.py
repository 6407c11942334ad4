"""A command that finds its --out finished must not pass old times off as new."""

import json
import re

import pytest

import mrbench
from mrbench.cli.main import main

pytestmark = pytest.mark.slow

OWN_OPTIONS = {"run": {}, "streams": {"streams": 1}, "tune": {"maps": "2,4", "reduces": 2}}


@pytest.mark.parametrize("verb", OWN_OPTIONS)
def test_it_says_when_it_was_measured_and_that_nothing_ran(
    verb, small, engine, tmp_path, capsys, monkeypatch
):
    options = {"data": small.folder, "queries": 6, "repeat": 1, "out": tmp_path} | OWN_OPTIONS[verb]
    first, again = (
        getattr(mrbench, verb)(client=engine.client, progress=False, **options) for _ in range(2)
    )

    def printed(answer, *form):
        """What the command prints when its Python twin gives that answer."""
        monkeypatch.setattr(mrbench, verb, lambda **_: answer)
        assert main([verb, *form]) == 0
        return capsys.readouterr()

    assert "Nothing ran" not in printed(first).out + first._repr_html_()
    assert "Nothing ran" not in mrbench.load(tmp_path)._repr_html_()
    began = f"{mrbench.load(tmp_path).executions['started'].min():%Y-%m-%d %H:%M}"
    for text in (" ".join(printed(again).out.split()), again._repr_html_()):
        assert re.search(f"Nothing ran: these are stored results, measured (at|from) {began}", text)
    if verb != "run":
        assert "Nothing ran" in str(json.loads(printed(again, "--json").out)["notes"])
        table = printed(again, "--csv")
        assert ("Nothing ran" in table.out, "Nothing ran" in table.err) == (False, True)
