"""The measurements in a results folder, and which of them belongs to an execution."""

from collections.abc import Iterator

import pandas as pd

from mrbench.records.hardware import HardwareMeasurement
from mrbench.records.results import Results


def measurements(results: Results) -> list[HardwareMeasurement]:
    """Return a folder's measurements, by their number of nodes and then by their time."""
    firsts = results.hosts.drop_duplicates("measurement").sort_values(["nodes", "started"])
    return [
        HardwareMeasurement(
            first["nodes"],
            first["started"],
            results.links[results.links["measurement"] == first["measurement"]],
            results.hosts[results.hosts["measurement"] == first["measurement"]],
        )
        for first in firsts.to_dict("records")
    ]


def with_executions(
    results: Results, executions: pd.DataFrame
) -> Iterator[tuple[HardwareMeasurement, pd.DataFrame]]:
    """Yield each measurement that was the latest of their nodes when some executions began."""
    for each in reversed(measurements(results)):
        own = (executions["nodes"] == each.nodes) & (executions["started"] >= each.started)
        if own.any():
            yield each, executions[own]
        executions = executions[~own]
