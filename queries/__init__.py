"""The workload: 22 queries derived from TPC-H, each a plan beside its reference SQL."""

from functools import cache
from importlib import import_module
from importlib.resources import files

from mrbench.errors import UsageError
from mrbench.plan import Query

# Raise this whenever a plan changes, so that unlike runs are never compared in silence.
WORKLOAD_VERSION = 1

NUMBERS = range(1, 23)

#: A subset that stands for all 22: its times, by these weights, add up to about their total.
#: `mrbench select` chose it from SF1 in both formats, on two workers with default task counts.
QUICK = {1: 1.0, 5: 3.09, 9: 1.0, 10: 8.39, 11: 4.08, 21: 2.31}


@cache
def load(number: int) -> Query:
    if number not in NUMBERS:
        raise UsageError(f"no query {number}: the queries are 1 to 22")
    module = import_module(f"{__name__}.q{number:02}")
    template = files(__name__).joinpath(f"q{number:02}.sql").read_text(encoding="utf-8")
    return Query(number, module.TITLE, module.plan, module.draw, template, module.DOMAINS)
