"""A query: a function from parameters to a plan, and the SQL that says what it must return."""

import inspect
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from mrbench.errors import UsageError
from mrbench.plan import sql
from mrbench.plan.jobs import Job

Parameters = dict[str, Any]

_Number = Annotated[
    Decimal,
    Field(max_digits=24, decimal_places=15),
    AfterValidator(lambda value: Decimal(f"{value.normalize():f}")),  # 1e3 as 1000
]
_NUMBER = "a number below 1,000,000,000 with up to 15 decimals"
# For each annotation that a plan's parameter may have: what it accepts, and the same in words.
_KINDS: dict[object, tuple[Any, str]] = {
    int: (Annotated[int, Field(ge=-100_000, le=100_000)], "a whole number up to 100,000"),
    Decimal: (_Number, _NUMBER),
    Decimal | None: (_Number, _NUMBER),
    date: (
        Annotated[
            date,
            Field(ge=date(1000, 1, 1), lt=date(9000, 1, 1)),
            BeforeValidator(lambda value: date.fromisoformat(str(value))),
        ],
        "a date such as 1995-03-15, in the years 1000 to 8999",
    ),
    str: (
        Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,100}$")],
        "one line of 1 to 100 characters",
    ),
}


@dataclass(frozen=True)
class Query:
    """`plan`'s signature declares the parameters: their names, types and validation values."""

    number: int
    title: str
    plan: Callable[..., Job]
    draw: Callable[[random.Random], Parameters]
    template: str
    #: For parameters whose possible values are known: a function that returns a value as the data
    #: spells it, or raises a ValueError with advice if it can match nothing.
    domains: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)

    def parameters(
        self, seed: int | None = None, overrides: Mapping[str, object] | None = None
    ) -> Parameters:
        """Return the validation values, or those drawn from the seed, with the overrides on top.

        An override is refused if it is of the wrong type, or can match nothing.
        """
        declared = inspect.signature(self.plan).parameters
        for name, each in declared.items():
            if each.default is each.empty:
                raise UsageError(f"{self.title}: parameter {name} needs a default value")
        values = {name: each.default for name, each in declared.items()}
        if seed is not None:
            # A generator for each query, so that a draw does not depend on which others run.
            values |= self.draw(random.Random(f"{seed}/{self.number}"))
        for name, value in (overrides or {}).items():
            label = f"q{self.number}.{name}"
            if name not in declared:
                raise UsageError(f"no parameter {label}: Q{self.number} has {', '.join(declared)}")
            kind = _KINDS.get(declared[name].annotation) or _KINDS.get(type(values[name]))
            if kind is None:
                raise UsageError(f"{label} can be set only if it is an int, Decimal, date or str")
            values[name] = _typed(label, value, *kind)
            if name in self.domains:
                values[name] = _within(label, values[name], self.domains[name])
        return values

    def sql(self, parameters: Parameters) -> str:
        return sql.render(self.template, parameters)


def _typed(label: str, value: object, kind: Any, in_words: str) -> object:
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError:
        raise UsageError(f"{label} must be {in_words}, not {value!r}") from None


def _within(label: str, value: object, domain: Callable[[Any], object]) -> object:
    try:
        return domain(value)
    except ValueError as advice:
        shown = repr(value) if isinstance(value, str) else value
        raise UsageError(f"{label}={shown} can match nothing in the data. {advice}") from None
