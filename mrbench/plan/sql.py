"""Fills a reference query's parameters in. Every value becomes a literal, so text stays text."""

import re
from collections.abc import Mapping
from datetime import date
from decimal import Decimal

import jinja2


class _Sql(str):
    """Already quoted."""


def render(template: str, values: Mapping[str, object]) -> str:
    environment = jinja2.Environment(
        finalize=_literal, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    patterns = {
        "containing": lambda *words: _like("", *words, ""),
        "starting": lambda word: _like(word, ""),
        "ending": lambda word: _like("", word),
    }
    return environment.from_string(template, globals=patterns).render(values)


def _literal(value: object) -> str:
    match value:
        case _Sql():
            return value
        case jinja2.Undefined():
            return str(value)  # raises, with the name
        case str():
            return "'" + value.replace("'", "''") + "'"
        case date():
            return f"date '{value.isoformat()}'"
        case int() | Decimal():
            return f"{Decimal(value):f}"
    raise TypeError(f"no SQL literal for {value!r}")


def _like(*words: str) -> _Sql:
    """A LIKE pattern with a wildcard between the words, and none inside them."""
    escaped = [re.sub("[%_!]", r"!\g<0>", word) for word in words]
    # Left to themselves, PostgreSQL and Spark take a backslash for the escape.
    clause = " escape '!'" if re.search(r"[%_!\\]", "".join(words)) else ""
    return _Sql(_literal("%".join(escaped)) + clause)
