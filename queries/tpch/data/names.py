"""Recognises TPC-H's columns under the names that other tools give them."""

import re
from collections.abc import Sequence
from functools import cache

from mrbench.queries.tpch.schema import INPUTS

_NUMBERED = re.compile(r"(\D*)([0-9]{1,2})")


def recognised(table: str, headings: Sequence[str]) -> tuple[str, ...]:
    """Return TPC-H's name for each heading. A column that is not TPC-H's gets a placeholder."""
    exact = [heading.strip().lower() for heading in headings]
    by_position = _by_position(table, exact)
    names = []
    for at, heading in enumerate(exact):
        name = by_position.get(at) or column_called(table, heading)
        # Beside c_name, a column called `name` is one of the user's own.
        if name is None or (name != heading and name in exact):
            name = f"({at})"
        names.append(name)
    return tuple(names)


def column_called(table: str, heading: str) -> str | None:
    """Return the column that is meant by `L_ORDERKEY`, `orderKey`, `lineitem.order_key` and so on.

    Trino leaves out the prefixes, Hive puts the table first, and polars-benchmark has `comments`.
    """
    unqualified = heading.lower().rpartition(".")[2]
    return _spellings(table).get(re.sub(r"[\W_]", "", unqualified))


@cache
def _spellings(table: str) -> dict[str, str]:
    spellings = {}
    for name in INPUTS[table].names:
        prefix, bare = name.split("_")
        for spelling in (bare, prefix + bare):
            spellings[spelling] = spellings[f"{spelling}s"] = name
    return spellings


def _by_position(table: str, headings: Sequence[str]) -> dict[int, str]:
    """Match names like `_c0`, `column_1` or `0`, which tools make up where there is no header."""
    ours = INPUTS[table].names
    matches = {at: _NUMBERED.fullmatch(heading) for at, heading in enumerate(headings)}
    numbered = {at: match for at, match in matches.items() if match}
    numbers = [int(match[2]) for match in numbered.values()]
    if (
        len(ours) > 1  # or a line with one key would pass for a header
        and len(numbers) in (len(ours), len(ours) + 1)  # dbgen's last pipe makes one more
        and numbers in ([*range(len(numbers))], [*range(1, len(numbers) + 1)])
        and len({match[1] for match in numbered.values()}) == 1
    ):
        return dict(zip(numbered, ours, strict=False))
    return {}
