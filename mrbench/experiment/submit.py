"""A run as a batch job, which outlives the login shell."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import yaml
from pydantic_core import to_jsonable_python

from mrbench.analysis.planning import RunPlan
from mrbench.checks.postgres import Server
from mrbench.cluster import job_limits, jobs
from mrbench.cluster.launchers import driver_request
from mrbench.cluster.schedulers import SCHEDULERS
from mrbench.cluster.scripts import driver_commands
from mrbench.errors import UsageError
from mrbench.experiment.options.base import takes
from mrbench.experiment.options.commands import RunOptions, StreamsOptions, SubmitOptions
from mrbench.experiment.options.values import GivenSite
from mrbench.experiment.placement import RESULTS, through_queue
from mrbench.experiment.planning.planner import plan_run
from mrbench.experiment.schedules.streams import Streams
from mrbench.experiment.setting_up import Experiment
from mrbench.files import atomically, expanded
from mrbench.obstacles import Obstacles
from mrbench.progress import Progress
from mrbench.records.format import MANIFEST
from mrbench.records.store import folder_name, new_folder, open_store

_SITE_COPY = "submitted-site.yaml"
_PARALLEL_LAUNCHERS = {"srun", "jsrun", "aprun", "ibrun", "mpirun", "mpiexec"}


@dataclass(frozen=True)
class Submission:
    script: str
    folder: Path
    job_id: str | None  # None for a dry run
    #: Of a dry run: what a real one would be refused for.
    refusals: list[str]
    #: Returns what the run needs and costs, after a few seconds of calibration.
    plan: Callable[[], RunPlan] = field(repr=False)


@takes(SubmitOptions)
def submit(given: SubmitOptions) -> Submission:
    """Submit `run` or `streams` as a batch job on the site, and return at once.

    The command is by default `streams` if an option is one of its own, and otherwise `run`.
    """
    progress = Progress(quiet=not given.progress)
    site = given.batch_site
    if site is None or not isinstance(given.site, GivenSite):
        raise UsageError("submit needs a batch cluster: give --site, from `mrbench site init`")
    if launchers := _PARALLEL_LAUNCHERS.intersection(Path(word).name for word in site.python):
        raise UsageError(
            f"a submitted job starts one mrbench with the site's `python`, and {launchers.pop()} "
            "may start one on each node: take it out of `python`, or use `mrbench run`"
        )
    if isinstance(given.validate, Server) and given.validate.secrets:
        raise UsageError("a password is never written into a job script: put it in ~/.pgpass")
    if not all(plan.file for plan in given.plans):
        raise UsageError("a submitted run cannot see this process: give each plan as a file")
    # These are spelled out, since in the job their defaults may differ.
    nodes = given.nodes or [1]
    cache = given.cache_folder(site.cache)
    options = given.narrowed(_options_of_command(given), nodes=nodes, cache=cache)

    obstacles = Obstacles(listing=given.dry_run)
    placement = through_queue(site, nodes, progress, obstacles)
    experiment = Experiment.of(options, placement, obstacles)
    request = placement.request
    assert request
    if isinstance(options, StreamsOptions):
        Streams(experiment, options)  # which refuses update sets now, and not after the queue
    request = driver_request(site, request, max(nodes))
    if request.driver_only:
        with obstacles.check():
            job_limits.require_job_for_each(site, max(nodes), driver_has_job=True)

    folder = options.out or (RESULTS / folder_name() if given.dry_run else new_folder(RESULTS))
    folder = folder.absolute()
    arguments = [options.verb, *options.as_arguments("site", "out")]
    arguments += [f"--site={folder / _SITE_COPY}", f"--out={folder}"]
    commands = driver_commands(site, request.walltime, arguments)
    script = SCHEDULERS[site.scheduler].script(site, request, commands)
    plan = partial(plan_run, experiment, obstacles.found, given.estimate_from, request)
    if given.dry_run:
        return Submission(script, folder, None, obstacles.found, plan)
    for ticket in jobs.in_queue(folder, progress):
        raise UsageError(f"job {ticket.id} is still to write to {folder}: wait, or cancel it first")
    # Merging is left to the job, since this may be a login node. The site is copied, so that
    # the job is what was submitted even if the file is edited while it waits.
    with (
        open_store(folder, experiment.settings, merging=False),
        atomically(folder / _SITE_COPY) as copy,
    ):
        copy.touch(mode=0o600)  # its prologue may export a password
        copy.write_bytes(_site_text(given.site))
    ticket = jobs.submit(site, request, commands, folder, jobs.DRIVER)
    return Submission(script, folder, ticket.id, [], plan)


def _options_of_command(given: SubmitOptions) -> type[RunOptions]:
    for_streams = bool(given.streams or given.updates)
    if given.command not in (None, "run", "streams"):
        raise UsageError(f"submit takes run or streams, not {given.command!r}")
    if given.command == "run" and for_streams:
        raise UsageError("run takes neither --streams nor --updates: submit streams")
    return StreamsOptions if for_streams or given.command == "streams" else RunOptions


def _site_text(site: GivenSite) -> bytes:
    if isinstance(site.source, Path):
        return site.source.read_bytes()
    return yaml.safe_dump(to_jsonable_python(site.source)).encode()


def cancel(folder: str | os.PathLike[str]) -> list[str]:
    """Cancel the jobs of the run in this results folder, remove its keys, and return their ids."""
    path = expanded(folder)
    if not ((path / MANIFEST).exists() or (path / "jobs").exists()):
        raise UsageError(f"{path} is not a results folder")
    return jobs.cancel_left_behind(path, Progress())
