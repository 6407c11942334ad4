"""How often `history` and `compare` raise a false alarm, and how often they catch a slowdown.

    python -m benchmarks.false_alarms DIR
    python -m benchmarks.false_alarms

Runs are kept in DIR, and one that is there is judged without being done again. Each starts its
own workers, as a nightly run does. Without DIR, `history` judges simulated runs.

A run is judged against the unchanged runs just before it, and again against those just after it,
as if time ran backwards. That doubles the judgements, but the two counts are not independent.

It fails if `history` raises over 1 false alarm in 50, or catches under 9 in 10 delays of a map.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mrbench
from mrbench.analysis.history import history_of
from mrbench.analysis.nightly import WORSE, Night
from tests import planted
from tests.analysis import simulated_runs
from tests.plans import replace_plan

#: The queries that each slowed run delays. Every query is delayed once.
SLOWED = [range(first, 23, 4) for first in range(1, 5)]
RUNS_APART = 6  # unchanged runs between two slowed ones
DELAY = 0.25
MOST_FALSE_ALARMS, LEAST_CAUGHT = 1 / 50, 9 / 10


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
                if unjudged := set(new.queries["query"]) - set(rows["query"].dropna()):
                    sys.exit(f"{gate} did not judge {sorted(unjudged)} in {new.folder}")
                yield rows.assign(
                    gate=gate,
                    run=new.folder.name,
                    is_unchanged=not delayed,
                    is_delayed=rows["query"].isin(delayed),
                    is_alarm=rows["verdict"] == "slower",
                )
        if not delayed:
            same.append(night)


def alarms_of(rows):
    """Return whether the gate failed, for any reason, each time that it judged an unchanged run."""
    unchanged = rows[rows["is_unchanged"]]
    return unchanged["verdict"].isin(WORSE).groupby([unchanged["time"], unchanged["run"]]).any()


def rates(rows):
    alarms = alarms_of(rows)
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
    """Print the counts, and return the shares of false alarms and of catches for `history`."""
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
    own = rows[rows["gate"] == "history"]
    return alarms_of(own).mean(), own["is_alarm"][own["is_delayed"]].mean()


def in_a_series(machine, random, trials, earlier):
    """Return the shares of unchanged nights that fail, and of steps of 25% caught in a week."""
    alarms = partial(simulated_runs.nightly_alarms, machine, random, earlier=earlier)
    return {
        "false in a series": np.mean([alarms(nights=20) for _ in range(trials)]),
        "all slower, in 7 nights": np.mean([any(alarms(7, step=1 + DELAY)) for _ in range(trials)]),
    }


def show_simulated(trials, earlier):
    """Print each machine's shares of false alarms and of catches, and return the worst."""
    random = np.random.default_rng(1)
    found = {
        machine.__name__: {
            "false alarms": simulated_runs.false_alarms(machine, random, trials, earlier),
            **simulated_runs.catches(machine, random, trials // 4, earlier),
            **in_a_series(machine, random, trials // 20 + 1, earlier),
        }
        for machine in simulated_runs.MACHINES
    }
    table = pd.DataFrame(found).T
    print(table.to_string(float_format="{:.1%}".format))
    return table[["false alarms", "false in a series"]].max(axis=None), table["mapping"].min()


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
        false_alarms, caught = show_simulated(given.trials, given.earlier)
    else:
        options = {"sf": given.sf, "repeat": given.repeat}
        runs = collect(given.folder, given.unchanged, given.earlier, **options)
        false_alarms, caught = show_real(runs, given.earlier)
    if not (false_alarms <= MOST_FALSE_ALARMS and caught >= LEAST_CAUGHT):
        sys.exit(f"Target missed: {false_alarms:.1%} false alarms, and {caught:.1%} caught.")


if __name__ == "__main__":
    main()
