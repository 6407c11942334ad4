"""Jobs in a batch queue. Each has a ticket on disk for as long as it may be there."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from mrbench import signals
from mrbench.cluster.schedulers import SCHEDULERS, JobState, Request, Ticket
from mrbench.cluster.site import Site
from mrbench.engines.dask.cluster import tls
from mrbench.errors import MrbenchError, UsageError
from mrbench.files import atomically, writing_to
from mrbench.progress import Progress

KEYS_PREFIX = ".keys-"
DRIVER = "driver"
_CANCEL_S = 30


def submit(site: Site, request: Request, commands: list[str], folder: Path, label: str) -> Ticket:
    """`folder` is the run's; the script is kept with the logs, as `label`."""
    scheduler = SCHEDULERS[site.scheduler]
    script = logs_of(site, folder) / f"{request.name}-{label}.sh"
    with writing_to(script.parent):
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(scheduler.script(site, request, commands))
        script.chmod(0o700)
    with signals.held():
        ticket = replace(scheduler.submit(site, request, script), driver=label == DRIVER)
        # A directive, a variable or the site's filter may have renamed it.
        (state,) = states([ticket])
        ticket = replace(ticket, name=state.name) if state and state.name else ticket
        try:
            with atomically(_path(ticket, folder)) as draft:
                draft.write_text(json.dumps(asdict(ticket)))
        except UsageError:
            scheduler.cancel(ticket)  # nobody could find it later
            raise
    return ticket


def logs_of(site: Site, folder: Path) -> Path:
    return site.log_directory or folder.absolute() / "logs"


def states(tickets: Sequence[Ticket]) -> list[JobState | None]:
    """The tickets of one run, which are all for one scheduler."""
    return SCHEDULERS[tickets[0].scheduler].states(tickets) if tickets else []


def cancel(tickets: Sequence[Ticket], folder: Path) -> dict[Ticket, JobState]:
    """Cancel the jobs, and give their last states. The ticket of one that stays is kept."""
    remaining, asked, endings = list(tickets), set(), {}
    deadline = time.monotonic() + _CANCEL_S
    while True:
        for ticket, state in zip(remaining.copy(), states(remaining), strict=True):
            if state and state.phase == "ended":
                _path(ticket, folder).unlink(missing_ok=True)
                remaining.remove(ticket)
                endings[ticket] = state
            elif ticket not in asked:
                SCHEDULERS[ticket.scheduler].cancel(ticket)
                asked.add(ticket)
        if not remaining:
            return endings
        if time.monotonic() > deadline:
            ids = ", ".join(ticket.id for ticket in remaining)
            raise MrbenchError(
                f"jobs {ids} may still be in the queue: run `mrbench cancel {folder}`"
            )
        time.sleep(0.5)


def cancel_left_behind(folder: Path, progress: Progress) -> list[str]:
    """Cancel the jobs of a run, whether or not it still lives. Gives their ids."""
    # The keys go first: without them, a driver that still lives does not replace its nodes.
    for keys in folder.glob(f"{KEYS_PREFIX}*"):
        tls.remove_keys(keys)
    live = in_queue(folder, progress)
    cancel(live, folder)
    return [ticket.id for ticket in live]


def cancel_orphans(folder: Path, progress: Progress) -> list[str]:
    """For the driver that now holds the folder: a killed one's workers would hold nodes in vain."""
    for keys in folder.glob(f"{KEYS_PREFIX}*"):
        tls.remove_keys(keys)
    if all(ticket.driver for ticket in _tickets(folder)):
        return []
    orphans = [ticket for ticket in in_queue(folder, progress) if not ticket.driver]
    cancel(orphans, folder)
    return [ticket.id for ticket in orphans]


def in_queue(folder: Path, progress: Progress) -> list[Ticket]:
    """The run's jobs that have not ended. The tickets of the others are removed."""
    live = []
    for ticket in _tickets(folder):
        (state,) = states([ticket])
        if state is None:
            raise MrbenchError(f"{ticket.scheduler} does not answer here about job {ticket.id}")
        if state.phase == "ended":
            _path(ticket, folder).unlink(missing_ok=True)
        elif state.name in (None, ticket.name):
            live.append(ticket)
        else:  # ids come round again
            progress.note(f"Job {ticket.id} is now {state.name}, not {ticket.name}: left alone")
    return live


def _tickets(folder: Path) -> list[Ticket]:
    tickets = []
    for path in sorted(folder.glob("jobs/*.json")):
        with suppress(FileNotFoundError):  # its driver has just cancelled it
            stored = json.loads(path.read_bytes())
            tickets.append(Ticket(**stored | {"where": tuple(stored["where"])}))
    return tickets


def _path(ticket: Ticket, folder: Path) -> Path:
    return folder / "jobs" / f"{ticket.id}.json"
