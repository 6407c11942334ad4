"""Views as HTML. All text is escaped here, and nowhere else is markup made."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files

import vl_convert
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup
from rich.table import Table

from mrbench.analysis.verdicts import Verdict
from mrbench.display.figure import Figure
from mrbench.display.output import WIDE


class Html:
    width, unicode = WIDE, True

    def __init__(self, live: bool) -> None:
        """Live charts need `page`. The others are pictures, which a notebook keeps."""
        self._live = live
        self._parts: list[Markup] = []

    def section(self, text: str) -> None:
        self._add("<h2>{}</h2>", text)

    def heading(self, text: str) -> None:
        self._add("<h3>{}</h3>", text)

    def line(self, text: str = "") -> None:
        self.notes(text.splitlines())

    def notes(self, notes: Sequence[str], bullet: str = "") -> None:
        items = [Markup("<li>{}</li>" if bullet else "<p>{}</p>").format(n) for n in notes if n]
        self._add("<ul>{}</ul>" if bullet and items else "{}", Markup().join(items))

    def verdict(self, verdict: Verdict) -> None:
        self._add('<p class="verdict {}">{}</p>', verdict.level, verdict.text)

    def code(self, text: str) -> None:
        self._add("<pre>{}</pre>", text)

    def table(self, table: Table) -> None:
        sides = [column.justify for column in table.columns]

        def row(tag: str, cells: Sequence[object], style: str = "") -> Markup:
            cell = Markup(f'<{tag} class="{{}}">{{}}</{tag}>')
            filled = (cell.format(side, str(text)) for side, text in zip(sides, cells, strict=True))
            return Markup('<tr class="{}">{}</tr>').format(style, Markup().join(filled))

        lines = zip(table.rows, *(column.cells for column in table.columns), strict=True)
        body = (row("td", cells, "rule" * line.end_section) for line, *cells in lines)
        head = row("th", [column.header for column in table.columns])
        self._add('<div class="wide"><table>{}{}</table></div>', head, Markup().join(body))

    def figure(self, figure: Figure) -> None:
        if self._live and (spec := figure.spec):
            chart = '<figure id="{}" class="chart wide"><script type="application/json">{}'
            chart += "</script></figure>"
            self._add(chart, figure.name, htmlsafe_json_dumps(spec, separators=(",", ":")))
        elif figure.spec:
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
        """Shows one `choice` at a time."""
        option = Markup('<option value="{}"{}>{}</option>')
        options = (option.format(k, " selected" * (k == chosen), v) for k, v in choices.items())
        self._add(
            '<label>{} <select id="chooser">{}</select></label>', label, Markup().join(options)
        )

    @contextmanager
    def choice(self, key: int) -> Iterator[None]:
        self._add('<div data-choice="{}" hidden>', key)
        yield
        self._add("</div>")

    def fragment(self) -> str:
        style = Markup(_asset("style.css"))
        return str(
            Markup('<style>{}</style><div class="mrbench">{}</div>').format(style, self._body)
        )

    def page(self, title: str) -> str:
        scripts = (
            vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;"),
            _asset("page.js"),
        )
        trusted = map(Markup, (_asset("style.css"), *scripts))
        return str(Markup(_asset("page.html")).format(title, self._body, *trusted))

    @property
    def _body(self) -> Markup:
        return Markup("\n").join(self._parts)

    def _add(self, markup: str, *values: object) -> None:
        self._parts.append(Markup(markup).format(*values))


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
