"""One declaration gives an option's flag, keyword, help and entry in run.json."""

import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mrbench
from mrbench.cli.arguments import parser
from mrbench.cluster.scripts import START_VARIABLE
from mrbench.errors import UsageError
from mrbench.experiment.options.commands import RunOptions, StreamsOptions, TuneOptions
from mrbench.experiment.setting_up import Experiment

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("command", ["run", "tune", "streams", "submit"])
def test_the_command_and_its_function_take_the_same_options(command):
    flags = vars(parser().parse_args([command])).keys() - {"command", "verb", "output", "dry_run"}
    function = getattr(mrbench, command)
    keywords = inspect.signature(function).parameters.keys() - {"command", "dry_run"}
    if command == "run":  # a dry run has a function of its own
        flags.remove("estimate_from")
    assert keywords == flags | {"client", "cluster", "progress"}
    assert all(f"\n    {name}: " in function.__doc__ for name in keywords)


def test_a_signature_has_each_commands_own_defaults():
    functions = mrbench.run, mrbench.tune, mrbench.streams
    repeats = [inspect.signature(each).parameters["repeat"] for each in functions]
    assert [each.default for each in repeats] == [3, 7, 1]
    assert str(repeats[0]) == "repeat: int | str | None = 3"


def test_the_defaults_that_a_signature_shows_can_be_passed():
    shown = {each.name: each.default for each in inspect.signature(mrbench.run).parameters.values()}
    assert RunOptions(**shown).as_json() == RunOptions().as_json()


def test_no_function_of_the_api_hides_its_keywords():
    functions = filter(inspect.isfunction, (getattr(mrbench, name) for name in mrbench.__all__))
    parameters = [p for each in functions for p in inspect.signature(each).parameters.values()]
    assert len(parameters) > 100
    assert not [each for each in parameters if each.kind is each.VAR_KEYWORD]


@pytest.mark.slow
def test_mypy_knows_the_keywords_and_their_types(tmp_path):
    (tmp_path / "script.py").write_text(
        "import mrbench\n"
        "mrbench.run(sf=[1, 3], nodes=8, queries='1-6', out='here').summary()\n"
        "mrbench.evaluate(9, sf=0.01)\n"
        "mrbench.run(reducers=3)\n"
        "mrbench.run(repeat=[3])\n"
        "mrbench.rnu()\n"
    )
    command = [sys.executable, "-m", "mypy", tmp_path / "script.py"]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    first, second, third = (line for line in printed.splitlines() if ": error: " in line)
    assert 'Unexpected keyword argument "reducers"' in first
    assert 'Argument "repeat"' in second
    assert 'no attribute "rnu"' in third


def test_the_manual_has_every_option():
    manual = "".join(path.read_text() for path in ROOT.glob("docs/*.md"))
    options = [*TuneOptions.declared().values(), *StreamsOptions.declared().values()]
    spelled = {f"{each.name}=" if each.python_only else each.flag for each in options}
    assert [each for each in spelled if each not in manual] == []


def test_an_unknown_option_is_named():
    with pytest.raises(UsageError, match=r"run does not take reducers: its options are .* reduces"):
        mrbench.run(reducers=3)


def test_values_from_python_and_from_the_shell_are_the_same():
    from_python = RunOptions(
        sf=np.array([1, 0.5, 1]),
        nodes=range(1, 3),
        cold=True,
        seed=0,
        maps=None,
        reduces=np.array(4),
    )
    from_shell = RunOptions(sf="1, 0.5", nodes="1,2", cold=True, seed="0", reduces="4")
    assert from_python.as_json() == from_shell.as_json()
    assert (from_python.sf, from_python.seed, from_python.maps) == ([1, 0.5], 0, None)


def test_the_command_that_resumes_gives_the_same_settings_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a plan.py").write_text(
        "from mrbench.plan import *\nplan = total('all', Scan('part').select(), n=count())"
    )
    first = Experiment.of(
        RunOptions(
            sf=[0.0001, 1],
            nodes=1,
            queries="Q9, 1 - 3",
            plans="a plan.py",
            params={"q9.color": "red"},
            seed=0,
            memory="1GB",
            timeout="1.5m",
            cold=False,
            label="-x, y",
            cache="cache",
        )
    )
    command = first.command()
    monkeypatch.chdir("/")
    given = vars(parser().parse_args(command[1:]))
    del given["command"], given["dry_run"], given["output"], given["estimate_from"]
    second = Experiment.of(RunOptions(**given))
    assert second.settings == first.settings
    assert second.settings["queries"] == [9, 1, 2, 3, 101]
    options = second.options
    assert (options.memory, options.timeout, options.label) == (10**9, 90, "-x, y")
    assert options.cache.path == tmp_path / "cache"


@pytest.mark.parametrize("submitted", [False, True])
def test_a_submitted_run_resumes_through_submit(tmp_path, monkeypatch, submitted):
    (site := tmp_path / "site.yaml").write_text("scheduler: pbs\ncores: 2\nmemory: 8GB\n")
    if submitted:
        monkeypatch.setenv(START_VARIABLE, "1")
    verbs = ["submit", "run"] if submitted else ["run"]
    assert Experiment.of(RunOptions(site=site)).command() == ["mrbench", *verbs, f"--site={site}"]
