"""The commands and their options. Values stay text here; the API checks them."""

import argparse
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NoReturn

from mrbench.errors import UsageError

_FLAG: dict[str, Any] = {"action": "store_true", "default": None}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="mrbench",
        description="How well does a cluster run MapReduce work? Times and checks 22 queries "
        "derived from TPC-H.",
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=f"mrbench {version('mrbench')}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, add_options in [
        ("run", "time and check queries, and store the results", _run),
        ("submit", "the same as a batch job, which outlives your login", _submit),
        ("streams", "time concurrent query streams beside inserts and deletes", _streams),
        ("cancel", "cancel the jobs of a run", _cancel),
        ("profile", "show where the time of a run went, and what limits the cluster", _profile),
        ("report", "write report.html and figures/", _report),
        ("scaling", "show speed-up, efficiency and node-hours", _scaling),
        ("predict", "predict the time on more nodes or data", _predict),
        ("tune", "search for the best task counts", _tune),
        ("select", "class the queries, and find a few that stand for all", _select),
        ("compare", "did it get slower, or break? exits 1 if so", _compare),
        ("export", "print results as CSV, as JSON or for Extra-P", _export),
        ("site", "describe a batch cluster, and try it", _site),
        ("generate", "write a data set", _generate),
        ("explain", "show a query's jobs or its reference SQL", _explain),
    ]:
        description = f"{summary[0].upper()}{summary[1:]}."
        add_options(
            commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
        )
    return top


def _run(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group(
        "sweeps", "A comma list in --sf, --nodes, --maps or --reduces runs every combination."
    ).add_argument
    add("--weak", **_FLAG, help="grow the data with the nodes, from --sf at the fewest")
    add("--preset", metavar="paper", help="the paper's three experiments; lists override its own")
    add("--dry-run", action="store_true", help="only print the grid, and for submit the job script")
    _measuring(command)
    command.add_argument_group("peers").add_argument(
        "--baseline",
        metavar="duckdb,spark",
        help="also time the reference SQL in these, on one node",
    )


def _submit(command: argparse.ArgumentParser) -> None:
    help = "what to submit (default: streams if one of its options is given, else run)"
    command.add_argument("verb", nargs="?", metavar="run|streams", help=help)
    _run(command)
    _of_streams(command)


def _streams(command: argparse.ArgumentParser) -> None:
    _of_streams(command)
    _for_scripts(command)
    _measuring(command, streams=True)


def _of_streams(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("streams").add_argument
    add(
        "--streams",
        metavar="S",
        help="concurrent query streams (default: TPC-H's least for the size)",
    )
    add("--updates", metavar="DIR", help="update sets from `dbgen -U` (default: generated)")


def _measuring(command: argparse.ArgumentParser, streams: bool = False) -> None:
    add = command.add_argument_group("data").add_argument
    add("--sf", metavar="X", help="scale factor; 1 is about 1 GB of text (default: 0.1)")
    add("--format", metavar="tbl|parquet", help="format of generated data (default: tbl)")
    if not streams:
        add(
            "--cold",
            **_FLAG,
            help="drop the files from each node's page cache before each execution",
        )
    add("--data", metavar="DIR", help="use these tables instead; nothing is written there")
    add(
        "--cache",
        metavar="DIR",
        help="where generated data and reference answers are kept "
        "(default: $MRBENCH_CACHE, or else ~/.cache/mrbench)",
    )

    add = command.add_argument_group("queries").add_argument
    add("--queries", metavar="LIST", help="such as 1,6,9-12, or quick (default: all 22)")
    if not streams:
        add(
            "--plan", dest="plans", action="append", metavar="FILE", help="your own job; repeatable"
        )
    _parameters(add)
    add(
        "--validate",
        metavar="auto|duckdb|off|URL",
        help="check answers up to SF 10, at any size, not at all, or against the server at "
        "postgresql://... (default: auto)",
    )

    add = command.add_argument_group("workers and tasks").add_argument
    add(
        "--site",
        metavar="FILE",
        help="a batch cluster, or `local` (default: the Slurm job that this runs in, or else "
        "this machine)",
    )
    add("--scheduler", metavar="ADDRESS_OR_FILE", help="a Dask cluster that is already up")
    add(
        "--nodes",
        metavar="N",
        help="distinct hosts (default: 1, or all of the Slurm job's); on this machine, one-core "
        "processes (default: the cores, 8 at most)",
    )
    add("--memory", metavar="SIZE", help="for each worker, such as 4GiB (default: an equal share)")
    add("--scratch", metavar="DIR", help="for shuffle buffers and spill (default: $TMPDIR)")
    add("--maps", metavar="M", help="map tasks over a query's largest table (default: by size)")
    add("--reduces", metavar="R", help="reduce tasks of each keyed job (default: by size)")

    add = command.add_argument_group("results").add_argument
    add("--label", metavar="TEXT", help="a title for the report")
    add("--timeout", metavar="TIME", help="give a query up after, say, 10m (default: never)")
    repeats = "rounds (default: 1)" if streams else "timed executions of each query (default: 3)"
    add("--repeat", metavar="K", help=repeats)
    add(
        "--out",
        metavar="DIR",
        help="where results go; the same command resumes there (default: a new folder in results/)",
    )


def _cancel(command: argparse.ArgumentParser) -> None:
    command.add_argument("folder", metavar="DIR", help="the run's results folder")


def _profile(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("results", metavar="DIR", help="the run's results folder")
    add("--query", metavar="N", help="one query, with its stages, critical path and timeline")
    add("--execution", metavar="E", help="the same for this execution instead of the median one")
    add("--stream", metavar="S", help="of a streams run (default: 0, which ran alone)")
    add("--trace", metavar="FILE", help="write Chrome trace JSON, which Perfetto opens")
    _point(command.add_argument_group("in a sweep, only the points with").add_argument)


def _report(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("results", metavar="DIR", help="the run's results folder")
    add("--query", metavar="N", help="the query whose figures are saved (default: the slowest)")
    add("--out", metavar="DIR", help="where to write (default: the results folder)")
    _point(
        command.add_argument_group("the point shown in detail (default: the largest)").add_argument
    )


def _point(add: Callable[..., object]) -> None:
    for name, metavar in [("sf", "X"), ("nodes", "N"), ("maps", "M"), ("reduces", "R")]:
        add(f"--{name}", metavar=metavar)


def _scaling(command: argparse.ArgumentParser) -> None:
    add = _folders(command)
    add("--baseline", metavar="N", help="the node count to compare with (default: the smallest)")
    add("--query", metavar="N", help="one query instead of the total")
    _for_scripts(command)


def _predict(command: argparse.ArgumentParser) -> None:
    add = _folders(command)
    add("--sf", metavar="LIST", help="sizes to predict for (default: the largest measured)")
    add("--nodes", metavar="LIST", help="node counts to predict for (default: the most measured)")
    add("--efficiency", metavar="E", help="find the most nodes that reach it (default: 0.5)")
    _for_scripts(command)


def _tune(command: argparse.ArgumentParser) -> None:
    command.epilog = (
        "Here --queries is by default quick, --repeat is the most passes for one setting (7), and "
        "lists in --maps and --reduces limit the search."
    )
    command.add_argument("--budget", metavar="TIME", help="for timing queries (default: 10m)")
    _for_scripts(command)
    _measuring(command)


def _select(command: argparse.ArgumentParser) -> None:
    _folders(command)("--count", metavar="K", help="queries in the subset, up to 8 (default: 6)")
    _for_scripts(command)


def _compare(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("base", metavar="BASE", help="the earlier run's results folder")
    add("new", metavar="NEW", help="the later one's")
    add("--threshold", metavar="PERCENT", help="the least slowdown that matters (default: 10)")
    add("--html", metavar="FILE", help="also write a page with a chart")
    add("--noise", metavar="PERCENT", help="the least that like runs differ by (default: 3)")
    _for_scripts(command)


def _export(command: argparse.ArgumentParser) -> None:
    add = _folders(command)
    add("--to", metavar="csv|json|extrap", help="(default: csv)")
    add(
        "--table",
        metavar="NAME",
        help="medians, queries, stages, tasks, modifications or baselines (default: medians)",
    )


def _folders(command: argparse.ArgumentParser) -> Callable[..., object]:
    command.add_argument("results", nargs="+", metavar="DIR", help="one results folder or several")
    return command.add_argument


def _for_scripts(command: argparse.ArgumentParser) -> None:
    group = command.add_mutually_exclusive_group()
    for name in ("csv", "json"):
        help = f"print {name.upper()} instead"
        group.add_argument(f"--{name}", dest="output", action="store_const", const=name, help=help)


def _site(command: argparse.ArgumentParser) -> None:
    actions = command.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str, *flags: str) -> Callable[..., object]:
        add = actions.add_parser(name, help=summary, allow_abbrev=False).add_argument
        add("file", nargs="?", default="site.yaml", metavar="FILE", help="(default: site.yaml)")
        add("--site", *flags, metavar="FILE", help="the same as FILE")
        return add

    add = action("init", "write a site file, filled in from sinfo on Slurm", "--out")
    add("--scheduler", metavar="slurm|loadleveler|pbs|sge|lsf|htcondor", help="(default: detected)")
    action("script", "print the job script for one node")
    add = action("check", "try the site with a tiny job")
    add("--nodes", metavar="N", help="(default: 2 on Slurm, else 1)")
    add("--data", metavar="DIR", help="check that nodes can read these tables")
    add("--cache", metavar="DIR", help="check that nodes can write generated data here")


def _generate(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--sf", metavar="X", required=True, help="scale factor; 1 is about 1 GB of text")
    add("--format", metavar="tbl|parquet", default="tbl", help="(default: tbl, dbgen's text)")
    add("--out", metavar="DIR", required=True, help="the folder to write the eight tables to")


def _explain(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("query", metavar="N", help="1 to 22, or a .py file with a plan")
    add("--sql", action="store_true", help="print only the reference SQL")
    _parameters(add)


def _parameters(add: Callable[..., object]) -> None:
    add(
        "--param",
        dest="params",
        action=_Assignment,
        metavar="qN.NAME=VALUE",
        help="set a parameter, such as q9.color=red; repeatable",
    )
    add(
        "--joins",
        metavar="shuffle|broadcast",
        help="broadcast copies small sides to every worker (default: shuffle)",
    )
    add("--seed", metavar="S", help="draw parameters at random (default: the validation values)")


class _Assignment(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, into: argparse.Namespace, text: Any, _: Any = None
    ) -> None:
        name, equals, value = text.partition("=")
        if not equals:
            parser.error(f"--param must look like q9.color=red, not {text!r}")
        into.params = (into.params or {}) | {name: value}
