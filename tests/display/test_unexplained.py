"""Time that no cause was found for is shown as such, wherever the split is."""

import re

import pytest

import mrbench
from mrbench.cli.main import main
from mrbench.display.output import Terminal
from mrbench.display.run import show_run
from tests.runs import grid, made_up

pytestmark = pytest.mark.slow


def run_with(folder, unexplained):
    spent = {"map_s": 2, "read_s": 1, "unexplained_s": unexplained}
    return made_up(folder, lambda _: spent, grid([1], [1, 2]), [1, 9], repeat=1)


def test_it_has_its_own_share_beside_the_three_parts(tmp_path, capsys):
    results = run_with(tmp_path, 1)
    show_run(results, Terminal())
    main(["profile", str(tmp_path)])
    main(["select", str(tmp_path)])
    text = " ".join(capsys.readouterr().out.split())
    for expected in [
        "Total 8.000 - - 50% 25% 0% 25%",  # the run's table
        "Unexplained 1 2.000 2 2.000",  # scaling
        "Total of 2 8.000 4.000 50% 2.000 25% 0.000 0% 2.000 25%",  # the profile
        "Unexplained 25%",
        "No cause was found for 25% of the time (2.00 of 8.00 s).",
        "4.000 25% 0% 50% 0% 25% compute",  # select
    ]:
        assert expected in text
    assert re.search("8.00 - - 50% 25% 0% 25%", re.sub("(<.*?>)+", " ", results._repr_html_()))
    for figure in (results.figures.split_by_query(), results.figures.split_by_nodes()):
        assert figure.data.query("part == 'Unexplained'")["percent"].tolist() == [25, 25]


@pytest.mark.parametrize("seconds", [0.001, -0.001])
def test_too_little_to_see_takes_no_column(tmp_path, seconds):
    results = run_with(tmp_path, seconds)
    for shown in (results, mrbench.profile(results), mrbench.scaling(results)):
        assert "Unexplained" not in shown._repr_html_()


def test_a_slowdown_without_a_cause_is_not_blamed_on_a_stage(tmp_path):
    found = mrbench.compare(run_with(tmp_path / "base", 0), run_with(tmp_path / "new", 1))
    assert set(found.table["component"]) == {"unexplained"}
    assert set(found.table["moved_s"]) == {1, 2}
