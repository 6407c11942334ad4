"""Records what a measurement was made with. records/setup.py says which parts must be equal."""

import json
import platform
import socket
import subprocess
from functools import cache
from importlib.metadata import distribution, version
from typing import Any

from mrbench.cluster.base import Cluster
from mrbench.engines import host_setup
from mrbench.engines.base import Engine
from mrbench.experiment.settings import Settings
from mrbench.records.environment import Environment
from mrbench.records.setup import without_secrets
from mrbench.storage.dataset import Dataset

_PACKAGES = "mrbench dask distributed dask-jobqueue pyarrow polars numpy pandas duckdb tpchgen-cli"


@cache
def software() -> Environment:
    """Gives the part of an environment that the driver knows by itself."""
    versions = {name: version(name) for name in _PACKAGES.split()}
    return {
        "versions": {"python": platform.python_version()} | versions,
        "code": {"commit": _commit(), "source": host_setup.source_digest()},
    }


def environment(
    settings: Settings, cluster: Cluster, engine: Engine, dataset: Dataset, fingerprint: str
) -> Environment:
    """Asks the scheduler and one worker of each host."""
    described = cluster.describe()
    if "site" in described:
        described["site"] = without_secrets(described["site"])
    setup = engine.setup(dataset)
    return software() | {
        "options": settings.model_dump(mode="json", include={"cold", "joins", "memory"}),
        "driver": {"host": socket.gethostname(), "platform": platform.platform()},
        "cluster": described,
        "scheduler": setup["scheduler"],
        "host_setups": _distinct(setup["host_setups"], described.get("site", {})),
        "workers": engine.workers,
        "data": {
            "folder": str(dataset.folder),
            "format": dataset.format,
            "sf": dataset.sf,
            "bytes": {table: dataset.size(table) for table in dataset.tables},
            "fingerprint": fingerprint,
        },
    }


def _distinct(setups: list[dict[str, Any]], site: dict[str, Any]) -> list[dict[str, Any]]:
    """Gives each distinct set-up once, however many hosts have it."""
    if "$" in (scratch := site.get("local_directory") or ""):  # another folder in each job
        setups = [setup | {"scratch": scratch} for setup in setups]
    return list({json.dumps(setup): setup for setup in setups}.values())


def _commit() -> str | None:
    """Gives the commit of the checkout that mrbench runs from, or that pip installed it from."""
    checkout = host_setup.PACKAGE.parent
    if not (checkout / ".git").exists():
        origin = json.loads(distribution("mrbench").read_text("direct_url.json") or "{}")
        commit: str | None = origin.get("vcs_info", {}).get("commit_id")
        return commit
    command = ["git", f"--git-dir={checkout / '.git'}", "rev-parse", "HEAD"]
    try:
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):  # compute nodes often have no git
        return None
