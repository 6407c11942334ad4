"""A real Grid Engine with one host."""

import pytest

import mrbench


@pytest.mark.parametrize("command", ["run", "submit"])
def test_a_validated_run(sge, command):
    options = ["--sf=0.01", "--queries=3,9", "--repeat=1", "--cache=a\n#$ -h\n", "--out=the out"]
    sge.mrbench(command, sge.site(memory_resource="s_rss"), *options)
    sge.drain()
    results = mrbench.load(sge.folder / "the out")
    assert results.queries[["status", "slots"]].to_numpy().tolist() == [["ok", 2]] * 2
    assert set(results.tasks["host"]) == {"sgehost"}


@pytest.mark.parametrize(
    ("keys", "nodes", "message"),
    [
        ({"queue": "none.q"}, 1, 'unknown queue "none.q"'),
        ({"python": "/no/python"}, 1, "/no/python: No such file"),
        ({"job_extra_directives": ["-i /no/input"]}, 1, "Eqw (an error"),
        ({}, 2, "are on one host, sgehost"),
    ],
)
def test_a_site_that_does_not_work_ends_the_run_with_its_cause(sge, small, keys, nodes, message):
    done = sge.mrbench(
        "run", sge.site(**keys), f"--data={small.folder}", f"--nodes={nodes}", status=2
    )
    assert message in done.stderr
