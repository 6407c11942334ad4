"""One run or several like ones, as one table of executions."""

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from mrbench.errors import UsageError
from mrbench.records.environment import SITE_SHAPE, description, traits
from mrbench.records.format import POINT
from mrbench.records.results import Results, Source, load

Sources = Source | Sequence[Source]
DEFAULT = 0  # as a task count that was asked for
# A column that must be equal wherever the keys are.
_WORK: dict[str, tuple[str, list[str]]] = {
    "workload versions": ("workload", []),
    "data formats": ("format", []),
    "data": ("fingerprint", ["sf"]),
    "plans": ("plan", ["query"]),
    "parameters": ("parameters", ["query"]),
}


class Runs:
    def __init__(self, sources: Sources, alike: bool = True, timed: bool = True) -> None:
        listed = sources if isinstance(sources, list | tuple) else [sources]
        loaded = (load(each) for each in listed)  # type: ignore[arg-type]
        self.results = list({each.folder.resolve(): each for each in loaded}.values())
        if not self.results:
            raise UsageError("give at least one results folder")
        for each in self.results:
            if timed and each.timed().empty:
                raise UsageError(f"{each.folder} has no execution whose time counts")
        for first, second in itertools.combinations(self.results if alike else [], 2):
            require_same_work(first, second)
            _require_same_setup(first, second)
        frames = (each.queries.assign(run=at) for at, each in enumerate(self.results))
        self.executions = pd.concat(frames, ignore_index=True)

    @property
    def local_cores(self) -> int | None:
        """Those of the machine, if nodes were worker processes on it."""
        environment = next(iter(self.results[0].environments.values()))
        cores = (each["usable_cores"] for each in environment["workers"].values())
        return int(max(cores)) if environment["cluster"]["kind"] == "local" else None

    def by_asked_counts(self) -> Iterator[tuple[int, int, pd.DataFrame]]:
        """The executions for each M and R that was asked for. A default differs by point."""
        chosen: dict[tuple[int, int], list[pd.DataFrame]] = {}
        for at, results in enumerate(self.results):
            rows, settings = self.executions[self.executions["run"] == at], results.settings
            asked = [DEFAULT] * bool(settings["preset"]) + (settings["maps"] or [DEFAULT])
            for maps, reduces in itertools.product(asked, settings["reduces"] or [DEFAULT]):
                wanted = rows["maps"] == (maps or rows["default_maps"])
                wanted &= rows["reduces"] == (reduces or rows["default_reduces"])
                if maps and settings["preset"]:  # elsewhere it is only the default by chance
                    wanted &= (rows["sf"] == rows["sf"].max()) & (
                        rows["nodes"] == rows["nodes"].max()
                    )
                chosen.setdefault((maps, reduces), []).append(rows[wanted])
        return ((*counts, pd.concat(frames)) for counts, frames in chosen.items())


def counts_name(maps: int, reduces: int) -> str:
    if maps == reduces == DEFAULT:
        return "default task counts"
    return f"{maps or 'default'} maps, {reduces or 'default'} reduces"


def require_same_work(first: Results, second: Results) -> None:
    """Their times must be for the same plans, with the same parameters, on the same bytes."""
    for what, (column, keys) in _WORK.items():
        ours, theirs = (each.queries[[*keys, column]].drop_duplicates() for each in (first, second))
        pairs = ours.merge(theirs, how="inner" if keys else "cross", on=keys or None)
        for row in pairs[pairs[f"{column}_x"] != pairs[f"{column}_y"]].to_dict("records"):
            where = "".join(f" at {key} {row[key]:g}" for key in keys)
            found = " against ".join(_shown(column, row[f"{column}_{side}"]) for side in "xy")
            raise UsageError(
                f"{first.folder} and {second.folder} have unlike {what}{where}: {found}"
            )


def _shown(column: str, value: Any) -> str:
    if column == "parameters":
        return ", ".join(f"{name}={each}" for name, each in json.loads(value).items())
    return f"fingerprint {value[:12]}" if column == "fingerprint" else str(value)


def _require_same_setup(first: Results, second: Results) -> None:
    """Else a difference in the set-up would pass for an effect of size or nodes."""

    def setup(results: Results) -> dict[str, object]:
        row = results.queries.iloc[0]
        environment = results.environments[row["environment"]]
        site = environment["cluster"].get("site", {})
        return (
            traits(environment)
            | {f"the site's {key}": site.get(key) for key in SITE_SHAPE}
            | {
                "--cold": bool(row["cold"]),
                "--joins": row["joins"],
                "workers on a node": row["slots"] / row["nodes"],
                "nodes being local processes": environment["cluster"]["kind"] == "local",
            }
        )

    ours, theirs = setup(first), setup(second)
    for name in (name for name in ours if ours[name] != theirs.get(name)):
        raise UsageError(
            f"{first.folder} and {second.folder} differ in {name}, {ours[name]} against "
            f"{theirs.get(name)}: see `mrbench compare`"
        )


def differences(
    base: Results,
    new: Results,
    paired: Sequence[tuple[pd.DataFrame, pd.DataFrame]],
    keys: Sequence[str],
) -> pd.DataFrame:
    """Lists what is unlike in the set-ups of executions that were paired by `keys`."""

    def setup(results: Results, rows: pd.DataFrame) -> dict[str, object]:
        row = rows.iloc[-1]
        settings = {
            f"--{name}": row[name] for name in [*POINT, "cold", "joins"] if name not in keys
        }
        settings["shared cores"] = row["shared_cores"]
        return settings | description(results.environments[row["environment"]])

    found = []
    for before, after in paired:
        ours, theirs = setup(base, before), setup(new, after)
        values = ((name, str(ours.get(name)), str(theirs.get(name))) for name in ours | theirs)
        found += [each for each in values if each[1] != each[2]]
    return pd.DataFrame(list(dict.fromkeys(found)), columns=["what", "base", "new"])
