"""Numbers as they are typed on a command line or passed from Python."""

import math
from collections.abc import Iterable

from mrbench.errors import UsageError


def as_list(value: object) -> list[object]:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return list(value) if isinstance(value, Iterable) else [value]


def number(
    option: str, value: object, least: float, most: float = 100_000, whole: bool = False
) -> float:
    try:
        parsed = float(str(value))
    except ValueError:
        parsed = math.nan
    if not least <= parsed <= most or (whole and not parsed.is_integer()):
        kind = "a whole number" if whole else "a number"
        raise UsageError(f"--{option} must be {kind} from {least:g} to {most:g}, not {value!r}")
    return parsed
