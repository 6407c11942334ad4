import io
import re
import shutil
from contextlib import redirect_stdout
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

import mrbench
from mrbench.cli.main import main
from mrbench.display import overview
from mrbench.display.html import Html
from mrbench.display.output import Terminal
from mrbench.display.run import show_run
from mrbench.errors import UsageError
from tests.runs import enlarged, grid, made_up
from tests.testbeds.browser import look

MARKUP = "=1+1</script><img src=x onerror=console.error(1)>{0}"


@pytest.fixture(scope="module")
def reference():
    return mrbench.load(Path(__file__).parents[2] / "results/reference")


@pytest.mark.slow
def test_the_reference_run_is_the_papers_preset_and_says_that_it_is_scaled_down(reference):
    assert reference.settings["preset"] == "paper"
    assert "scaled down" in reference.label
    assert reference.summary()[["status", "timed"]].drop_duplicates().to_numpy().tolist() == [
        ["ok", 3]
    ]
    assert len(reference.tasks) == reference.stages["tasks"].sum()
    assert len(reference.answer(9, sf=1)) == 175


@pytest.mark.slow
def test_a_run_of_the_quick_queries_predicts_the_time_of_all(reference, capsys):
    show_run(reference, Terminal())
    assert "Predicted from these, not measured: all 22" in " ".join(capsys.readouterr().out.split())


@pytest.fixture(scope="module")
def page(reference, tmp_path_factory):
    """The reference run's report, as the command writes it."""
    folder = tmp_path_factory.mktemp("report")
    with redirect_stdout(io.StringIO()) as printed:
        assert main(["report", str(reference.folder), f"--out={folder}"]) == 0
    assert printed.getvalue() == f"{folder / 'report.html'}\n"
    return folder / "report.html"


@pytest.mark.slow
def test_the_report_draws_offline_and_another_query_can_be_chosen(reference, page):
    seen = look("page", page)
    assert (seen["complaints"], seen["requests"]) == ([], [page.as_uri()])
    assert all(seen["charts"].values())
    bars = [seen["charts"][f"runtime-by-{axis}"] for axis in ("sf", "nodes", "maps")]
    assert bars == [6 * 2, 6 * 2, 6 * 5]
    assert "Median (s)" in seen["hover"]
    added = seen["after_choosing"].keys() - seen["charts"].keys()
    assert added == {"q01-plan", "q01-timeline", "q01-skew"}
    assert "q09-plan" in seen["charts"].keys() - seen["after_choosing"].keys()

    text = seen["text"]
    assert text.index("was right") < text.index("Findings") < text.index("Runtime of each query")
    assert reference.command in text
    assert not re.search("Hosts|Predictions|Weak|disturbed|unfinished", text)
    files = {path.name for path in (page.parent / "figures").glob("[!.]*")}
    assert files == {f"{name}.{kind}" for name in seen["charts"] for kind in ("svg", "pdf", "csv")}
    assert (page.parent / "figures/efficiency.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
def test_figures_show_the_stored_numbers(reference):
    rows = reference.queries.query("sf == 1 and maps == 12 and query == 9")
    medians = rows.groupby("nodes")["seconds"].median().tolist()
    by_nodes = reference.figures.runtime_by_nodes().data.query("query == 'Q9'")
    assert by_nodes["seconds"].tolist() == medians
    parts = reference.figures.split_by_query().data.query("query == 'Q9'")
    assert parts["seconds"].sum() == pytest.approx(medians[1])
    plan = reference.figures(nodes=1).plan(9).svg
    assert "6 M rows, 759.9 MB" in plan
    seconds = sum(map(float, re.findall(r"<title>([\d.]+) s,", plan)))
    assert seconds == pytest.approx(medians[0], abs=0.03)  # all but the driver's
    with pytest.raises(UsageError, match="needs a sweep of both"):
        reference.figures.task_counts()


@pytest.mark.slow
def test_a_large_run_stays_small_and_its_text_stays_text(reference, tmp_path):
    def host(number):
        return f"{MARKUP}{number}"

    results = enlarged(reference, tmp_path / "run", host, label=MARKUP, job=MARKUP)
    assert (results.tasks["nodes"] == 64).sum() > 200_000
    page = mrbench.report(results, query=4)
    assert page.stat().st_size < 15e6
    seen = look("page", page)
    assert (seen["complaints"], len(seen["requests"])) == ([], 1)
    assert seen["text"].startswith(MARKUP)
    assert seen["charts"]["hosts"] == 64
    assert "Predictions, not measurements" in seen["text"]
    for path in (page.parent / "figures").glob("*.svg"):
        assert not ElementTree.parse(path).findall(".//{*}img")
    for name, column in [("hosts", "host"), ("q04-plan", "job"), ("q04-timeline", "worker")]:
        cells = pd.read_csv(page.parent / f"figures/{name}.csv")[column]
        assert (cells.str.startswith("'=1+1").any(), cells.str.startswith("=").any()) == (
            True,
            False,
        )


@pytest.mark.slow
def test_a_run_with_nothing_but_failures_still_gets_its_report(tmp_path):
    text = mrbench.report(made_up(tmp_path, lambda _: None, grid([1], [1]))).read_text()
    assert "Failed: Q1." in text
    assert "Wrong, failed and disturbed executions" in text
    assert "was right" not in text
    assert not (tmp_path / "figures").exists()


@pytest.mark.slow
def test_shared_cores_get_no_scaling_figure_and_a_weak_sweep_its_own(tmp_path):
    points = [{"sf": float(n), "nodes": n} for n in (1, 2, 4)]
    weak = made_up(tmp_path / "weak", lambda row: 9 + row["nodes"], points, settings={"weak": True})
    data = weak.figures.weak_scaling().data
    assert (data["value"].tolist(), data["ideal"].tolist()) == (
        [10, 11, 13],
        pytest.approx([10] * 3),
    )
    assert "Predicted" in weak.figures.model().svg

    shared = made_up(tmp_path / "shared", lambda _: 1, grid([1], [1, 2, 4]), shared_cores=True)
    assert "say nothing about scaling" in shared.figures.runtime_by_nodes().svg
    for figure in (shared.figures.strong_scaling, shared.figures.efficiency, shared.figures.model):
        with pytest.raises(UsageError):
            figure()


@pytest.mark.slow
def test_compare_writes_a_page_and_shows_itself(tmp_path):
    runs = [
        made_up(
            tmp_path / name, lambda row, by=by: by ** (row["query"] == 9), grid([1], [2]), [1, 9]
        )
        for name, by in [("base", 1), ("new", 2)]
    ]
    page = tmp_path / "page.html"
    assert main(["compare", *(str(each.folder) for each in runs), f"--html={page}"]) == 1
    seen = look("page", page)
    assert (seen["complaints"], seen["charts"]) == ([], {"comparison": 3})
    assert "Slower: Q9 and the total. Most of all, Q9 takes 2.00 times as long" in seen["text"]
    assert "<img" in mrbench.compare(*runs)._repr_html_()


@pytest.mark.slow
def test_every_answer_shows_itself_as_tables(reference):
    shown = [reference, *(each(reference) for each in (mrbench.scaling, mrbench.select))]
    for each in [*shown, mrbench.profile(reference, query=9, nodes=1)]:
        assert each._repr_html_().count("<table>") > 1


@pytest.mark.parametrize("number", range(1, 23))
def test_a_plans_diagram_has_every_job_and_no_box_on_another(number):
    html = mrbench.explain(number)._repr_html_()
    svg = ElementTree.parse(io.StringIO(html[: html.index("<pre>")]))
    boxes = [(float(r.get("y")), float(r.get("x"))) for r in svg.findall("{*}rect[@rx]")]
    assert all(y != y2 or abs(x - x2) > 146 for y, x in boxes for y2, x2 in set(boxes) - {(y, x)})
    assert len(set(boxes)) == len(boxes)
    jobs = re.findall(r"^  (\w+) \(", mrbench.explain(number), re.MULTILINE)
    assert set(jobs) <= {each.text for each in svg.findall(".//{*}title")}


def test_figures_say_what_their_nodes_were_and_follow_the_chosen_point(reference):
    figures = reference.figures
    for figure in (figures.runtime_by_size(), figures.runtime_by_maps(), figures.efficiency()):
        assert "worker processes on one host" in figure.subtitle
    assert "Seconds are shares of the wall time" in figures.plan("Q9").svg
    with pytest.raises(UsageError, match="needs a sweep of --nodes"):
        figures(sf=0.33).runtime_by_nodes()
    with pytest.raises(UsageError, match="no timed execution with --sf 77"):
        figures(sf=77)


@pytest.mark.slow
def test_an_unfinished_run_says_so_and_has_no_total_over_fewer_queries(reference, tmp_path):
    folder = shutil.copytree(reference.folder, tmp_path / "run")
    for path in sorted(folder.glob("queries/*"))[20:]:
        path.unlink()
    text = mrbench.load(folder)._repr_html_()
    assert "The run is unfinished" in text
    totals = re.findall(r'>Total</td><td class="right">([^<]+)', text)
    assert sorted(totals) == ["-", "-", "14.800"]


@pytest.mark.slow
def test_a_missing_point_and_a_missing_bar_are_named(tmp_path):
    def seconds(row):
        return None if (row["query"], row["nodes"]) == (9, 2) else 1

    asked = {"sf": [1, 2], "nodes": [1, 2]}
    results = made_up(tmp_path, seconds, grid([1, 2], [1, 2])[:3], [1, 9], 1, settings=asked)
    assert results.figures.runtime_by_nodes().subtitle.count("wrong or failed: Q9.") == 1
    overview.show_overview(results, out := Html(live=False))
    assert "The run is unfinished" in out.fragment()


@pytest.mark.slow
def test_a_new_report_removes_the_old_figures_and_nothing_else(page, tmp_path):
    shutil.copytree(page.parent, tmp_path / "out")
    (tmp_path / "out/figures/mine.svg").touch()
    mrbench.report(
        made_up(tmp_path / "failed", lambda _: None, grid([1], [1])), out=tmp_path / "out"
    )
    assert [path.name for path in tmp_path.glob("out/figures/[!.]*")] == ["mine.svg"]


@pytest.mark.slow
def test_the_findings_are_of_the_queries_in_the_totals(reference):
    results = mrbench.load(reference.folder)
    rows = results.queries
    rows.loc[(rows["query"] == 9) & (rows["nodes"] == 1), "status"] = "failed"
    point = results.figures.profile
    total = point.split.query("query != 9")["seconds"].sum()
    overview.show_overview(results, out := Html(live=False))
    overview.show_findings_of_totals(point, out)
    assert f">{total:.2f}<" in out.fragment()
    assert f" of {total:.2f} s)" in out.fragment()
    assert "The findings cover Q1, Q5, Q10, Q11, Q21." in out.fragment()


@pytest.mark.slow
def test_more_nodes_are_advised_only_where_they_bring_more_cores(tmp_path):
    points = [*grid([1], [2, 8]), {"sf": 1.0, "nodes": 16, "shared_cores": True}]
    results = made_up(tmp_path, lambda _: 1, points, environment={"kind": "local"})
    assert [each[0].advice for each in mrbench.profile(results).findings.values()] == [
        "Try more --nodes.",
        "Try a cluster with --site, since this machine has no core to spare.",
        "Try a core for each thread.",
    ]
    assert results.figures.profile.executions["nodes"].tolist() == [8]
