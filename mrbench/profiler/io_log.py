"""The bytes that workers read, send, receive and write, and the time during which they move.

A large shuffle has millions of messages. So each host adds up its own workers' logs, after the
clock has stopped, and only the totals travel to the driver.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

import pandas as pd
import pyarrow as pa

from mrbench.records.format import IO, TRANSFER

Activity = Literal["read", "send", "receive", "write"]


class Operation(NamedTuple):
    """A read of an input file, a message between hosts, or a write to scratch."""

    step: int
    activity: Activity
    bytes: int
    start: float
    end: float
    target: str | None = None  # the IP address that a message was sent to


class HostTotals(NamedTuple):
    """What all the workers of one host moved during one execution."""

    io: pa.Table  # by step and activity
    transfers: pa.Table  # by target


@cache  # so that all the entries of a log for one target share one string
def ip_of(worker: str) -> str:
    """Return the IP address in a worker's address."""
    return urlsplit(worker).hostname or ""


def as_frame(log: Sequence[Operation]) -> pd.DataFrame:
    """Return a worker's log in the form in which it travels."""
    types = {"step": int, "bytes": int, "start": float, "end": float}
    return pd.DataFrame(log, columns=list(Operation._fields)).astype(types)


def host_totals(logs: Sequence[pd.DataFrame]) -> HostTotals:
    """Add up the logs of one host's workers."""
    operations = pd.concat(logs, ignore_index=True).sort_values("start")
    io = _totals(operations, ["step", "activity"])
    transfers = _totals(operations[operations["activity"] == "send"], ["target"])
    return HostTotals(_as_table(io, IO), _as_table(transfers, TRANSFER))


def _as_table(frame: pd.DataFrame, schema: pa.Schema) -> pa.Table:
    """Convert a frame that has some of the schema's columns."""
    return pa.table({name: pa.array(frame[name], schema.field(name).type) for name in frame})


def _totals(operations: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Return each group's bytes, and the time during which any of its operations was under way.

    The operations are in order of start.
    """
    groups = operations.groupby(by).ngroup()
    earlier_end = operations["end"].groupby(groups).cummax().groupby(groups).shift()
    added = operations["end"] - operations["start"].clip(lower=earlier_end)
    rows = operations.assign(seconds=added.clip(lower=0))
    return rows.groupby(by, as_index=False)[["bytes", "seconds"]].sum()


def io_frames(
    totals: Mapping[str, HostTotals], hosts: Mapping[str, str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return an execution's rows of `io` and `transfers`, given each worker's host.

    The totals are by IP address. An execution on one host has no rows.
    """
    names = {ip_of(worker): name for worker, name in hosts.items()}
    if len(set(names.values())) < 2 or not totals or totals.keys() != names.keys():
        return IO.empty_table().to_pandas(), TRANSFER.empty_table().to_pandas()
    own = [names[ip] for ip in totals]
    io = _stacked([each.io for each in totals.values()], "host", own)
    transfers = _stacked([each.transfers for each in totals.values()], "source", own)
    transfers["target"] = transfers["target"].map(names)
    return io[IO.names], transfers[TRANSFER.names]


def _stacked(tables: list[pa.Table], column: str, hosts: list[str]) -> pd.DataFrame:
    """Put the hosts' tables into one frame, with their names in a column."""
    rows: pd.DataFrame = pa.concat_tables(tables).to_pandas()
    rows[column] = pd.Index(hosts).repeat([len(each) for each in tables])
    return rows
