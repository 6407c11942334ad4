"""The heat map of the links between hosts."""

import math
import textwrap

import pandas as pd

from mrbench.display.figure import GREY, Figure, layer, nominal, quantitative, tooltip
from mrbench.display.output import MEGABYTE
from mrbench.parsing import natural_order
from mrbench.records.hardware import HardwareMeasurement

_MOST_ROWS = 64
_MOST_WITH_FIGURES = 12  # rows, for a cell to be large enough for its figure
_SIDE = 640  # pixels, at most
_DARK = 0.6  # of the greatest rate: up to here, a figure is white


def links(measurement: HardwareMeasurement) -> Figure | None:
    """Draw each pair's rate. With too many hosts, a cell is the slowest pair of two blocks."""
    rows = measurement.links.dropna(subset="bytes_per_s")
    if rows.empty:
        return None
    hosts = sorted(
        {*measurement.hosts["host"], *rows["source"], *rows["target"]}, key=natural_order
    )
    size = math.ceil(len(hosts) / _MOST_ROWS)
    block_of = _blocks(hosts, size)
    blocks = list(dict.fromkeys(block_of.values()))
    data = pd.DataFrame(
        {
            "row": rows["source"].map(block_of),
            "column": rows["target"].map(block_of),
            "source": rows["source"],
            "target": rows["target"],
            "mb_per_s": rows["bytes_per_s"] / MEGABYTE,
            "tcp_mb_per_s": rows["tcp_bytes_per_s"] / MEGABYTE,
            "latency_ms": rows["latency_s"] * 1e3,
        }
    )
    data = data.sort_values("mb_per_s").drop_duplicates(["row", "column"]).sort_index()
    data = data.dropna(axis="columns", how="all").reset_index(drop=True)

    step = min(56, _SIDE // len(blocks))
    axis = {"labelFontSize": min(11, step - 1), "labelLimit": 160, "ticks": False, "domain": False}
    axis["labelPadding"] = 4
    upright = len(blocks) <= _MOST_WITH_FIGURES and max(map(len, blocks)) <= 7
    scale = {"domain": blocks}  # which keeps a row for a host that was not measured
    place = {
        "x": nominal(
            "column", "To", scale=scale, axis=axis | {"labelAngle": 0 if upright else -90}
        ),
        "y": nominal("row", "From", scale=scale, axis=axis),
    }
    titles = {"mb_per_s": "MB/s", "tcp_mb_per_s": "Plain TCP, MB/s", "latency_ms": "Latency (ms)"}
    tips = tooltip("source", "target", **{name: titles[name] for name in titles if name in data})
    greatest = float(data["mb_per_s"].max()) or 1
    shades = {"scheme": "viridis", "domain": [0, greatest]}
    colour = quantitative("mb_per_s", "MB/s", scale=shades)
    layers = [layer("rect", color=colour, tooltip=tips, **place)]
    if len(blocks) <= _MOST_WITH_FIGURES:
        dark = {"test": f"datum.mb_per_s < {_DARK * greatest}", "value": "white"}
        text = quantitative("mb_per_s", None, format=",.4~r")
        ink = {"condition": dark, "value": "black"}
        layers.append(layer("text", text=text, color=ink, tooltip=tips, **place))
    side = {"step": step}
    drawing = {"layer": layers, "width": side, "height": side, "view": {"stroke": GREY}}
    subtitle = _subtitle(size, characters=max(55, step * len(blocks) // 6))
    return Figure("links", "Links between hosts", data, drawing, subtitle)


def _blocks(hosts: list[str], size: int) -> dict[str, str]:
    """Return the name of each host's block of so many neighbours."""
    names: dict[str, str] = {}
    for first in range(0, len(hosts), size):
        block = hosts[first : first + size]
        names |= dict.fromkeys(block, block[0] if len(block) == 1 else f"{block[0]} to {block[-1]}")
    return names


def _subtitle(size: int, characters: int) -> str:
    text = "One way, through the shuffle's transport. Dark is slow, and white was not measured."
    if size > 1:
        text += f" A cell is the slowest measured pair between two blocks of {size} hosts."
    return textwrap.fill(text, characters)
