"""Our clusters run under the same Dask settings, whatever their user has configured."""

import copy
import json
import os
import subprocess
import sys

import dask
import pytest
import yaml
from dask.utils import parse_timedelta

import mrbench
from mrbench.engines.dask import dask_settings
from mrbench.engines.dask.private import config

# Each of these would change the times, or end the run.
HOME_FILE = {
    "distributed": {
        "comm": {"shard": "1kB", "compression": "zlib", "tls": {"ciphers": "none at all"}},
        "scheduler": {"idle-timeout": "1ms", "default-data-size": "1GB"},
        "worker": {"lifetime": {"duration": "1ms"}, "resources": {"GPU": 1}},
        "nanny": {"environ": {"POLARS_MAX_THREADS": 64}},
        "client": {"preload": ["no_such_module"]},
    },
    "logging": {"distributed.scheduler": "debug"},
    "annotations": {"resources": {"TPU": 1}},
}
VARIABLES = {
    "DASK_DISTRIBUTED__SCHEDULER__WORK_STEALING": "False",
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1us",
    "DASK_DISTRIBUTED__WORKER__MULTIPROCESSING_METHOD": "unheard-of",
    "DASK_INTERNAL_INHERIT_CONFIG": dask.config.serialize({"distributed.p2p.threads": 9}),
}
CENTRE_FILE = {"distributed": {"comm": {"timeouts": {"tcp": "5m"}, "offload": False}}}

# Prints how each process differs from Dask's defaults, during a run on a held cluster.
REPORT = """
import json, logging, sys, dask, mrbench

def flat(settings, prefix=""):
    found = {}
    for key, value in settings.items():
        name = prefix + key.replace("_", "-")  # Dask takes either, and a variable has only "_"
        found |= flat(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return found

def differences():
    from distributed import comm, scheduler
    defaults, now = flat(dask.config.merge(*dask.config.defaults)), flat(dask.config.config)
    changed = {key: value for key, value in now.items() if defaults.get(key, KeyError) != value}
    kept = [comm.tcp.TLS.max_shard_size, comm.utils.OFFLOAD_THRESHOLD, scheduler.DEFAULT_DATA_SIZE]
    return changed | {"at import": [*kept, scheduler.logger.getEffectiveLevel()]}

with mrbench.open_cluster(site=sys.argv[1], nodes=1) as held, held.part(1) as cluster:
    client = cluster.client
    seen = {"scheduler": client.run_on_scheduler(differences)}
    seen["worker"] = client.run(differences).popitem()[1]
    seen["nanny"] = client.run(differences, nanny=True).popitem()[1]
print(json.dumps(seen))
"""
EXPECTED = dask_settings.OURS | {
    "distributed.comm.timeouts.tcp": "5m",
    "at import": [64 << 20, 10 << 20, 1 << 10, 20],
}


@pytest.fixture
def configured(tmp_path):
    """The start of a command that runs with settings in every place that Dask reads."""
    files = {".config/dask": HOME_FILE, "etc": CENTRE_FILE, "mine": {"scheduler": "threads"}}
    for folder, settings in files.items():
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "dask.yaml").write_text(yaml.safe_dump(settings))
    places = {"HOME": ".", "DASK_ROOT_CONFIG": "etc", "DASK_CONFIG": "mine"}
    variables = VARIABLES | {name: tmp_path / folder for name, folder in places.items()}
    return ["env", *(f"{name}={value}" for name, value in variables.items())]


@pytest.mark.slow
def test_a_local_cluster_inherits_only_longer_timeouts(configured, tmp_path):
    command = [*configured, sys.executable, "-c", REPORT, "local"]
    seen = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert seen == dict.fromkeys(["scheduler", "worker", "nanny"], EXPECTED)


@pytest.mark.slow
def test_a_jobs_workers_also_obey_what_the_prologue_names(configured, loadleveler):
    (loadleveler.folder / "profile").write_text("export DASK_DISTRIBUTED__WORKER__VALIDATE=True")
    prologue = [". ./profile", "export DASK_DISTRIBUTED__COMM__RETRY__COUNT=2"]
    loadleveler.site(cores=1, job_script_prologue=prologue)
    done = loadleveler.run(*configured, sys.executable, "-c", REPORT, "site.yaml")
    on_the_node = EXPECTED | {"distributed.comm.retry.count": 2}
    seen = json.loads(done.stdout)
    assert seen == {"scheduler": EXPECTED, "worker": on_the_node, "nanny": on_the_node}


@pytest.mark.slow
def test_a_notebook_keeps_its_own_settings_between_runs(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with dask.config.set({"distributed.scheduler.idle-timeout": "1ms", "mine": 1}):
        before, environment = copy.deepcopy(dask.config.config), dict(os.environ)
        with mrbench.open_cluster(nodes=1, progress=False) as cluster:
            assert dask.config.config == before
            dask.config.set(mine=2)
            options = {"data": small.folder, "queries": 6, "repeat": 1, "progress": False}
            assert mrbench.run(cluster=cluster, **options).queries["status"].tolist() == ["ok"]
            assert dask.config.config == before | {"mine": 2}
        assert (dask.config.config, os.environ) == (before | {"mine": 2}, environment)


def test_runs_that_overlap_leave_the_users_settings():
    first, second = config.applied(), config.applied()
    with dask.config.set(mine=1):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert dask.config.get("mine", None) is None
        second.__exit__(None, None, None)
        assert dask.config.get("mine") == 1


def test_we_know_dasks_timeouts_and_all_that_it_reads_at_import():
    defaults = dask.config.merge(*dask.config.defaults)
    for key, seconds in dask_settings.TIMEOUTS_S.items():
        assert parse_timedelta(dask.config.get(key, config=defaults)) == seconds

    script = (
        "import dask; get = dask.config.get\n"
        "dask.config.get = lambda key, *a, **k: print(key) or get(key, *a, **k)\n"
        "import distributed.shuffle"
    )
    read = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    replaced = {"comm.shard", "comm.offload", "admin.pdb-on-err"}
    unused = {"scheduler.default-data-size", "scheduler.default-task-durations"}  # by a client
    harmless = {"admin.log-format", "admin.tick.limit", "comm.websockets.shard", "diagnostics.cudf"}
    assert {key.removeprefix("distributed.") for key in read} == replaced | unused | harmless
