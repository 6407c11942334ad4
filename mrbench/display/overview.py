"""The answer in brief: what ran where, whether it was right, and how long it took."""

from typing import Any

import pandas as pd
from rich.filesize import decimal as readable

from mrbench.analysis import statistics, verdicts
from mrbench.analysis.profile import Profile
from mrbench.analysis.words import SHARED_CORES, counted, label, query_list, short_name, shown_parts
from mrbench.analysis.workload import has_scale_factor, notices, size_heading, size_value
from mrbench.display.html import Html
from mrbench.display.output import grid, shares, span
from mrbench.display.profile import show_findings
from mrbench.display.run import parameters_note
from mrbench.queries.base import Catalog
from mrbench.records.results import Results
from mrbench.records.setup import description

_MOST_FAULTS = 200


def show_overview(results: Results, out: Html) -> None:
    rows = results.queries
    if rows.empty:
        out.verdict(verdicts.Verdict("No execution is stored yet.", "unsure"))
        return
    out.notes([_what_ran(results)])
    out.verdict(verdicts.of_streams(results) if results.has_streams else verdicts.of_run(results))
    if note := parameters_note(results):
        out.notes([f"{note}."])
    if not results.has_streams:
        _totals(rows, results.catalog, out)


def _totals(rows: pd.DataFrame, catalog: Catalog, out: Html) -> None:
    totals = statistics.totals(rows)
    if totals.queries:
        parts = shown_parts(totals.table)
        figures = ["Total s", "95% interval", *map(short_name, parts)]
        table = grid([], [size_heading(catalog), "Nodes", "Maps", "Reduces", *figures])
        for row in totals.table.to_dict("records"):
            times = f"{row['seconds']:,.2f}", span(row["low"], row["high"], ",.2f")
            table.add_row(*_point_cells(row, catalog), *times, *shares(row, parts))
        out.table(table)
    notes = [f"A total is the sum of the medians. {totals.coverage(catalog)}"]
    if noisy := query_list(
        totals.medians["query"][totals.medians["spread"] > statistics.DISAGREEMENT]
    ):
        notes.append(
            f"Repeats disagree by over {statistics.DISAGREEMENT:.0%} somewhere for {noisy}."
        )
    if shared := _listed(rows["nodes"][rows["shared_cores"]]):
        notes.append(f"At {shared} nodes: {SHARED_CORES}")
    out.notes(notes)


def _point_cells(row: Any, catalog: Catalog) -> list[str]:
    return [size_value(row["sf"], catalog), *(str(row[n]) for n in ("nodes", "maps", "reduces"))]


def show_findings_of_totals(point: Profile, out: Html) -> None:
    """Shows a point's findings for the queries of the totals, so that their seconds agree."""
    totals = statistics.totals(point.results.queries)
    if totals.queries:
        point = point.of_queries(totals.queries)
    show_findings(point, out, named=True)
    if totals.left_out:
        out.notes([f"The findings cover {query_list(point.split['query'])}."])


def _what_ran(results: Results) -> str:
    rows = results.queries
    environment = results.environments[rows["environment"].iloc[rows["nodes"].argmax()]]
    cluster, workers = environment["cluster"], environment["workers"].values()
    counts, cpus = _listed(rows["nodes"]), ", ".join(sorted({each["cpu"] for each in workers}))
    if cluster["kind"] == "local":
        where = f"{counts} one-core worker process{'es' * (counts != '1')} on one machine"
    else:
        site = cluster.get("site", {})
        queue = f", queue {site['queue']}" if site.get("queue") else ""
        each = counted(int(rows["slots"].max() // rows["nodes"].max()), "worker")
        where = f"{counts} node{'s' * (counts != '1')} of {each}"
        where += f" under {site.get('scheduler', 'Dask')}{queue}"
    count, cache = rows["query"].nunique(), "emptied" if rows["cold"].any() else "left alone"
    format = {"tbl": "text", "parquet": "Parquet"}.get(name := rows["format"].iloc[0], name)
    joins = " and with broadcast joins" * (rows["joins"].iloc[0] == "broadcast")
    if has_scale_factor(results.catalog):
        data = f"at SF {_listed(rows['sf'])}"
    else:
        data = f"over {size_value(rows['sf'].max(), results.catalog)} of your own data"
    return (
        f"{count} {'query' if count == 1 else 'queries'} {data}, from "
        f"{format} with the page cache {cache}{joins}, "
        f"on {where} ({cpus}). {counted(len(rows), 'execution')}, begun "
        f"{rows['started'].min():%Y-%m-%d %H:%M} UTC."
    )


def _listed(values: pd.Series) -> str:
    words = [f"{each:g}" for each in sorted(set(values))]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def show_faults(results: Results, out: Html) -> None:
    rows = results.executions[results.executions["reason"].notna()]
    if rows.empty:
        return
    out.section("Wrong, failed and disturbed executions")
    out.notes(["None of these enters any time above."])
    catalog = results.catalog
    table = grid(
        ["Query"],
        [size_heading(catalog), "Nodes", "Maps", "Reduces", "Repeat"],
        ["Status", "Reason"],
    )
    for row in rows.head(_MOST_FAULTS).to_dict("records"):
        place = [*_point_cells(row, catalog), str(row["repeat"])]
        table.add_row(label(row["query"]), *place, row["status"], row["reason"][:500])
    out.table(table)
    out.notes([f"The first {_MOST_FAULTS} of {len(rows):,}."] * (len(rows) > _MOST_FAULTS))


def show_provenance(results: Results, out: Html) -> None:
    out.section("Provenance")
    out.notes(
        ["To repeat the run:" if results.command else "The run was started from Python, with:"]
    )
    given = {name: value for name, value in results.settings.items() if value or value == 0}
    given["params"] = {
        f"{query}.{name}": value
        for query, values in given.pop("parameters", {}).items()
        for name, value in values.items()
        if value is not None
    }
    given["queries"] = [each for each in given.get("queries", []) if each not in results.titles]
    given["plans"] = list(results.titles.values())
    options = ", ".join(
        f"{k}={v!r}"
        for k, v in given.items()
        if k not in ("workload", "workload_name") and v not in ([], {})
    )
    out.code(results.command or options)
    table = grid(["Data"], ["Size"], ["Fingerprint"])
    for data in {e["data"]["sf"]: e["data"] for e in results.environments.values()}.values():
        size = readable(sum(data["bytes"].values()))
        name = data["format"]
        if has_scale_factor(results.catalog):
            name = f"SF {data['sf']:g} {name}"
        table.add_row(name, size, data["fingerprint"][:16])
    if results.environments:
        out.table(table)
        described = pd.DataFrame(map(description, results.environments.values()), dtype=object)
        table = grid(["Set-up", "Values"], [])
        table.add_row("workload version", str(results.settings["workload"]))
        for name, values in described.items():
            table.add_row(str(name), "; ".join(values.fillna("unset").unique()))
        out.table(table)
    out.notes(notices(results.catalog))
