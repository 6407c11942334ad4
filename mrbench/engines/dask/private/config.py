"""Puts our Dask settings in force in this process, and finds those that are not Dask's defaults."""

import copy
import logging
import pkgutil
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import dask
from dask.utils import parse_bytes
from distributed.utils import silence_logging_cmgr

from mrbench.engines.dask import dask_settings

# The settings that hold secrets or addresses, or that only change what is shown.
_LEFT_OUT = re.compile(
    r"\.(dashboard|http|preload-argv|environ|contact-address|log-format)(\.|$)"
    r"|\.large-graph-warning-threshold$"
    r"|\.tls\.(?!ciphers|min-version|max-version)"
)

_lock = threading.Lock()
#: How to undo each `_apply` that is in force. The latest is always undone first, so that runs
#: that overlap in threads still leave the user's settings in the end.
_undo_stacks: list[ExitStack] = []


@contextmanager
def applied() -> Iterator[None]:
    """Use our settings in this process until the block ends."""
    _apply()
    try:
        yield
    finally:
        _undo()


@contextmanager
def suspended() -> Iterator[None]:
    """Restore the user's own settings for a block inside `applied`."""
    _undo()
    try:
        yield
    finally:
        _apply()


def logging_from(level: int) -> AbstractContextManager[None]:
    """Keep Dask's messages below this level off stderr until the block ends."""
    return silence_logging_cmgr(level)


def _apply() -> None:
    with _lock:
        settings = _defaults()
        dask.config.set(
            copy.deepcopy(dask_settings.inherited() | dask_settings.OURS), config=settings
        )
        undo = ExitStack()
        undo.callback(_replace_config, dict(dask.config.config))
        _replace_config(settings)
        for (owner_name, name), value in _read_at_import().items():
            owner = pkgutil.resolve_name(owner_name)
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        for logger in _debugging_loggers():
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.INFO)
        _undo_stacks.append(undo)


def _undo() -> None:
    with _lock:
        _undo_stacks.pop().close()


def _defaults() -> dict[str, Any]:
    return copy.deepcopy(dask.config.merge(*dask.config.defaults))


def _replace_config(settings: dict[str, Any]) -> None:
    """Swap whole sections, so that a client in another thread never finds a key missing."""
    settings = _defaults() | settings  # a library that was imported meanwhile keeps its section
    dask.config.config.update(settings)
    for section in dask.config.config.keys() - settings.keys():
        del dask.config.config[section]


def _read_at_import() -> dict[tuple[str, str], object]:
    """Return the constants that a client would have, if imported under these settings."""

    def size(key: str) -> int:
        return parse_bytes(dask.config.get(f"distributed.{key}"))

    return {
        ("distributed.comm.tcp:TCP", "max_shard_size"): size("comm.shard"),
        ("distributed.comm.tcp:TLS", "max_shard_size"): size("comm.shard"),
        ("distributed.comm.utils", "OFFLOAD_THRESHOLD"): size("comm.offload"),
        ("distributed.protocol.utils", "BIG_BYTES_SHARD_SIZE"): size("comm.shard"),
        ("distributed.core", "LOG_PDB"): False,
    }


def _debugging_loggers() -> list[logging.Logger]:
    """Return Dask's loggers that would make a record of every message."""
    names = [name for name in [*logging.root.manager.loggerDict] if name.startswith("distributed")]
    return [each for each in map(logging.getLogger, names) if each.isEnabledFor(logging.DEBUG)]


def changed_settings() -> dict[str, str]:
    """Return those of Dask's settings in this process that are not its defaults."""
    changed = {}
    for key, default in _flattened(_defaults()["distributed"], "distributed"):
        value = dask.config.get(key, default)
        if value != default and not _LEFT_OUT.search(key):
            changed[key] = str(value)
    return changed


def _flattened(section: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in section.items():
        if isinstance(value, Mapping) and value:
            yield from _flattened(value, f"{prefix}.{name}")
        else:
            yield f"{prefix}.{name}", value
