"""How often `history` and `compare` raise a false alarm, and how often they catch a slowdown.

    python -m benchmarks.false_alarms DIR
    python -m benchmarks.false_alarms

Runs are kept in DIR, and one that is there is judged without being done again. Each starts its
own workers, as a nightly run does. Without DIR, `history` judges simulated runs.

A run is judged against the unchanged runs just before it, and again against those just after it,
as if time ran backwards. That doubles the judgements, but the two counts are not independent.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mrbench
from mrbench.analysis.history import history_of
from mrbench.analysis.nightly import Night
from tests import planted
from tests.analysis import simulated_runs
from tests.plans import replace_plan

#: The queries that each slowed run delays. Every query is delayed once.
SLOWED = [range(first, 23, 4) for first in range(1, 5)]
RUNS_APART = 6  # unchanged runs between two slowed ones
DELAY = 0.25


def run(out, **options):
    """Open a stored run, and first do what is left of it."""
    if not out.exists() or not mrbench.load(out).completion.finished:
        mrbench.run(out=out, progress=False, **options)
    return mrbench.load(out)


def largest_scans(like, query):
    """Return a query's largest table, and in how many waves of tasks it is scanned."""
    execution = like.timed(query=query).iloc[0]
    stages = like.details("stages", [execution["execution"]])
    tables = like.environments[execution["environment"]]["data"]["bytes"]
    scans = stages[(stages["kind"] == "map") & stages["input"].isin(tables)]
    table = max(scans["input"], key=tables.get)
    return table, np.ceil(scans["tasks"][scans["input"] == table] / execution["slots"]).sum()


def slowed_run(out, earlier, queries, **options):
    """Delay these queries' largest scans by a quarter of the queries' time in the earlier runs."""
    medians = pd.concat(each.queries for each in earlier).groupby("query")["seconds"].median()
    with pytest.MonkeyPatch.context() as patch:
        for query in queries:
            table, waves = largest_scans(earlier[-1], query)
            mapper = planted.sleeping(DELAY * medians[query] / waves)
            replace_plan(
                patch, query, lambda plan, m=mapper, t=table: planted.with_mapper(plan, m, t)
            )
        return run(out, **options)


def collect(folder, unchanged, earlier, **options):
    """Return all the runs in order, each with the queries that it delays."""
    runs, same = [], []
    slowed = {earlier + RUNS_APART * at: queries for at, queries in enumerate(SLOWED)}
    for at in range(unchanged):
        if at in slowed:
            out = folder / f"slowed-{at:02}"
            runs.append((slowed_run(out, same[-earlier:], slowed[at], **options), slowed[at]))
        same.append(run(folder / f"same-{at:02}", **options))
        runs.append((same[-1], ()))
    return runs


def judged(runs, earlier):
    """Yield both gates' rows for each run that has enough unchanged ones before it."""
    same = []
    for new, delayed in runs:
        night = Night(new)
        if len(same) >= earlier:
            tables = {
                "history": history_of([*same[-earlier:], night]).newest,
                "compare": mrbench.compare(same[-1].run, new).table,
            }
            for gate, rows in tables.items():
                yield rows.assign(
                    gate=gate,
                    run=new.folder.name,
                    is_unchanged=not delayed,
                    is_delayed=rows["query"].isin(delayed),
                    is_alarm=rows["verdict"] == "slower",
                )
        if not delayed:
            same.append(night)


def rates(rows):
    alarms = rows[rows["is_unchanged"]].groupby("run")["is_alarm"].any()
    delayed = rows[rows["is_delayed"]]
    caught = delayed[delayed["is_alarm"]]
    traced = caught["stage"].str.contains(": map ") & (caught["component"] == "processing")
    others = rows[~rows["is_unchanged"] & ~rows["is_delayed"] & rows["query"].notna()]
    return {
        "false alarms": f"{alarms.sum()} of {len(alarms)}",
        "caught": f"{len(caught)} of {len(delayed)}",
        "traced to a map": traced.sum(),
        "others accused": f"{others['is_alarm'].sum()} of {len(others)}",
        "median ratio": round(delayed["ratio"].median(), 2),
    }


def show_real(runs, earlier):
    rows = pd.concat(
        table.assign(time=time)
        for time, ordered in (("forwards", runs), ("backwards", runs[::-1]))
        for table in judged(ordered, earlier)
    )
    found = {key: rates(own) for key, own in rows.groupby(["gate", "time"], sort=False)}
    print(pd.DataFrame(found).T.to_string())
    totals = [each.summary()["median_s"].sum() for each, delayed in runs if not delayed]
    print(
        f"\nThe {len(totals)} unchanged runs' totals are {min(totals):.2f} to {max(totals):.2f} s."
    )
    is_wrong = (rows["is_alarm"] & rows["is_unchanged"]) | (rows["is_delayed"] & ~rows["is_alarm"])
    if len(wrong := rows[is_wrong & (rows["gate"] == "history")]):
        print("\nThe false alarms and misses of history:")
        print(
            wrong[["time", "run", "query", "ratio", "own_ratio", "verdict"]].to_string(index=False)
        )


def show_simulated(trials, earlier):
    random = np.random.default_rng(1)
    found = {
        machine.__name__: {
            "false alarms": simulated_runs.false_alarms(machine, random, trials, earlier),
            **simulated_runs.catches(machine, random, trials // 4, earlier),
        }
        for machine in simulated_runs.MACHINES
    }
    print(pd.DataFrame(found).T.to_string(float_format="{:.1%}".format))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--sf", default="0.1")
    parser.add_argument("--repeat", default="5")
    parser.add_argument("--unchanged", type=int, default=44, help="runs, beside up to 4 slowed")
    parser.add_argument("--earlier", type=int, default=10, help="runs that one is judged against")
    parser.add_argument("--trials", type=int, default=2000, help="for each simulated machine")
    given = parser.parse_args()
    if given.folder is None:
        show_simulated(given.trials, given.earlier)
    else:
        options = {"sf": given.sf, "repeat": given.repeat}
        show_real(collect(given.folder, given.unchanged, given.earlier, **options), given.earlier)


if __name__ == "__main__":
    main()
