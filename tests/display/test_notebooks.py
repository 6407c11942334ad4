import json
import re

import pytest

from tests.testbeds.browser import ROOT, isolated, look

pytestmark = pytest.mark.slow


def on_less_data(name, folder, sizes, smaller):
    """Copy a notebook with other scale factors, and no other change."""
    text = (ROOT / f"notebooks/{name}.ipynb").read_text()
    assert sizes in text
    copy = folder / f"{name}.ipynb"
    copy.write_text(text.replace(sizes, smaller))
    return copy


@pytest.mark.parametrize("name", ["1-first-run", "3-your-own-job"])
def test_a_notebook_runs_and_shows_pictures(name, tmp_path):
    notebook = on_less_data(name, tmp_path, "sf=0.1", "sf=0.01")
    done = json.loads(isolated("nbconvert", "--to=notebook", "--execute", "--stdout", notebook))
    outputs = [output for cell in done["cells"] for output in cell.get("outputs", [])]
    assert [each for each in outputs if each.get("name") == "stderr"] == []
    assert sum("image/svg+xml" in each.get("data", {}) for each in outputs) >= 2
    assert "checked against DuckDB, and was right" in json.dumps(outputs)


def test_the_scaling_notebook_runs_in_jupyterlab_with_its_bar_and_dashboard(tmp_path):
    notebook = on_less_data("2-scaling", tmp_path, "[0.05, 0.1, 0.2]", "[0.002, 0.005, 0.01]")
    seen = look("lab", notebook)
    assert (seen["errors"], seen["progress"]) == ([], True)
    assert re.fullmatch(r"/user/me/proxy/\d+/status", seen["dashboard"])
    assert "Predictions, not measurements" in seen["text"]
