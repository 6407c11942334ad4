"""Tables and times as text for other programs."""

import json
from collections.abc import Iterator
from typing import Literal, get_args

import pandas as pd

from mrbench.analysis import statistics
from mrbench.analysis.runs import Runs, Sources
from mrbench.analysis.words import SHARED_CORES
from mrbench.errors import UsageError
from mrbench.records.format import COMPONENTS

_Table = Literal["medians", "queries", "stages", "tasks", "modifications", "baselines"]
_TABLES = get_args(_Table)


def csv(table: pd.DataFrame) -> str:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe."""
    texts = (name for name in table if pd.api.types.is_string_dtype(table[name].dtype))
    safe = {
        str(name): table[name].replace(r"^(?=\s*[=+\-@]|[\t\r])", "'", regex=True) for name in texts
    }
    return table.assign(**safe).to_csv(index=False, lineterminator="\n")


def records(table: pd.DataFrame) -> list[dict[str, object]]:
    """For JSON, in which a missing value is null."""
    text = table.to_json(orient="records", date_format="iso", double_precision=15)
    return list(json.loads(text))


def export(
    results: Sources,
    *,
    to: Literal["csv", "json", "extrap"] | None = None,
    table: _Table | None = None,
) -> str:
    """`to` is csv, json or extrap. `table` is medians, or a frame of the results."""
    if (to := to or "csv") not in ("csv", "json", "extrap"):
        raise UsageError(f"--to must be csv, json or extrap, not {to!r}")
    if to == "extrap":
        if table:
            raise UsageError("Extra-P takes the executions' times: leave out --table")
        return "".join(json.dumps(each) + "\n" for each in _extrap(Runs(results)))
    if (table := table or "medians") not in _TABLES:
        raise UsageError(f"--table must be one of {', '.join(_TABLES)}, not {table!r}")
    frames = [
        (
            run.summary()
            .merge(statistics.medians(run.timed()), how="left")
            .drop(columns=["seconds", "repeats", "error", "run_error"])
            if table == "medians"
            else getattr(run, table)
        ).assign(folder=str(run.folder), workload_name=run.catalog.name)
        for run in Runs(results, alike=False, timed=False).results
    ]
    rows = pd.concat(frames, ignore_index=True)
    return csv(rows) if to == "csv" else json.dumps(records(rows), indent=1) + "\n"


def _extrap(runs: Runs) -> Iterator[dict[str, object]]:
    """Extra-P's JSON Lines, which need every call path at every point."""
    series = list(runs.by_asked_counts())
    if runs.results[0].settings["preset"]:
        series = series[:1]
    frames = [rows.assign(M=maps, R=reduces) for maps, reduces, rows in series]
    timed = pd.concat([statistics.sound(each) for each in frames], ignore_index=True)
    if timed["nodes"].nunique() > 1 and timed["shared_cores"].any():
        raise UsageError(f"no export for a model over nodes. {SHARED_CORES}")
    names = {"nodes": "nodes", "sf": "sf", "M": "maps", "R": "reduces"}
    varied: list[str] = []
    for name in names:  # not one that follows from the others, as sf does in a weak sweep
        values = timed.groupby(varied)[name].nunique().max() if varied else timed[name].nunique()
        varied += [name] * bool(values > 1)
    if not varied:
        raise UsageError("Extra-P needs a sweep with times at several points")
    queries = statistics.totals(timed).queries
    if not queries:
        raise UsageError("no query has a time at every point, which Extra-P needs")
    for row in timed[timed["query"].isin(queries)].to_dict("records"):
        point = {names[name]: row[name] for name in varied}
        for metric in ["seconds", *COMPONENTS]:
            path, name = f"Q{row['query']}", "time" if metric == "seconds" else metric[:-2]
            yield {"params": point, "callpath": path, "metric": name, "value": row[metric]}
