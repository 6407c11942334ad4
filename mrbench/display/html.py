"""Views as HTML. All text is escaped here, and nowhere else is markup made."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files

import vl_convert
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup
from rich.console import RenderableType
from rich.table import Table

from mrbench.analysis.verdicts import Verdict
from mrbench.display.figure import Figure
from mrbench.display.output import WIDE


class Html:
    """An `Output` for a page, whose charts are `live`, or for a notebook, which keeps pictures."""

    width = WIDE
    unicode = True

    def __init__(self, live: bool) -> None:
        self._live = live
        self._parts: list[Markup] = []

    def section(self, text: str) -> None:
        self._add("<h2>{}</h2>", text)

    def heading(self, text: str) -> None:
        self._add("<h3>{}</h3>", text)

    def line(self, text: str = "") -> None:
        self.notes(text.splitlines())

    def notes(self, notes: Sequence[str], bullet: str = "") -> None:
        item = Markup("<li>{}</li>" if bullet else "<p>{}</p>")
        items = [item.format(note) for note in notes if note]
        self._add("<ul>{}</ul>" if bullet and items else "{}", Markup().join(items))

    def verdict(self, verdict: Verdict) -> None:
        self._add('<p class="verdict {}">{}</p>', verdict.level, verdict.text)

    def code(self, text: str) -> None:
        self._add("<pre>{}</pre>", text)

    def table(self, table: Table) -> None:
        sides = [column.justify for column in table.columns]

        def row(tag: str, cells: Sequence[RenderableType], style: str = "") -> Markup:
            cell = Markup(f'<{tag} class="{{}}">{{}}</{tag}>')
            filled = (cell.format(side, str(text)) for side, text in zip(sides, cells, strict=True))
            return Markup('<tr class="{}">{}</tr>').format(style, Markup().join(filled))

        lines = zip(table.rows, *(column.cells for column in table.columns), strict=True)
        body = (row("td", cells, "rule" if line.end_section else "") for line, *cells in lines)
        head = row("th", [column.header for column in table.columns])
        self._add('<div class="wide"><table>{}{}</table></div>', head, Markup().join(body))

    def figure(self, figure: Figure) -> None:
        spec = figure.spec
        if spec and self._live:
            chart = '<figure id="{}" class="chart wide"><script type="application/json">{}'
            chart += "</script></figure>"
            self._add(chart, figure.name, htmlsafe_json_dumps(spec, separators=(",", ":")))
        elif spec:
            picture = base64.b64encode(figure.svg.encode()).decode()
            self._add('<img alt="{}" src="data:image/svg+xml;base64,{}">', figure.title, picture)
        else:  # a diagram, whose own serialiser has escaped its text
            self._add('<figure id="{}">{}</figure>', figure.name, Markup(figure.svg))

    @contextmanager
    def folded(self, title: str) -> Iterator[None]:
        self._add("<details><summary>{}</summary>", title)
        yield
        self._add("</details>")

    def chooser(self, label: str, choices: Mapping[int, str], chosen: int) -> None:
        """Add a menu that shows one `choice` at a time."""
        option = Markup('<option value="{}"{}>{}</option>')
        options = (
            option.format(key, " selected" if key == chosen else "", text)
            for key, text in choices.items()
        )
        self._add(
            '<label>{} <select id="chooser">{}</select></label>', label, Markup().join(options)
        )

    @contextmanager
    def choice(self, key: int) -> Iterator[None]:
        self._add('<div data-choice="{}" hidden>', key)
        yield
        self._add("</div>")

    def fragment(self) -> str:
        """Return what has been added as the output of a notebook's cell."""
        template = Markup('<style>{}</style><div class="mrbench">{}</div>')
        return str(template.format(_asset("style.css"), self._body))

    def page(self, title: str) -> str:
        """Return what has been added as a whole page, with its style and scripts inside."""
        vega = Markup(vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;"))
        assets = _asset("style.css"), vega, _asset("page.js")
        return str(_asset("page.html").format(title, self._body, *assets))

    @property
    def _body(self) -> Markup:
        return Markup("\n").join(self._parts)

    def _add(self, markup: str, *values: str | int) -> None:
        self._parts.append(Markup(markup).format(*values))


def _asset(name: str) -> Markup:
    return Markup(files(__package__).joinpath(name).read_text(encoding="utf-8"))
