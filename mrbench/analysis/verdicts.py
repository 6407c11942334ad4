"""Whether all is well with a run. What is unchecked or unfinished is never called a success."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from mrbench.analysis.words import counted, query_list, unchecked_note
from mrbench.records.format import CHECKED, PEERS, POINT, TIMED, verb_of
from mrbench.records.results import Results
from mrbench.records.setup import changes_within

_FAULTS = {"wrong": "Wrong answers", "failed": "Failed", "disturbed": "Disturbed every time"}


@dataclass(frozen=True)
class Verdict:
    """A conclusion in words, and its level, which sets its colour on a page."""

    text: str
    level: Literal["good", "unsure", "bad"]

    @classmethod
    def of(cls, faults: list[str], caveats: list[str], success: str) -> "Verdict":
        """Return the faults and caveats, or the success if there are none."""
        if faults or caveats:
            return cls(" ".join(faults + caveats), "bad" if faults else "unsure")
        return cls(success, "good")


def of_run(results: Results) -> Verdict:
    """Judge a run of `run` or `tune`."""
    faults = _listed_faults(results.summary())
    for peer, rows in results.baselines.groupby("peer"):
        if faulty := query_list(rows["query"][~rows["status"].isin(TIMED)]):
            faults.append(f"{PEERS[str(peer)]} was wrong or failed on {faulty}.")
    oracle = "PostgreSQL" if results.settings["validate"].startswith("postgres") else "DuckDB"
    success = f"Every answer was checked against {oracle}, and was right."
    return Verdict.of(faults, caveats_of([results]), success)


def caveats_of(runs: Sequence[Results]) -> list[str]:
    """Return the warnings that belong with every conclusion from these runs."""
    caveats = unchecked_note(pd.concat([each.queries for each in runs]))
    for run in runs:
        name = "The run" if len(runs) == 1 else run.folder.name
        if is_unfinished(run):
            caveats.append(f"{name} is unfinished: some of its executions are missing.")
        if changes := changes_within(run):
            listed = "; ".join(f"{what} {first}, then {later}" for what, first, later in changes)
            caveats.append(f"{name} did not keep one set-up, which moves its ratios: {listed}.")
    return caveats


def nothing_ran_note(results: Results) -> list[str]:
    """Return a note if the call that returned these results found them all stored already."""
    if results.added != 0 or results.executions.empty:
        return []
    started = pd.concat([results.executions["started"], results.baselines["started"]])
    first, last = (f"{moment:%Y-%m-%d %H:%M}" for moment in (started.min(), started.max()))
    when = f"at {first}" if first == last else f"from {first} to {last}"
    return [
        f"Nothing ran: these are stored results, measured {when} UTC. To measure again, give "
        "another --out."
    ]


def of_streams(results: Results) -> Verdict:
    """Judge a run of `streams`. A wrong answer counts even if its round was run again."""
    rounds = results.whole_rounds()
    wanted = results.settings["repeat"]
    wrong = results.executions[results.executions["status"] == "wrong"]
    faults = _listed_faults(pd.concat([wrong, rounds]))
    if missing := wanted - rounds["repeat"].nunique():
        faults.append(f"Disturbed or unfinished: {missing} of {counted(wanted, 'round')}.")
    if faults:
        faults.append("Such a round gives no metrics.")
    success = "Every answer was checked against DuckDB on its version of the data, and was right."
    return Verdict.of(faults, unchecked_note(rounds), success)


def _listed_faults(rows: pd.DataFrame) -> list[str]:
    listed = {status: query_list(rows["query"][rows["status"] == status]) for status in _FAULTS}
    return [f"{_FAULTS[status]}: {queries}." for status, queries in listed.items() if queries]


def is_unfinished(results: Results) -> bool:
    """Return whether executions that the settings of a `run` ask for are missing."""
    rows = results.queries
    settings = results.settings
    if verb_of(settings) == "tune":  # a search has no fixed grid
        return False
    tried = rows.drop_duplicates([*POINT, "query", "repeat"]).groupby(list(POINT)).size()
    return bool(
        (tried < len(settings["parameters"]) * settings["repeat"]).any()
        or _lacks_points(results, len(tried))
        or _lacks_peers(results)
    )


def _lacks_points(results: Results, tried: int) -> bool:
    settings = results.settings
    if any(set(settings.get(name) or []) - set(results.queries[name]) for name in POINT):
        return True
    if settings["preset"]:  # which is no full grid
        return False
    return tried < math.prod(len(set(settings.get(name) or [None])) for name in POINT)


def _lacks_peers(results: Results) -> bool:
    """Return whether a peer has yet to run some query at some size, on one host's cores."""
    rows = results.queries.assign(threads=results.queries["slots"] // results.queries["hosts"])
    # A user's plan may have no SQL for a peer to run. It has if its answer was checked.
    rows = rows[~rows["query"].isin(results.titles) | rows["status"].isin(CHECKED)]
    trial = ["sf", "threads", "query", "repeat"]
    wanted = set(rows[trial].itertuples(index=False))
    done = results.baselines
    return any(
        wanted - set(done[done["peer"] == peer][trial].itertuples(index=False))
        for peer in results.settings["baseline"]
    )
