"""The commands and their options. Values stay text here; the API checks them."""

import argparse
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any, NoReturn

from mrbench.errors import UsageError
from mrbench.experiment.options.base import Option, Options
from mrbench.experiment.options.commands import (
    DryRunOptions,
    HardwareOptions,
    StreamsOptions,
    SubmitOptions,
    TuneOptions,
)
from mrbench.experiment.options.groups import DataOptions, ParameterOptions, WorkloadOptions
from mrbench.records.dimensions import DIMENSIONS

_SWEEPS = (
    "A comma list in --sf, --nodes, --maps, --reduces, --format, --joins or --storage runs every "
    "combination."
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="mrbench",
        description="How well does a cluster run MapReduce work? Times and checks 22 queries "
        "derived from TPC-H; sort, word count, grep and PageRank; or jobs of your own.",
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=f"mrbench {version('mrbench')}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, add_options in [
        ("run", "time and check queries, and store the results", _run),
        ("submit", "the same as a batch job, which outlives your login", _submit),
        ("streams", "time concurrent query streams beside inserts and deletes", _streams),
        ("status", "show how far a run is, and why it waits or has stopped", _status),
        ("cancel", "cancel the jobs of a run", _cancel),
        ("profile", "show where the time of a run went, and what limits the cluster", _profile),
        ("report", "write report.html and figures/", _report),
        ("scaling", "show speed-up, efficiency and node-hours", _scaling),
        ("predict", "predict the time on more nodes or data", _predict),
        ("tune", "search for the best task counts", _tune),
        ("select", "class the queries, and find a few that stand for all", _select),
        ("compare", "did it get slower, or break? exits 1 if so", _compare),
        ("history", "show runs over time; exits 1 if the newest is worse", _history),
        ("export", "print results as CSV, JSON, LaTeX or Markdown, or for Extra-P", _export),
        ("site", "describe a batch cluster, and try it", _site),
        ("hardware", "measure links, disks and cores, and name any that is slow", _hardware),
        ("generate", "write a data set", _generate),
        ("explain", "show a query's jobs or its reference SQL", _explain),
    ]:
        description = f"{summary[0].upper()}{summary[1:]}."
        add_options(
            commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
        )
    return top


def _add_option(add: Callable[..., object], option: Option[Any, Any]) -> None:
    help = option.help.replace("%", "%%")
    add = partial(add, option.flag, dest=option.name)
    if option.repeated_as:
        add(action="append", metavar=option.metavar, help=f"{help}; repeatable")
    elif option.metavar:
        add(metavar=option.metavar, help=help)
    else:
        add(action="store_true", default=None, help=help)


def _add_options(command: argparse.ArgumentParser, options: type[Options]) -> None:
    """Add a flag for each declared option, under the heading of its group."""
    groups = {}
    for option in options.supported():
        if not option.python_only:
            if option.heading not in groups:
                groups[option.heading] = command.add_argument_group(option.heading)
            _add_option(groups[option.heading].add_argument, option)


def _run(command: argparse.ArgumentParser) -> None:
    command.epilog = _SWEEPS
    help = "start nothing: print what the run would need and cost, and what would not fit"
    command.add_argument("--dry-run", action="store_true", help=help)
    _plan_for_scripts(command)
    _add_options(command, DryRunOptions)


def _plan_for_scripts(command: argparse.ArgumentParser) -> None:
    help = "with --dry-run, print JSON instead"
    command.add_argument("--json", dest="output", action="store_const", const="json", help=help)


def _submit(command: argparse.ArgumentParser) -> None:
    command.epilog = _SWEEPS
    help = "what to submit (default: streams if one of its options is given, else run)"
    command.add_argument("verb", nargs="?", metavar="run|streams", help=help)
    _plan_for_scripts(command)
    _add_options(command, SubmitOptions)


def _streams(command: argparse.ArgumentParser) -> None:
    _for_scripts(command)
    _add_options(command, StreamsOptions)


def _status(command: argparse.ArgumentParser) -> None:
    command.add_argument("folder", metavar="DIR", help="the run's results folder")
    command.add_argument("--json", dest="as_json", action="store_true", help="print JSON instead")


def _cancel(command: argparse.ArgumentParser) -> None:
    command.add_argument("folder", metavar="DIR", help="the run's results folder")


def _profile(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("results", metavar="DIR", help="the run's results folder")
    add("--query", metavar="N", help="one query, with its stages, critical path and timeline")
    add("--execution", metavar="E", help="the same for this execution instead of the median one")
    add("--stream", metavar="S", help="of a streams run (default: 0, which ran alone)")
    add("--trace", metavar="FILE", help="write Chrome trace JSON, which Perfetto opens")
    _point(command, "in a sweep, only the points with")


def _report(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("results", metavar="DIR", help="the run's results folder")
    add("--query", metavar="N", help="the query whose figures are saved (default: the slowest)")
    add("--out", metavar="DIR", help="where to write (default: the results folder)")
    _point(command, "the point shown in detail (default: the largest)")


def _point(command: argparse.ArgumentParser, heading: str) -> None:
    add = command.add_argument_group(heading).add_argument
    for name, metavar in [("sf", "X"), ("nodes", "N"), ("maps", "M"), ("reduces", "R")]:
        add(f"--{name}", metavar=metavar)
    _variant(command)


def _variant(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("only the part of a sweep with").add_argument
    for name in DIMENSIONS:
        add(f"--{name}", metavar="NAME")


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
    add("--runs", metavar="N", help="add the core-hours and storage of a campaign of N runs")
    _for_scripts(command)


def _tune(command: argparse.ArgumentParser) -> None:
    command.epilog = (
        "Here --queries is by default quick, and lists in --maps and --reduces limit the search."
    )
    _for_scripts(command)
    _add_options(command, TuneOptions)


def _select(command: argparse.ArgumentParser) -> None:
    _folders(command)("--count", metavar="K", help="queries in the subset, up to 8 (default: 6)")
    _for_scripts(command)


def _compare(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("base", metavar="BASE", help="the earlier run's results folder")
    help = "the later ones' (default: BASE's own formats and join modes, against its first)"
    add("new", nargs="*", metavar="NEW", help=help)
    add("--noise", metavar="PERCENT", help="the least that like runs differ by (default: 3)")
    _gate(command)


def _history(command: argparse.ArgumentParser) -> None:
    command.add_argument("folder", metavar="DIR", help="the folder that holds the runs' folders")
    _gate(command)


def _gate(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--threshold", metavar="PERCENT", help="the least slowdown that matters (default: 10)")
    add("--html", metavar="FILE", help="also write a page with a chart")
    _for_scripts(command)


def _export(command: argparse.ArgumentParser) -> None:
    add = _folders(command)
    add(
        "--to",
        metavar="FORM",
        help="csv, json or extrap; latex or markdown for the scaling tables (default: csv)",
    )
    add(
        "--table",
        metavar="NAME",
        help="medians, queries, stages, tasks, io, transfers, modifications, baselines, links or "
        "hosts (default: medians)",
    )


def _folders(command: argparse.ArgumentParser) -> Callable[..., object]:
    command.add_argument("results", nargs="+", metavar="DIR", help="one results folder or several")
    _variant(command)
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
    add(
        "--scheduler",
        metavar="NAME",
        help="the batch system, such as slurm or pbs (default: detected)",
    )
    action("script", "print the job script for one node")
    add = action("check", "try the site with a tiny job")
    add("--nodes", metavar="N", help="(default: 2 on Slurm, else 1)")
    add("--data", metavar="DIR", help="check that nodes can read these tables")
    add("--cache", metavar="DIR", help="check that nodes can write generated data here")


def _hardware(command: argparse.ArgumentParser) -> None:
    _add_options(command, HardwareOptions)


def _generate(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--sf", metavar="X", required=True, help="scale factor; 1 is about 1 GB of text")
    _add_option(add, WorkloadOptions.workload)
    _add_option(add, DataOptions.format)
    add("--out", metavar="DIR|URL", required=True, help="a folder, or one on s3:// or hdfs://")


def _explain(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    help = "a query's number, or a .py file with a plan; leave it out with --workload"
    add("query", nargs="?", metavar="N", help=help)
    add("--sql", action="store_true", help="print only the reference SQL")
    add("--data", metavar="DIR", help="the folder of a plan's own tables")
    _add_options(command, ParameterOptions)
