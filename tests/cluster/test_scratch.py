"""The scratch folder that a job's script chooses, in a real shell and on real file systems."""

import os
import subprocess
from pathlib import Path

import pytest

from mrbench.cluster import scratch
from mrbench.cluster.scripts import node_setup
from mrbench.cluster.sitefile import parse_site
from mrbench.storage.mounts import mounts_of

MEMORY = "/dev/shm"
READ_ONLY = "/proc"


@pytest.fixture
def disk(tmp_path):
    if scratch.drawback(mounts_of([tmp_path])[0].type):
        pytest.skip("the temporary folder is not on a local disk")
    (tmp_path / "a disk").mkdir()
    return str(tmp_path / "a disk")


def chosen(local_directory=None, **variables):
    """Return the folder in which a strict shell makes its scratch, which must be gone after it."""
    keys = {"scheduler": "slurm", "cores": 1, "memory": "1GiB", "local_directory": local_directory}
    site = parse_site(keys | {"job_script_prologue": "set -euo pipefail"})
    script = "\n".join([*node_setup(site), 'touch "$scratch/file"', 'printf %s "$scratch"'])
    environment = {"PATH": os.environ["PATH"]} | variables
    made = Path(subprocess.check_output(["bash", "-c", script], env=environment, text=True))
    assert not made.exists()
    return str(made.parent)


def test_the_first_local_disk_is_taken(disk):
    assert chosen(SLURM_TMPDIR=MEMORY, PBS_JOBFS="/missing", LSCRATCH=disk, TMPDIR="/tmp") == disk
    assert chosen(LOCAL_SCRATCH=MEMORY, TMPDIR=disk) == disk


def test_a_full_disk_is_passed_over(disk, monkeypatch):
    monkeypatch.setattr(scratch, "_LEAST_ON_DISK_KIB", 1 << 50)
    assert chosen(SLURM_TMPDIR=disk, TMPDIR=MEMORY) == MEMORY


def test_without_a_disk_it_is_tmpdir_if_that_can_be_used(tmp_path):
    assert chosen(SLURM_TMPDIR=READ_ONLY, TMPDIR=MEMORY) == MEMORY
    assert chosen(TMPDIR=str(tmp_path / "new")) == str(tmp_path / "new")
    assert chosen(TMPDIR=READ_ONLY) == chosen(TMPDIR=f"{READ_ONLY}/new") == chosen() == "/tmp"


def test_the_sites_own_folder_wins(disk):
    assert chosen(MEMORY, SLURM_TMPDIR=disk) == MEMORY
