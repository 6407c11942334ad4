"""Jobs in a batch queue. Each has a handle on disk for as long as it may be there."""

import json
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
    """`folder` is the run's; the script is kept with the logs, as `label`."""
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
        handle = replace(handle, name=state.name) if state and state.name else handle
        try:
            with atomically(_path(handle, folder)) as draft:
                draft.write_text(json.dumps(asdict(handle)))
        except UsageError:
            scheduler.cancel(handle)  # nobody could find it later
            raise
    return handle


def logs_of(site: Site, folder: Path) -> Path:
    return site.log_directory or folder.absolute() / "logs"


def states(handles: Sequence[JobHandle]) -> list[JobState | None]:
    """The handles of one run, which are all for one scheduler."""
    return SCHEDULERS[handles[0].scheduler].states(handles) if handles else []


def cancel(handles: Sequence[JobHandle], folder: Path) -> dict[JobHandle, JobState]:
    """Cancel the jobs, and give their last states. The handle of one that stays is kept."""
    remaining, asked, endings = list(handles), set(), {}
    deadline = time.monotonic() + _CANCEL_S
    while True:
        for handle, state in zip(remaining.copy(), states(remaining), strict=True):
            if state and state.phase == "ended":
                _path(handle, folder).unlink(missing_ok=True)
                remaining.remove(handle)
                endings[handle] = state
            elif handle not in asked:
                SCHEDULERS[handle.scheduler].cancel(handle)
                asked.add(handle)
        if not remaining:
            return endings
        if time.monotonic() > deadline:
            ids = ", ".join(handle.id for handle in remaining)
            raise MrbenchError(
                f"jobs {ids} may still be in the queue: run `mrbench cancel {folder}`"
            )
        time.sleep(0.5)


def cancel_left_behind(folder: Path, progress: Progress) -> list[str]:
    """Cancel the jobs of a run, whether or not it still lives. Gives their ids."""
    # The keys go first: without them, a driver that still lives does not replace its nodes.
    keys.remove_all(folder)
    live = in_queue(folder, progress)
    cancel(live, folder)
    return [handle.id for handle in live]


def cancel_orphans(folder: Path, progress: Progress) -> list[str]:
    """For the driver that now holds the folder: a killed one's workers would hold nodes in vain."""
    keys.remove_all(folder)
    if all(handle.driver for handle in _handles(folder)):
        return []
    orphans = [handle for handle in in_queue(folder, progress) if not handle.driver]
    cancel(orphans, folder)
    return [handle.id for handle in orphans]


def in_queue(folder: Path, progress: Progress) -> list[JobHandle]:
    """The run's jobs that have not ended. The handles of the others are removed."""
    live = []
    for handle in _handles(folder):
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


def _handles(folder: Path) -> list[JobHandle]:
    handles = []
    for path in sorted(folder.glob("jobs/*.json")):
        with suppress(FileNotFoundError):  # its driver has just cancelled it
            stored = json.loads(path.read_bytes())
            handles.append(JobHandle(**stored | {"where": tuple(stored["where"])}))
    return handles


def _path(handle: JobHandle, folder: Path) -> Path:
    return folder / "jobs" / f"{handle.id}.json"
