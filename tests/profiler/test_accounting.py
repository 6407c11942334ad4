import pytest

from mrbench.records import profile


def entry(phase, start, seconds, read_s=0.0):
    volume = dict.fromkeys(["rows_in", "rows_out", "bytes_in", "bytes_out"], 1)
    place = {"step": 1, "job": "j", "input": "part" if phase in ("map", "send") else "", "index": 0}
    return (
        place
        | volume
        | {"phase": phase, "start": start, "seconds": seconds, "read_s": read_s, "worker": "w"}
    )


# Two slots and ten seconds. One slot idles through the last two seconds of the barrier.
TASKS = profile.tasks(
    [
        entry("map", 1, 2, read_s=0.5),
        entry("map", 1, 1, read_s=0.5),
        entry("send", 2, 1),
        entry("send", 3, 2),
        entry("barrier", 4, 3),
        entry("receive", 7, 1),
        entry("reduce", 8, 1),
    ],
    {"w": "host"},
)


def test_the_split_of_a_worked_example():
    expected = {
        "processing_s": (1.5 + 0.5 + 1) / 2,
        "data_s": (1 + 3 + 3 + 2 + 1) / 2,
        "system_s": 3.5,
    }
    assert profile.split(TASKS, seconds=10, slots=2) == pytest.approx(expected)


def test_a_stage_lasts_from_its_first_start_to_its_last_end():
    stages = profile.stages(TASKS)[["kind", "tasks", "seconds", "busy_s"]]
    assert stages.to_numpy().tolist() == [
        ["map", 2, 2, 3],
        ["shuffle", 4, 6, 7],
        ["reduce", 1, 1, 1],
    ]
