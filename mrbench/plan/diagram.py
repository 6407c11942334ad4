"""A plan as an SVG picture: tables above, and each job below all that it reads."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from xml.etree.ElementTree import Element, SubElement, tostring

from mrbench.plan.jobs import Job, Map

_COLUMN, _WIDTH, _LINE, _GAP, _MARGIN = 158, 146, 14, 44, 8
_LETTERS = 25  # that fit in a box


@dataclass(eq=False)
class Box:
    lines: list[str]  # the first is its name
    step: int | None = None  # None for a table
    inputs: list[tuple[Box, str]] = field(default_factory=list)  # each with a label


def boxes(plan: Job) -> Box:
    made: dict[Job, Box] = {}

    def inputs(rows: Map, label: str) -> Iterator[tuple[Box, str]]:
        source = rows.source
        yield made[source] if isinstance(source, Job) else Box([source.name]), label
        for side in (mapper.side for mapper in rows.mappers if mapper.side):
            yield from inputs(side, "side input")

    for job in plan.jobs:
        fed = [each for rows in job.maps for each in inputs(rows, ", ".join(rows.key))]
        reducers = "1 reducer" if job.fixed_size else "R reducers"
        made[job] = Box([job.name, f"step {job.step}, {reducers}"], job.step, fed)
    return made[plan]


def draw(last: Box, caption: Sequence[str] = ()) -> str:
    """The first line of the caption is a title."""
    head = (len(caption) + 1) * _LINE * bool(caption)
    places = _layout(last)
    height = _LINE * max(len(box.lines) for box in places) + 10
    corners = {
        box: (_MARGIN + column * _COLUMN, _MARGIN + head + row * (height + _GAP))
        for box, (column, row) in places.items()
    }
    wide = max(x for x, _ in corners.values()) + _WIDTH + _MARGIN
    wide = max(wide, 6 * max(map(len, caption), default=0))
    high = corners[last][1] + height + _MARGIN
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {wide:g} {high:g}")
    _set(svg, width=wide, height=high, font_family="sans-serif", font_size=11, text_anchor="middle")
    _add(svg, "rect", width=wide, height=high, fill="white")
    for at, line in enumerate(caption):
        style = {"fill": "#444"} if at else {"font_weight": "bold", "font_size": 14}
        _add(svg, "text", x=_MARGIN, y=16 + at * _LINE, text_anchor="start", **style).text = line
    lines, labels, uses = SubElement(svg, "g"), SubElement(svg, "g"), Counter[Box]()
    for box, (x, y) in corners.items():
        for source, label in box.inputs:
            left, top = corners[source][0] + _WIDTH / 2, corners[source][1] + height
            middle = x + _WIDTH / 2
            bend = f"V{y - 24:g} C{left:g} {y - 8:g} {middle:g} {y - 20:g} {middle:g} {y:g}"
            _add(lines, "path", d=f"M{left:g} {top:g} {bend}", fill="none", stroke="#777")
            top += 3 + uses[source] * _LINE
            uses[source] += 1
            if label:
                _add(labels, "rect", x=left - 4, y=top, width=8, height=_LINE, fill="white")
                _text(labels, label, left, top + 11, fill="#444")
        fill, stroke = ("#f2f2f2", "#777") if box.step is None else ("#e3f0f8", "#0072B2")
        _add(svg, "rect", x=x, y=y, width=_WIDTH, height=height, rx=5, fill=fill, stroke=stroke)
        first = y + (height - _LINE * len(box.lines)) / 2 + 11
        for at, line in enumerate(box.lines):
            weight = "normal" if at else "bold"
            _text(svg, line, x + _WIDTH / 2, first + at * _LINE, font_weight=weight)
    return tostring(svg, encoding="unicode")


def _layout(last: Box) -> dict[Box, tuple[float, int]]:
    """Columns and rows. Each table has a column to itself, so that no line crosses a box."""
    places: dict[Box, tuple[float, int]] = {}
    free = itertools.count()

    def place(box: Box, row: int) -> float:
        unplaced = (source for source, _ in box.inputs if source not in places)
        columns = [place(source, source.step or row - 1) for source in unplaced]
        places[box] = fmean(columns) if columns else next(free), row
        return places[box][0]

    place(last, last.step or 0)
    return places


def _text(parent: Element, text: str, x: float, y: float, **style: object) -> None:
    text = re.sub(r"[\x00-\x1f]", " ", text)  # XML has no way to write these
    element = _add(parent, "text", x=x, y=y, **style)
    element.text = text if len(text) <= _LETTERS else f"{text[: _LETTERS - 1]}…"
    SubElement(element, "title").text = text


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    return _set(SubElement(parent, tag), **attributes)


def _set(element: Element, **attributes: object) -> Element:
    element.attrib |= {name.replace("_", "-"): str(value) for name, value in attributes.items()}
    return element
