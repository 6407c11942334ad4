"""How every command's tables and notes look."""

import textwrap
from collections.abc import Sequence
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from mrbench import queries

_WIDE = 100
_UNBROKEN: dict[str, Any] = {"break_on_hyphens": False, "break_long_words": False}


class Output:
    def __init__(self) -> None:
        self._console = console = Console(markup=False, highlight=False, emoji=False)
        self.unicode = console.encoding.startswith("utf")
        self.width = min(console.width, 120) if console.is_terminal else _WIDE

    def heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold", soft_wrap=True)

    def line(self, text: str = "") -> None:
        self._console.print(text, soft_wrap=True)

    def notes(self, notes: Sequence[str], bullet: str = "") -> None:
        for note in notes:
            indents: dict[str, Any] = {
                "initial_indent": bullet,
                "subsequent_indent": " " * len(bullet),
            }
            self.line(textwrap.fill(note, self.width, **_UNBROKEN, **indents))

    def table(self, table: Table) -> None:
        """At its full width, since a figure cut short would be a wrong one."""
        width, self._console.width = self._console.width, 10_000
        self._console.print(table)
        self._console.width = width

    def query(self, number: int) -> str:
        return f"Q{number:<3}{queries.load(number).title if self.width >= _WIDE else ''}"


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
