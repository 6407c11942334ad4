"""A folder of the user's own tables, given to commands that have no plan."""

import pytest

from mrbench.cli.main import main
from mrbench.errors import DataError
from mrbench.queries.choice import file_sizes


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "visits").mkdir()
    (tmp_path / "visits/monday.csv").write_text("page\nhome\n")
    (tmp_path / "visits/_SUCCESS").touch()
    (tmp_path / "pages.txt").write_text("home\n")
    return tmp_path


def test_a_site_check_tries_the_files_of_any_tables(logs, small):
    assert file_sizes(logs) == {logs / "visits/monday.csv": 10, logs / "pages.txt": 5}
    assert file_sizes(small.folder).keys() == {file.path for file in small.files}


@pytest.mark.parametrize(("name", "message"), [("", "has no files"), ("missing", "missing")])
def test_a_site_check_refuses_a_folder_with_nothing_to_try(tmp_path, name, message):
    with pytest.raises(DataError, match=message):
        file_sizes(tmp_path / name)


def test_a_run_without_a_plan_says_that_these_tables_need_one(logs, capsys):
    assert main(["run", f"--data={logs}"]) == 2
    assert "give your job with --plan" in capsys.readouterr().err
