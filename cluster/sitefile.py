"""Reads site files, and writes first ones."""

import difflib
import re
import shutil
from collections import Counter
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from mrbench.cluster.schedulers import SCHEDULERS, Scheduler
from mrbench.cluster.site import Site
from mrbench.errors import UsageError
from mrbench.files import writing_to

MAX_BYTES = 65_536
MAX_DEPTH = 8

# dask-jobqueue's earlier names, and the one that its configuration file uses.
_SYNONYMS = {
    "name": "job_name",
    "job_extra": "job_extra_directives",
    "env_extra": "job_script_prologue",
    "header_skip": "job_directives_skip",
    "extra": "worker_extra_args",
}
_OURS_TO_SET = {
    "security": "mrbench always uses TLS, with a key of its own",
    "protocol": "mrbench always uses TLS",
    "n_workers": "give the number of nodes with --nodes",
}


class _Loader(yaml.BaseLoader):
    """A loader that leaves values as text: YAML reads `12:00:00` as 43200 and `007` as 7."""

    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Refuse deep nesting, and aliases of lists, which can make a few lines into gigabytes."""
        is_alias = self.check_event(yaml.AliasEvent)
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise yaml.YAMLError(f"nested too deeply: over {MAX_DEPTH} levels")
        node = super().compose_node(parent, index)
        if is_alias and not isinstance(node, yaml.ScalarNode):
            raise yaml.YAMLError("an alias may stand only for a single value")
        self._depth -= 1
        return node

    def construct_scalar(self, node: Any) -> Any:
        is_null = node.style is None and node.value.lower() in ("", "~", "null")
        return None if is_null else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        for key, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise yaml.YAMLError(f"{key} is set twice")
        return super().construct_mapping(node, deep)


def load_site(path: Path) -> Site:
    """Read a site file. Refuse a bad one in one line that names it."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise UsageError(f"a site file has at most {MAX_BYTES:,} bytes")
        return parse_site(yaml.load(text, _Loader))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (yaml.YAMLError, UsageError, OverflowError) as error:
        cause = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise UsageError(f"{path}: {cause}") from None


def parse_site(given: object) -> Site:
    """Check a mapping of a site's keys, and return the site."""
    if not isinstance(given, Mapping):
        raise UsageError("a site is a mapping of keys, such as `scheduler: slurm`")
    if "jobqueue" in given:
        raise UsageError("put one scheduler's keys at the top level, beside `scheduler: slurm`")
    name = given.get("scheduler")
    if not isinstance(name, str) or name.lower() not in SCHEDULERS:
        raise UsageError(f"scheduler must be one of {', '.join(SCHEDULERS)}")
    scheduler = SCHEDULERS[name.lower()]
    keys = _known_keys(given, scheduler) | {"scheduler": scheduler.name}
    if "walltime" in keys:
        keys["walltime"] = scheduler.parse_walltime(keys["walltime"])
    try:
        site = Site.model_validate(keys)
    except ValidationError as error:
        key, *inner = map(str, error.errors()[0]["loc"])
        value = keys.get(key)
        found = f", not {value!r}" if isinstance(value, str | int) else ""
        if key == "scheduler_options" and inner:
            found += f": see its {inner[0]}"
        raise UsageError(f"{key} must be {Site.model_fields[key].description}{found}") from None
    if site.cores % site.workers:
        raise UsageError(f"{site.cores} cores do not divide among {site.workers} processes")
    if site.workers > 1 and not site.nanny:
        raise UsageError("Dask needs its nanny to start several workers: set processes to 1")
    directives = site.job_extra_directives
    if directives and isinstance(directives, dict) != scheduler.directives_are_mapping:
        raise UsageError("job_extra_directives must be a mapping for HTCondor, and else a list")
    return site


def _known_keys(given: Mapping[object, object], scheduler: Scheduler) -> dict[str, Any]:
    """Return the keys that have values, under our names for them. Refuse any unknown one."""
    others = {key for each in SCHEDULERS.values() for key in each.keys} - scheduler.keys
    known = [key for key in Site.model_fields if key not in others]
    synonyms = _SYNONYMS | ({"project": "account"} if "account" in scheduler.keys else {})
    keys: dict[str, Any] = {}
    for written, value in given.items():
        key = str(written).replace("-", "_")
        key = synonyms.get(key, key)
        if key in _OURS_TO_SET:
            raise UsageError(f"leave out {key}: {_OURS_TO_SET[key]}")
        if key not in known:
            similar = difflib.get_close_matches(key, known, 1)
            hint = f"; did you mean {similar[0]}?" if similar else ""
            raise UsageError(f"a {scheduler.name} site has no key {written!r}{hint}")
        if value not in (None, [], {}):
            if key in keys:
                raise UsageError(f"{key} is set twice")
            keys[key] = value
    inner = keys.get("scheduler_options")
    if isinstance(inner, Mapping):
        keys["scheduler_options"] = {
            str(key).replace("-", "_"): value for key, value in inner.items() if value is not None
        }
    return keys


def write_site(path: Path, name: str | None) -> list[str]:
    """Write the scheduler's example, and return the keys that the queue itself filled in."""
    if name is None:
        found = (each.name for each in SCHEDULERS.values() if shutil.which(each.unique_command))
        name = next(found, None)
    if name not in SCHEDULERS:
        raise UsageError(f"name the batch system: --scheduler {'|'.join(SCHEDULERS)}")
    text = files(__package__).joinpath(f"{name}.yaml").read_text(encoding="utf-8")
    values = SCHEDULERS[name].suggest()
    for key, value in values.items():
        text = re.sub(rf"^(# )?{key}: \S+", f"{key}: {value}", text, count=1, flags=re.MULTILINE)
    if path.exists():
        raise UsageError(f"{path} is there already: name another file")
    with writing_to(path.absolute().parent):
        path.write_text(text, encoding="utf-8")
    return list(values)
