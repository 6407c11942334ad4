"""A run as a batch job, which outlives the login shell."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import yaml
from pydantic_core import to_jsonable_python

from mrbench.cluster import jobs
from mrbench.cluster.launchers import request_for
from mrbench.cluster.schedulers import SCHEDULERS
from mrbench.cluster.scripts import driver_commands
from mrbench.errors import UsageError
from mrbench.experiment.placement import through_queue
from mrbench.experiment.run import Sweep
from mrbench.experiment.settings import RESULTS, Settings
from mrbench.experiment.streams import StreamSettings
from mrbench.files import atomically, expanded
from mrbench.progress import Progress
from mrbench.records.format import MANIFEST
from mrbench.records.store import folder_name, new_folder, open_store

_SITE_COPY = "submitted-site.yaml"


@dataclass(frozen=True)
class Submission:
    script: str
    folder: Path
    job_id: str | None  # None for a dry run
    grid: pd.DataFrame


def submit(
    command: str | None = None, *, dry_run: bool = False, progress: bool = True, **options: object
) -> Submission:
    """Submit `run` or `streams` with these options, which must include a site, and return at once.

    The command is by default `streams` if an option is one of its own, and otherwise `run`.
    """
    own = any(options.get(name) is not None for name in ("streams", "updates"))
    kinds = {each.verb: each for each in (Settings, StreamSettings)}
    if (command := command or ("streams" if own else "run")) not in kinds:
        raise UsageError(f"submit takes run or streams, not {command!r}")
    settings, reporter = kinds[command].of(**options), Progress(quiet=not progress)
    if settings.server and settings.server.secrets:
        raise UsageError("a password is never written into a job script: put it in ~/.pgpass")
    site = settings.batch_site
    if site is None:
        raise UsageError("submit needs a batch cluster: give --site, from `mrbench site init`")
    if not all(plan.file for plan in settings.plans):
        raise UsageError("a submitted run cannot see this process: give each plan as a file")
    nodes = settings.nodes or [1]
    # In its job, the defaults may differ.
    settings = settings.model_copy(update={"nodes": nodes, "cache": settings.cache})
    request = request_for(site, max(nodes), reporter)
    sweep = Sweep.of(settings, reporter, through_queue(site, nodes, Progress(quiet=True)))
    if isinstance(settings, StreamSettings):
        settings.update_sets(sweep.points[0].sf)  # refused now, and not after the queue
    # On Slurm the job holds every node, so a sweep queues once. Elsewhere it submits the workers.
    whole = site.scheduler == "slurm"
    request = replace(request, nodes=max(nodes) if whole else 1, driver_only=not whole)

    folder = settings.out or (RESULTS / folder_name() if dry_run else new_folder(RESULTS))
    folder = folder.absolute()
    arguments = [command, *settings.arguments(), f"--site={folder / _SITE_COPY}", f"--out={folder}"]
    commands = driver_commands(site, request.walltime, arguments)
    script = SCHEDULERS[site.scheduler].script(site, request, commands)
    if dry_run:
        return Submission(script, folder, None, sweep.table())
    for ticket in jobs.in_queue(folder, reporter):
        raise UsageError(f"job {ticket.id} is still to write to {folder}: wait, or cancel it first")
    # A copy, so that the job is what was submitted even if the file is edited while it waits.
    with open_store(folder, settings.identity()), atomically(folder / _SITE_COPY) as copy:
        copy.touch(mode=0o600)  # its prologue may export a password
        copy.write_bytes(_site_text(options["site"]))
    return Submission(
        script, folder, jobs.submit(site, request, commands, folder, jobs.DRIVER).id, sweep.table()
    )


def _site_text(site: object) -> bytes:
    if isinstance(site, Mapping):
        return yaml.safe_dump(to_jsonable_python(site)).encode()
    return expanded(str(site)).read_bytes()


def cancel(folder: str | os.PathLike[str]) -> list[str]:
    """Cancel the jobs of the run in this results folder, and remove its keys. Gives their ids."""
    path = expanded(folder)
    if not ((path / MANIFEST).exists() or (path / "jobs").exists()):
        raise UsageError(f"{path} is not a results folder")
    return jobs.cancel_left_behind(path, Progress())
