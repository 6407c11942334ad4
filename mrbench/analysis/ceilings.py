"""Sets the rates that each step reached beside those that its nodes' hardware gave."""

import numpy as np
import pandas as pd

from mrbench.analysis.hardware.stored import with_executions
from mrbench.analysis.rates import SHUFFLING, pooled
from mrbench.records.results import Results

#: The column of `hosts` for each activity. In a step, all hosts are at it together.
_CEILINGS = {
    "read": "read_together_bytes_per_s",
    "send": "send_bytes_per_s",
    "receive": "receive_bytes_per_s",
    "write": "write_bytes_per_s",
}
#: Where a host receives this many times what any sends, its link and not theirs sets the pace.
_INCAST = 1.5
_STEP = ["execution", "step"]


def step_rates(results: Results, executions: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each step's reading, shuffle and writing. docs/profile.md has the rules."""
    io = results.details("io", executions["execution"])
    io = io[(io["bytes"] > 0) & (io["seconds"] > 0)]
    io = _busier_direction(io).assign(hosts=1, ceiling_bytes_per_s=np.nan)
    # An execution that ran beside others did not have the hardware to itself.
    alone = executions[executions["contention_s"] == 0]
    for measurement, rows in with_executions(results, alone):
        measured = measurement.hosts.set_index("host")
        for activity, column in _CEILINGS.items():
            own = io["execution"].isin(rows["execution"]) & (io["activity"] == activity)
            if activity == "read":  # which was measured on the shared file system
                own &= io["execution"].isin(rows["execution"][rows["storage"] == "shared"])
            io.loc[own, "ceiling_bytes_per_s"] = measured[column].reindex(io["host"][own]).array
    return pooled(io, ["execution", "query", "step", "activity"])


def _busier_direction(io: pd.DataFrame) -> pd.DataFrame:
    """Keep the hosts' sending of each shuffle, or their receiving if a few get most of it."""

    def most(activity: str) -> pd.Series:
        own = io["bytes"].where(io["activity"] == activity, 0)
        return own.groupby([io[name] for name in _STEP]).transform("max")

    other = np.where(most("receive") > _INCAST * most("send"), "send", "receive")
    kept: pd.DataFrame = io[io["activity"] != other]
    return kept


def with_rates(stages: pd.DataFrame, rates: pd.DataFrame) -> pd.DataFrame:
    """Give each scan and shuffle the rate of its step, whose stages move their data together."""
    is_scan = (stages["kind"] == "map") & (stages["read_s"] > 0)
    activities = stages["kind"].mask(is_scan, "read")
    rates = rates.assign(activity=rates["activity"].replace(SHUFFLING, "shuffle"))
    figures = rates[[*_STEP, "activity", "bytes_per_s", "ceiling_bytes_per_s", "ceiling_share"]]
    return stages.assign(activity=activities).merge(figures, how="left").drop(columns="activity")
