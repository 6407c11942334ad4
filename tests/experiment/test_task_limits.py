import pytest

import mrbench
from mrbench.errors import UsageError
from mrbench.experiment import task_limits


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sf": 0.01, "maps": 1_000_000, "timeout": "5s"}, "more than the 60,000 rows"),
        ({"sf": [1, 0.01], "maps": [4, 70_000]}, "--maps 70000 is more .* at SF 0.01"),
        ({"sf": 0.01, "maps": 50_000, "timeout": "5s"}, "scheduled within --timeout 5s"),
        ({"queries": 9, "reduces": 65_536, "timeout": "5s"}, "--reduces 65536 .* 327,680 tasks"),
        ({"sf": 1, "maps": 1_000_000}, "mrbench itself needs over 10.0 GB and has 8.0 GB"),
    ],
)
def test_hopeless_counts_are_refused_before_anything_is_made(
    options, message, tmp_path, monkeypatch
):
    monkeypatch.setattr(task_limits, "usable_memory", lambda: 8 * 10**9)
    with pytest.raises(UsageError, match=message):
        mrbench.run(out=tmp_path / "out", cache=tmp_path / "cache", **options)
    assert list(tmp_path.iterdir()) == []


def test_parquet_takes_any_count_since_its_row_groups_cap_the_maps():
    assert len(mrbench.dry_run(sf=0.01, format="parquet", maps=1_000_000, timeout="5s")) == 1
