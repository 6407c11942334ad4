"""Reads, on a worker or the scheduler, the settings of its host and process that change times."""

import hashlib
import os
import re
import socket
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import dask
from distributed import Worker

from mrbench.engines.cpu import cpu_model
from mrbench.records.environment import scratch_folder
from mrbench.storage.mounts import mounts_of

PACKAGE = Path(__file__).parents[1]

# By name and not by prefix, since others such as POLARS_CLOUD_* can hold secrets.
_VARIABLES = [
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"),
    *("ARROW_IO_THREADS", "ARROW_DEFAULT_MEMORY_POOL", "ARROW_USER_SIMD_LEVEL"),
    *("MALLOC_ARENA_MAX", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_", "GLIBC_TUNABLES"),
    *("LD_PRELOAD", "PYTHONDEVMODE", "PYTHONMALLOC", "PYTHONTRACEMALLOC"),
]
# Dask's settings that hold secrets or addresses, or that only change what is shown.
_DASK_LEFT_OUT = re.compile(
    r"\.(dashboard|http|preload-argv|environ|contact-address|log-format)(\.|$)"
    r"|\.tls\.(?!ciphers|min-version|max-version)"
)
_JOB_IDS = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID", "LOADL_STEP_ID")
_SHORTEST_JOB_ID = 3  # characters


def of_worker(data_files: list[Path], dask_worker: Worker) -> dict[str, Any]:
    scratch = Path(dask_worker.local_directory)
    return {
        "source": source_digest(),
        "scratch": _same_in_every_job(scratch_folder(str(scratch))),
        "scratch_mount": _mounts([scratch]),
        "data_mount": _mounts(data_files),
        "variables": _variables(),
        "dask": _dask_settings(),
    }


def of_scheduler() -> dict[str, Any]:
    return {"cpu": cpu_model(), "dask": _dask_settings()}


@cache
def source_digest() -> str:
    """Identifies mrbench's code, also where it has no commit or has been edited since."""
    digest = hashlib.sha256()
    # os.walk, since a checkout reaches `queries` and `cluster` through links.
    for folder, subfolders, names in os.walk(PACKAGE, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if name.isidentifier())
        for name in sorted(names):
            if re.fullmatch(r"\w+\.(py|sql)", name):
                path = Path(folder, name)
                digest.update(bytes(path.relative_to(PACKAGE)) + b"\0" + path.read_bytes())
    return digest.hexdigest()[:16]


def _variables() -> dict[str, str]:
    found = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    if "LD_PRELOAD" in found:  # some centres copy their libraries into each job's folder
        found["LD_PRELOAD"] = _same_in_every_job(found["LD_PRELOAD"])
    return found


def _mounts(paths: list[Path]) -> str:
    described = {f"{each.type} at {_without_job(str(each.point))}" for each in mounts_of(paths)}
    return " and ".join(sorted(described))


def _same_in_every_job(path: str) -> str:
    """Puts variables in place of the parts of a path that each job or host has its own of."""
    temporary = os.environ.get("TMPDIR", "").rstrip("/")
    if temporary not in ("", "/tmp"):  # TMPDIR=/tmp is the same as none
        path = re.sub(rf"^{re.escape(temporary)}(?=/|$)", "$TMPDIR", path)
    return _without_job(path)


def _without_job(path: str) -> str:
    ids = (os.environ.get(name, "") for name in _JOB_IDS)
    # Short ids, as on a new cluster, would match by chance in paths such as /scratch/1.
    own = {each: "$JOB_ID" for each in ids if len(each) >= _SHORTEST_JOB_ID}
    own[socket.gethostname().partition(".")[0]] = "$HOSTNAME"
    for text, variable in own.items():
        path = re.sub(rf"(?<![a-zA-Z0-9]){re.escape(text)}(?![a-zA-Z0-9])", variable, path)
    return path


def _dask_settings() -> dict[str, str]:
    """Gives those of Dask's settings in this process that are not its defaults."""
    defaults = dask.config.merge(*dask.config.defaults)
    changed = {}
    for key, default in _flattened(defaults["distributed"], "distributed"):
        value = dask.config.get(key, default)
        if value != default and not _DASK_LEFT_OUT.search(key):
            changed[key] = str(value)
    return changed


def _flattened(section: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in section.items():
        if isinstance(value, Mapping) and value:
            yield from _flattened(value, f"{prefix}.{name}")
        else:
            yield f"{prefix}.{name}", value
