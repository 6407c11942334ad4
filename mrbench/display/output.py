"""Where headings, tables and notes go. Each view is written once, for a terminal and for HTML."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from mrbench.records.format import MODIFICATIONS

WIDE = 100


class Output(Protocol):
    width: int  # in characters
    unicode: bool

    def heading(self, text: str) -> None: ...
    def line(self, text: str = "") -> None: ...
    def notes(self, notes: Sequence[str], bullet: str = "") -> None: ...
    def code(self, text: str) -> None: ...
    def table(self, table: Table) -> None: ...


class Terminal:
    def __init__(self) -> None:
        self._console = console = Console(markup=False, highlight=False, emoji=False)
        self.unicode = console.encoding.startswith("utf")
        self.width = min(console.width, 120) if console.is_terminal else WIDE

    def heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold", soft_wrap=True)

    def line(self, text: str = "") -> None:
        self._console.print(text, soft_wrap=True)

    def code(self, text: str) -> None:
        self.line(text)

    def notes(self, notes: Sequence[str], bullet: str = "") -> None:
        wrapper = textwrap.TextWrapper(
            self.width, bullet, " " * len(bullet), break_long_words=False, break_on_hyphens=False
        )
        for note in notes:
            self.line(wrapper.fill(note))

    def table(self, table: Table) -> None:
        """At its full width, since a figure cut short would be a wrong one."""
        width, self._console.width = self._console.width, 10_000
        self._console.print(table)
        self._console.width = width


def query_name(number: int, titles: Mapping[int, str], width: int = WIDE) -> str:
    if number in MODIFICATIONS:
        return MODIFICATIONS[number]
    title = titles[number]
    return f"Q{number:<2} {title if width >= WIDE else ''}"


def grid(left: Sequence[str], right: Sequence[str], last: Sequence[str] = ()) -> Table:
    """Columns of words, then of figures, then of words again."""
    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in left:
        table.add_column(title)
    for title in right:
        table.add_column(title, justify="right")
    for title in last:
        table.add_column(title)
    return table


def number(value: Any, layout: str) -> str:
    return "-" if pd.isna(value) else format(value, layout)


def span(low: float, high: float, layout: str) -> str:
    return "-" if pd.isna(low) else f"{low:{layout}} to {high:{layout}}"


def shares(row: Any, parts: Iterable[str]) -> list[str]:
    """Gives each part's share of the row's `seconds`."""
    return [number(row[part] / row["seconds"], "z.0%") for part in parts]
