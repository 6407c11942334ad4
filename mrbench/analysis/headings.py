"""Short names for runs that stand side by side, which say what sets each apart."""

from collections.abc import Sequence

import pandas as pd

from mrbench.analysis.words import counted
from mrbench.records.dimensions import DIMENSIONS
from mrbench.records.results import Results
from mrbench.records.setup import NOT_RECORDED

_LONGEST = 32  # characters in one part of a heading
# These differ between most runs, and are seldom what was meant to be compared.
_INCIDENTAL = {"hosts", "driver", "data folder"}
_COUNTS = {"--nodes": "node", "--maps": "map", "--reduces": "reduce"}


def headings(runs: Sequence[Results], differences: Sequence[pd.DataFrame]) -> list[str]:
    """Name the base and each new run. `differences` has a table for each of the new ones.

    A heading has each dimension that differs, and as much more as it takes to tell the runs apart.
    """
    known = [rows[~(rows[["base", "new"]] == NOT_RECORDED).any(axis=1)] for rows in differences]
    in_base = pd.concat(known).groupby("what", sort=False)["base"].first()
    parts: list[tuple[str, ...]] = [() for _ in runs]

    def add(words: list[str], always: bool = False) -> None:
        longer = [(*each, word) for each, word in zip(parts, words, strict=True)]
        if always or len(set(longer)) > len(set(parts)):
            parts[:] = longer

    dimensions = [f"--{name}" for name in DIMENSIONS]
    first = [what for what in [*dimensions, *_COUNTS] if what in in_base]
    for what in dict.fromkeys([*first, *in_base.index]):
        values = [next(iter(rows["new"][rows["what"] == what]), in_base[what]) for rows in known]
        words = [_in_words(what, value) for value in [in_base[what], *values]]
        if what not in _INCIDENTAL and max(map(len, words)) <= _LONGEST:
            add(words, always=what in dimensions)
    add([(run.label or run.folder.name)[:_LONGEST] for run in runs])
    add([f"run {at + 1}" for at in range(len(runs))])
    return [", ".join(each) for each in parts]


def _in_words(what: str, value: str) -> str:
    if dimension := DIMENSIONS.get(what.removeprefix("--")):
        return dimension.template.format(value)
    return counted(int(value), _COUNTS[what]) if what in _COUNTS else f"{what} {value}"
