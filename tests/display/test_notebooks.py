import json
import re
import shutil

import pytest

from tests.testbeds.browser import ROOT, isolated, look


@pytest.mark.parametrize("name", ["1-first-run", "3-your-own-job"])
def test_a_notebook_runs_and_shows_pictures(name, tmp_path):
    notebook = shutil.copy(ROOT / f"notebooks/{name}.ipynb", tmp_path)
    done = json.loads(isolated("nbconvert", "--to=notebook", "--execute", "--stdout", notebook))
    outputs = [output for cell in done["cells"] for output in cell.get("outputs", [])]
    assert [each for each in outputs if each.get("name") == "stderr"] == []
    assert sum("image/svg+xml" in each.get("data", {}) for each in outputs) >= 2
    assert "checked against DuckDB, and was right" in json.dumps(outputs)


def test_the_scaling_notebook_runs_in_jupyterlab_with_its_bar_and_dashboard(tmp_path):
    seen = look("lab", shutil.copy(ROOT / "notebooks/2-scaling.ipynb", tmp_path))
    assert (seen["errors"], seen["progress"]) == ([], True)
    assert re.fullmatch(r"/user/me/proxy/\d+/status", seen["dashboard"])
    assert "Predictions, not measurements" in seen["text"]
