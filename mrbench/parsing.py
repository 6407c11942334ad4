"""Numbers as they are typed on a command line, passed from Python, or part of a name."""

import math
import re
from typing import Any

from mrbench.errors import UsageError


def as_list(value: Any) -> list[Any]:
    """Return the items of a comma-separated text or of an iterable, or else the value alone."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    try:
        items = iter(value)
    except TypeError:
        return [value]
    return list(items)


def number(
    option: str, value: float | str, least: float, most: float = 100_000, whole: bool = False
) -> float:
    """Parse an option's value, and refuse one that is not a number from `least` to `most`."""
    try:
        parsed = float(str(value))
    except ValueError:
        parsed = math.nan
    if not least <= parsed <= most or (whole and not parsed.is_integer()):
        kind = "a whole number" if whole else "a number"
        raise UsageError(f"--{option} must be {kind} from {least:g} to {most:g}, not {value!r}")
    return parsed


def percentage(
    option: str, value: float | str | None, default: float, least: float, most: float
) -> float:
    """Parse a value from `least` to `most` percent, and return it as a fraction, or the default."""
    if value is None:
        return default
    return number(option, str(value).removesuffix("%"), least, most) / 100


def natural_order(name: object) -> list[str | int]:
    """Return a key for sorting names, by which `n2` comes before `n10`."""
    parts = re.split(r"([0-9]+)", str(name))
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]
