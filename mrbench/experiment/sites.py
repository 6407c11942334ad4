"""Trying a site before a run depends on it."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from mrbench import signals
from mrbench.cluster.launchers import request_for
from mrbench.cluster.schedulers import SCHEDULERS
from mrbench.cluster.scripts import worker_commands
from mrbench.cluster.site import Site
from mrbench.engines.dask.cluster import probes
from mrbench.engines.dask.cluster.base import address_of, hosts_of
from mrbench.engines.dask.cluster.probes import Finding
from mrbench.errors import SiteError, UsageError
from mrbench.experiment.placement import through_queue
from mrbench.experiment.settings import RESULTS, Settings
from mrbench.progress import Progress
from mrbench.records.store import new_folder

_CHECK_WALLTIME = 600


def job_script(site: object) -> str:
    """One node's script. Only a run knows the parts in capitals, and the job name's suffix."""
    loaded = _site(Settings.of(site=site))
    request = request_for(loaded, 1, Progress())
    commands = worker_commands(loaded, "tls://SCHEDULER:PORT", Path("KEYS"), "node1")
    return SCHEDULERS[loaded.scheduler].script(loaded, request, commands)


def check(**options: object) -> list[Finding]:
    """Run a tiny job. Takes `run`'s site, nodes, data and cache."""
    settings, progress = Settings.of(**options), Progress()
    site = _site(settings)
    walltime = min(site.walltime or _CHECK_WALLTIME, _CHECK_WALLTIME)
    site = site.model_copy(update={"walltime": walltime})
    queue = SCHEDULERS[site.scheduler].queue(site)
    nodes = max(settings.nodes or [min(2, queue.nodes) if queue else 1])
    with signals.unwinding():
        return list(_findings(settings, site, nodes, progress))


def _findings(settings: Settings, site: Site, nodes: int, progress: Progress) -> Iterator[Finding]:
    dataset = settings.workload.open(settings.data) if settings.data else None
    placement = through_queue(site, [nodes], progress)
    folder = new_folder(RESULTS)  # where a run's keys and logs would be, so that is tried too
    try:
        with placement.start(nodes, folder) as cluster:
            client = cluster.client
            hosts = ", ".join(sorted(set(hosts_of(client).values())))
            yield Finding(True, f"{' '.join(site.python)} starts on {hosts}, with our versions")
            yield Finding(True, f"Workers reach the scheduler at {address_of(client)}")
            yield probes.peers(client)
            if dataset:
                yield probes.data(
                    client, {f.local_path: f.size for f in dataset.files}, dataset.folder
                )
            else:
                yield probes.cache(client, settings.cache)
            yield probes.scratch(client)
    except SiteError as error:
        yield Finding(False, "\n".join([str(error), *getattr(error, "__notes__", [])]))
    else:
        shutil.rmtree(folder)


def _site(settings: Settings) -> Site:
    if settings.batch_site is None:
        raise UsageError("name a site file; `mrbench site init` writes one")
    return settings.batch_site
