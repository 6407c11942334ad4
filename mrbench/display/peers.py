"""Our times beside those of the peers of --baseline."""

import pandas as pd
from rich.table import Table

from mrbench.analysis.peers import Baselines
from mrbench.analysis.words import counted, query_list
from mrbench.analysis.workload import query_titles, size_name
from mrbench.display.output import Output, grid, number, query_name, span
from mrbench.records.format import PEERS, POINT, TIMED


def show_baselines(found: Baselines, out: Output) -> None:
    results = found.results
    for (_, nodes, maps, reduces), rows in found.queries.groupby(list(POINT)):
        size = size_name(rows["sf"].iloc[0], results.catalog)
        place = f"{size}, N {nodes}, M {maps}, R {reduces}"
        out.heading(f"Against peers on {counted(rows['threads'].iloc[0], 'core')}, at {place}")
        out.table(_table(rows, found, out))
    notes = ["A ratio is mrbench's time over the peer's: below 1, mrbench is faster."]
    for peer, rows in results.baselines.groupby("peer"):
        name = f"{PEERS[str(peer)]} {rows['version'].iloc[0]}"
        notes.append(f"{name} ran the reference SQL on {', '.join(sorted(set(rows['host'])))}.")
        if faulty := query_list(rows["query"][~rows["status"].isin(TIMED)]):
            notes[-1] += f" It was wrong or failed on {faulty}, which its totals leave out."
    timed = set(results.baselines["peer"])
    notes += [
        f"{PEERS[p]} has not run yet." for p in results.settings["baseline"] if p not in timed
    ]
    out.notes(notes + found.notes)


def _table(rows: pd.DataFrame, found: Baselines, out: Output) -> Table:
    totals = found.totals.merge(rows[list(POINT)].head(1))
    peers = totals["peer"].tolist()
    table = grid(["Query"], ["mrbench s", *(t for p in peers for t in (f"{PEERS[p]} s", "Ratio"))])
    for _, own in rows.groupby("query"):
        theirs = own.set_index("peer").reindex(peers).to_dict("records")
        cells = (c for t in theirs for c in (number(t["peer_s"], ".3f"), number(t["ratio"], ".2f")))
        name = query_name(int(own["query"].iloc[0]), query_titles(found.results), out.width)
        table.add_row(name, f"{own['seconds'].iloc[0]:.3f}", *cells)
    table.add_section()
    # Totals over unlike queries get a row each.
    for (count, seconds), alike in totals.groupby(["queries", "seconds"]):
        sums = alike.set_index("peer").reindex(peers).to_dict("records")
        cells = (c for s in sums for c in (number(s["peer_s"], ".3f"), number(s["ratio"], ".2f")))
        table.add_row(f"Total of {count}", f"{seconds:.3f}", *cells)
        spans = (cell for s in sums for cell in ("", span(s["low"], s["high"], ".2f")))
        if alike["low"].notna().any():
            table.add_row("95% interval", "", *spans)
    return table
