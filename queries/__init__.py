"""The workload: 22 queries derived from TPC-H, each a plan beside its reference SQL."""

from functools import cache
from importlib import import_module
from importlib.resources import files

from mrbench.errors import UsageError
from mrbench.plan import Query

# Raise this whenever a plan changes, so that unlike runs are never compared in silence.
WORKLOAD_VERSION = 1

NUMBERS = range(1, 23)


@cache
def load(number: int) -> Query:
    if number not in NUMBERS:
        raise UsageError(f"no query {number}: the queries are 1 to 22")
    module = import_module(f"{__name__}.q{number:02}")
    template = files(__name__).joinpath(f"q{number:02}.sql").read_text(encoding="utf-8")
    return Query(number, module.TITLE, module.plan, module.draw, template)
