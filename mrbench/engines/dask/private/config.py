"""Compares Dask's settings with the defaults that Dask keeps."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import dask

# The settings that hold secrets or addresses, or that only change what is shown.
_LEFT_OUT = re.compile(
    r"\.(dashboard|http|preload-argv|environ|contact-address|log-format)(\.|$)"
    r"|\.large-graph-warning-threshold$"
    r"|\.tls\.(?!ciphers|min-version|max-version)"
)


def changed_settings() -> dict[str, str]:
    """Return those of Dask's settings in this process that are not its defaults."""
    defaults = dask.config.merge(*dask.config.defaults)
    changed = {}
    for key, default in _flattened(defaults["distributed"], "distributed"):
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
