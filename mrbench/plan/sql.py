"""Fills a reference query's parameters in. Every value becomes a literal, so text stays text."""

import math
import re
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal

import jinja2


class _Sql(str):
    """Text that is already SQL, and needs no quotes."""


def render(template: str, values: Mapping[str, object]) -> str:
    """Fill in a Jinja template of SQL."""
    environment = jinja2.Environment(
        finalize=_literal, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    patterns = {
        "containing": lambda *words: _like("", *words, ""),
        "starting": lambda word: _like(word, ""),
        "ending": lambda word: _like("", word),
    }
    return environment.from_string(template, globals=patterns).render(values)


def float_text(value: float) -> str:
    """Write a float with an exponent, by which SQL tells it from an exact decimal."""
    text = repr(float(value))
    return f"{text}e0" if math.isfinite(value) and "e" not in text else text


def _literal(value: object) -> str:
    match value:
        case _Sql():
            return value
        case jinja2.Undefined():
            return str(value)  # raises, with the name
        case str():
            return "'" + value.replace("'", "''") + "'"
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case float():
            text = float_text(value)
            return f"({text})" if math.isfinite(value) else f"cast('{text}' as double)"
        case datetime():
            kind = "timestamptz" if value.tzinfo else "timestamp"
            return f"{kind} '{value.isoformat(' ')}'"
        case timedelta():
            return f"interval '{value // timedelta(microseconds=1)} microseconds'"
        case date():
            return f"date '{value.isoformat()}'"
        case int() | Decimal():
            return f"{Decimal(value):f}"
    raise TypeError(f"no SQL literal for {value!r}")


def _like(*words: str) -> _Sql:
    """Return a LIKE pattern with a wildcard between the words, and none inside them."""
    escaped = [re.sub("[%_!]", r"!\g<0>", word) for word in words]
    # Left to themselves, PostgreSQL and Spark take a backslash for the escape.
    clause = " escape '!'" if re.search(r"[%_!\\]", "".join(words)) else ""
    return _Sql(_literal("%".join(escaped)) + clause)
