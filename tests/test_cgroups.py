import psutil
import pytest

from mrbench import cgroups


def lay_out(root, membership, files):
    contents = {f"sys/fs/cgroup/{name}": limit for name, limit in files.items()}
    for name, content in (contents | {"proc/self/cgroup": membership}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/user.slice/me/session",
            {"user.slice/me/session/memory.max": "max", "user.slice/me/memory.max": 1000},
        ),
        ("0::/", {"memory.max": 2000, "memory.high": 1000}),
        (
            "5:cpu:/other\n4:memory:/slurm/job_7/step_0\n0::/",
            {
                "memory/slurm/job_7/memory.limit_in_bytes": 1000,
                "memory/other/memory.limit_in_bytes": 1,
            },
        ),
    ],
)
def test_a_memory_limit_on_any_enclosing_cgroup_counts(tmp_path, membership, files):
    assert cgroups.usable_memory(tmp_path) == psutil.virtual_memory().total
    lay_out(tmp_path, membership, files)
    assert cgroups.usable_memory(tmp_path) == 1000


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/me/login", {"me/login/cpu.max": "max 100000", "me/cpu.max": "450000 100000"}, 4),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        (
            "3:cpu,cpuacct:/me/login",
            {"cpu/me/cpu.cfs_quota_us": 200_000, "cpu/me/cpu.cfs_period_us": 100_000},
            2,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100_000}, 64),
    ],
)
def test_a_cpu_quota_on_any_enclosing_cgroup_counts(
    tmp_path, monkeypatch, membership, files, cores
):
    monkeypatch.setattr(cgroups, "_cores_in_affinity", lambda: 64)
    lay_out(tmp_path, membership, files)
    assert cgroups.usable_cores(tmp_path) == cores
