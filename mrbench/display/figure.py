"""A figure and its data. Charts are Vega-Lite, which one renderer turns into every format."""

import os
import textwrap
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import vl_convert

from mrbench.analysis.exports import csv, records
from mrbench.errors import UsageError
from mrbench.files import atomically, expanded

Spec = dict[str, Any]

WIDTH = 720
#: Okabe and Ito's colours, which people with any common colour blindness can tell apart.
BLUE, ORANGE, VERMILION = "#0072B2", "#E69F00", "#D55E00"
PALETTE = [BLUE, ORANGE, "#009E73", "#CC79A7", "#56B4E9", VERMILION, "#F0E442"]
RAMP = ["#dcecf6", BLUE, "#00263c"]
GREY = "#666666"
DASHED = {"strokeDash": [5, 4], "color": GREY}

_STYLE = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "view": {"stroke": None},
    "title": {"anchor": "start", "fontSize": 14, "subtitleColor": "#444", "offset": 12},
    "axis": {"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal"},
    "legend": {"labelFontSize": 11, "titleFontSize": 12, "labelLimit": 260},
}


@dataclass(frozen=True)
class Figure:
    """A chart or a diagram, with the data that it shows."""

    name: str  # of its files
    title: str
    data: pd.DataFrame
    #: Vega-Lite without its data; or an SVG picture.
    drawing: Spec | str
    subtitle: str = ""

    def __repr__(self) -> str:
        return f"<mrbench figure: {self.title}>"

    @property
    def spec(self) -> Spec | None:
        """The chart as Vega-Lite, which Altair's `Chart.from_dict` takes. None for a diagram."""
        if isinstance(self.drawing, str):
            return None
        lines = [piece for line in self.subtitle.splitlines() for piece in textwrap.wrap(line, 130)]
        return {
            "title": {"text": self.title, "subtitle": lines},
            "data": {"values": records(self.data.round(6))},
            "width": WIDTH,
            "height": 260,
            "background": "white",
            "config": _STYLE,
        } | self.drawing

    @cached_property
    def svg(self) -> str:
        if spec := self.spec:
            return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
        return str(self.drawing)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the figure as .svg, .pdf or .png, or its data as .csv."""
        target = expanded(path)
        formats = {
            ".svg": lambda: self.svg.encode(),
            ".pdf": lambda: vl_convert.svg_to_pdf(self.svg),
            ".png": lambda: vl_convert.svg_to_png(self.svg, scale=2),
            ".csv": lambda: csv(self.data).encode(),
        }
        if target.suffix not in formats:
            raise UsageError(f"a figure's file must end in {', '.join(formats)}, not {target.name}")
        with atomically(target) as draft:
            draft.write_bytes(formats[target.suffix]())

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        bundle: dict[str, Any] = {"image/svg+xml": self.svg}
        if spec := self.spec:
            # JupyterLab draws this itself, with hover values and without a network.
            bundle["application/vnd.vegalite.v5+json"] = spec
        return bundle


def quantitative(field: str, title: str | None, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, **more}


def nominal(field: str, title: str | None, **more: Any) -> Spec:
    """Encode a field of categories, in the order of the data."""
    return {"field": field, "type": "nominal", "title": title, "sort": None, **more}


def colours(values: pd.Series, title: str | None) -> Spec:
    """Encode a field by the palette's colours, or by shades of blue if it has too few."""
    domain = values.drop_duplicates().tolist()
    if len(domain) <= len(PALETTE):
        return nominal(str(values.name), title, scale={"domain": domain, "range": PALETTE})
    scale = {"domain": domain, "scheme": {"name": "blues", "extent": [0.2, 1.2]}}
    return nominal(str(values.name), title, scale=scale)


def tooltip(*words: str, **numbers: str) -> list[Spec]:
    """Encode a tooltip of fields of text, and then of fields of numbers with their titles."""
    texts = [nominal(name, name.replace("_", " ").capitalize()) for name in words]
    return texts + [quantitative(name, title, format=",.4~r") for name, title in numbers.items()]


def layer(
    mark: str, style: Spec | None = None, where: str | None = None, /, **encoding: Any
) -> Spec:
    """Return a layer of marks, for the rows that pass the Vega expression `where`."""
    spec: Spec = {"mark": {"type": mark, **(style or {})}, "encoding": encoding}
    if where:
        spec["transform"] = [{"filter": where}]
    return spec
