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
BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION, YELLOW = PALETTE = (
    "#0072B2 #E69F00 #009E73 #CC79A7 #56B4E9 #D55E00 #F0E442".split()  # noqa: SIM905
)
RAMP = ["#dcecf6", BLUE, "#00263c"]
GREY = "#666666"

_STYLE = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "view": {"stroke": None},
    "title": {"anchor": "start", "fontSize": 14, "subtitleColor": "#444", "offset": 12},
    "axis": {"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal"},
    "legend": {"labelFontSize": 11, "titleFontSize": 12, "labelLimit": 260},
}


@dataclass(frozen=True)
class Figure:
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
        """Vega-Lite, for Altair's `Chart.from_dict` too."""
        if isinstance(self.drawing, str):
            return None
        return {
            "title": {
                "text": self.title,
                "subtitle": [
                    piece
                    for line in self.subtitle.splitlines()
                    for piece in textwrap.wrap(line, 130)
                ],
            },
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
        """As .svg, .pdf or .png; or its data as .csv."""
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

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        # JupyterLab draws this itself, with hover values and without a network.
        live = {"application/vnd.vegalite.v5+json": spec} if (spec := self.spec) else {}
        return {"image/svg+xml": self.svg, **live}


def amount(field: str, title: str | None, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, **more}


def category(field: str, title: str | None, **more: Any) -> Spec:
    """In the order of the data."""
    return {"field": field, "type": "nominal", "title": title, "sort": None, **more}


def colours(values: pd.Series, title: str | None) -> Spec:
    """The palette; or, for more values than it has, steps of its blue."""
    domain = values.drop_duplicates().tolist()
    if len(domain) <= len(PALETTE):
        return category(str(values.name), title, scale={"domain": domain, "range": PALETTE})
    scale = {"domain": domain, "scheme": {"name": "blues", "extent": [0.2, 1.2]}}
    return category(str(values.name), title, scale=scale)


def hover(*words: str, **figures: str) -> list[Spec]:
    """Fields of text, and then fields of numbers, each with its title."""
    texts = [category(name, name.replace("_", " ").capitalize()) for name in words]
    return texts + [amount(name, title, format=",.4~r") for name, title in figures.items()]


def layer(
    mark: str, style: Spec | None = None, where: str | None = None, /, **encoding: Any
) -> Spec:
    drawn = {"mark": {"type": mark, **(style or {})}, "encoding": encoding}
    return drawn | ({"transform": [{"filter": where}]} if where else {})
