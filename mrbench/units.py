"""Sizes and durations, spelled as Dask's and dask-jobqueue's users know them."""

import re
from decimal import Decimal
from typing import Annotated

from dask.utils import format_bytes, parse_bytes, parse_timedelta
from pydantic import BeforeValidator, Field, PlainSerializer

__all__ = ["Duration", "Size", "format_bytes", "parse_bytes"]


def _size(value: object) -> int:
    """Return the bytes in a size, which must have a unit and be at least 1 MiB."""
    if not re.fullmatch(r"\d+(\.\d+)? *[kmgt]i?b?", str(value), re.IGNORECASE):
        raise ValueError(value)
    size = int(parse_bytes(str(value)))
    if size < 1 << 20:
        raise ValueError(value)
    return size


def _duration(value: object) -> float:
    """Return the seconds in a duration such as 90, 90s or 10m."""
    if not re.fullmatch(r"\d+(\.\d+)? *[a-z]*", str(value)):
        raise ValueError(value)
    try:
        return float(parse_timedelta(str(value)))
    except KeyError:
        raise ValueError(value) from None


Size = Annotated[
    int, BeforeValidator(_size), PlainSerializer(lambda size: f"{Decimal(size) / 1024}KiB")
]
Duration = Annotated[float, BeforeValidator(_duration), Field(gt=0)]
