"""The workloads, a folder each. The harness finds them by name, and imports none of them."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from mrbench.plan import Query
from mrbench.queries.base import Catalog, Workload

DEFAULT = "tpch"
#: The workload of the user's own plans.
OWN = "own"


@cache
def catalogs() -> Mapping[str, Catalog]:
    """Return every workload's catalog, by its name."""
    names = [each.name for each in iter_modules(__path__) if each.ispkg]
    return {name: import_module(f"{__name__}.{name}.catalog").CATALOG for name in names}


def modifications() -> dict[int, str]:
    """Return the names of all workloads' modifications, by their numbers."""
    return {n: name for each in catalogs().values() for n, name in each.modifications.items()}


def named_queries() -> dict[str, Query]:
    """Return the queries that are known by a name and not by their number, such as `sort`."""
    queries = (query for each in catalogs().values() for query in each.queries.values())
    return {query.name: query for query in queries if query.name}


def load_workload(name: str, *arguments: object) -> Workload:
    """Import a workload with its readers and its generator."""
    workload: Workload = import_module(f"{__name__}.{name}.workload").create(*arguments)
    return workload
