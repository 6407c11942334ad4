"""Jobs in a batch queue. Each has a file in the run's folder for as long as it may be there."""

import json
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from mrbench import signals
from mrbench.cluster import keys
from mrbench.cluster.schedulers import SCHEDULERS, JobHandle, JobState, Request
from mrbench.cluster.site import Site
from mrbench.errors import MrbenchError, UsageError
from mrbench.files import atomically, writing_to
from mrbench.progress import Progress

DRIVER = "driver"
_CANCEL_S = 30


def submit(
    site: Site, request: Request, commands: list[str], folder: Path, label: str
) -> JobHandle:
    """Submit a job, and record it in the run's folder. `label` names its script."""
    scheduler = SCHEDULERS[site.scheduler]
    script = logs_of(site, folder) / f"{request.name}-{label}.sh"
    with writing_to(script.parent):
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(scheduler.script(site, request, commands))
        script.chmod(0o700)
    with signals.deferred():
        handle = replace(scheduler.submit(site, request, script), driver=label == DRIVER)
        # A directive, a variable or the site's filter may have renamed it.
        (state,) = states([handle])
        if state and state.name:
            handle = replace(handle, name=state.name)
        try:
            with atomically(_path(handle, folder)) as draft:
                draft.write_text(json.dumps(asdict(handle)))
        except UsageError:
            scheduler.cancel(handle)  # nobody could find it later
            raise
    return handle


def logs_of(site: Site, folder: Path) -> Path:
    """Return the folder for the scripts and logs of the run in `folder`."""
    return site.log_directory or folder.absolute() / "logs"


def log_paths(handle: JobHandle, logs: Path) -> list[Path]:
    """Return the files in the folder `logs` that have a job's output so far."""
    # Every system puts the job's number in the name.
    number = re.search(r"^\d+(?=\.|$)|\d+$", handle.id)
    pattern = rf"(^|[-.][oe]?){number[0] if number else ''}(\.|$)"
    return sorted(path for path in logs.glob("*") if re.search(pattern, path.name))


def states(handles: Sequence[JobHandle]) -> list[JobState | None]:
    """Return the states of one run's jobs, with None where the queue did not answer."""
    return SCHEDULERS[handles[0].scheduler].states(handles) if handles else []


def cancel(handles: Sequence[JobHandle], folder: Path) -> dict[JobHandle, JobState]:
    """Cancel the jobs, and return their last states. One that stays in the queue stays on disk."""
    remaining = list(handles)
    asked = set()
    last_states = {}
    deadline = time.monotonic() + _CANCEL_S
    while True:
        for handle, state in zip(remaining.copy(), states(remaining), strict=True):
            if state and state.phase == "ended":
                _path(handle, folder).unlink(missing_ok=True)
                remaining.remove(handle)
                last_states[handle] = state
            elif handle not in asked:
                SCHEDULERS[handle.scheduler].cancel(handle)
                asked.add(handle)
        if not remaining:
            return last_states
        if time.monotonic() > deadline:
            ids = ", ".join(handle.id for handle in remaining)
            raise MrbenchError(
                f"jobs {ids} may still be in the queue: run `mrbench cancel {folder}`"
            )
        time.sleep(0.5)


def cancel_left_behind(folder: Path, progress: Progress) -> list[str]:
    """Cancel the jobs of a run, whether or not it still lives, and return their ids."""
    # The keys go first: without them, a driver that still lives does not replace its nodes.
    keys.remove_all(folder)
    live = in_queue(folder, progress)
    cancel(live, folder)
    return [handle.id for handle in live]


def cancel_orphans(folder: Path, progress: Progress) -> list[str]:
    """Cancel the workers' jobs that a killed driver left in this folder, and return their ids."""
    keys.remove_all(folder)
    if all(handle.driver for handle in stored_handles(folder)):
        return []
    orphans = [handle for handle in in_queue(folder, progress) if not handle.driver]
    cancel(orphans, folder)
    return [handle.id for handle in orphans]


def in_queue(folder: Path, progress: Progress) -> list[JobHandle]:
    """Return the run's jobs that have not ended, and remove the files of the others."""
    live = []
    for handle in stored_handles(folder):
        (state,) = states([handle])
        if state is None:
            raise MrbenchError(f"{handle.scheduler} does not answer here about job {handle.id}")
        if state.phase == "ended":
            _path(handle, folder).unlink(missing_ok=True)
        elif state.name in (None, handle.name):
            live.append(handle)
        else:  # ids come round again
            progress.note(f"Job {handle.id} is now {state.name}, not {handle.name}: left alone")
    return live


def stored_handles(folder: Path) -> list[JobHandle]:
    """Return the run's jobs that may be in the queue. It asks nobody, and changes nothing."""
    handles = []
    for path in sorted(folder.glob("jobs/*.json")):
        with suppress(FileNotFoundError):  # its driver has just cancelled it
            stored = json.loads(path.read_bytes())
            handles.append(JobHandle(**stored | {"where": tuple(stored["where"])}))
    return handles


def _path(handle: JobHandle, folder: Path) -> Path:
    return folder / "jobs" / f"{handle.id}.json"
