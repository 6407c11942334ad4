"""Our times beside those of the peers of --baseline."""

import pandas as pd
from rich.table import Table

from mrbench.analysis.peers import Baselines
from mrbench.analysis.words import counted, query_list
from mrbench.analysis.workload import query_titles, size_name
from mrbench.display.output import Output, interval, new_table, number, query_name
from mrbench.records.dimensions import in_words, varied
from mrbench.records.format import PEERS, POINT, TIMED


def show_baselines(found: Baselines, out: Output) -> None:
    results = found.results
    for (_, nodes, maps, reduces, *_), rows in found.queries.groupby(list(POINT)):
        size = size_name(rows["sf"].iloc[0], results.catalog)
        size = ", ".join([size, *in_words(rows.iloc[0], varied(results.queries))])
        place = f"{size}, N {nodes}, M {maps}, R {reduces}"
        out.heading(f"Against peers on {counted(rows['threads'].iloc[0], 'core')}, at {place}")
        out.table(_table(rows, found, out))
    notes = ["A ratio is mrbench's time over the peer's: below 1, mrbench is faster."]
    for peer, rows in results.baselines.groupby("peer"):
        name = f"{PEERS[str(peer)]} {rows['version'].iloc[0]}"
        notes.append(f"{name} ran the reference SQL on {', '.join(sorted(set(rows['host'])))}.")
        if faulty := query_list(rows["query"][~rows["status"].isin(TIMED)]):
            notes[-1] += f" It was wrong or failed on {faulty}, which its totals leave out."
    for peer in results.settings["baseline"]:
        if peer not in set(results.baselines["peer"]):
            notes.append(f"{PEERS[peer]} has not run yet.")
    out.notes(notes + found.notes)


def _table(rows: pd.DataFrame, found: Baselines, out: Output) -> Table:
    """Return one point's table, with two columns for each peer."""
    totals = found.totals.merge(rows[list(POINT)].head(1))
    peers = totals["peer"].tolist()
    titles = query_titles(found.results)
    headings = (heading for peer in peers for heading in (f"{PEERS[peer]} s", "Ratio"))
    table = new_table(["Query"], ["mrbench s", *headings])

    def add(name: str, by_peer: pd.DataFrame) -> None:
        cells = [f"{by_peer['seconds'].iloc[0]:.3f}"]
        for row in by_peer.set_index("peer").reindex(peers).to_dict("records"):
            cells += [number(row["peer_s"], ".3f"), number(row["ratio"], ".2f")]
        table.add_row(name, *cells)

    for _, by_peer in rows.groupby("query"):
        add(query_name(int(by_peer["query"].iloc[0]), titles, out.width), by_peer)
    table.add_section()
    # Totals over unlike queries get a row each.
    for (count, _), by_peer in totals.groupby(["queries", "seconds"]):
        add(f"Total of {count}", by_peer)
        if by_peer["low"].notna().any():
            cells = [""]
            for row in by_peer.set_index("peer").reindex(peers).to_dict("records"):
                cells += ["", interval(row["low"], row["high"], ".2f")]
            table.add_row("95% interval", *cells)
    return table
