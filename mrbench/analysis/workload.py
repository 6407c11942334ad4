"""What the views say differently for each workload. All of it comes from the run's catalog."""

from mrbench.queries.base import Catalog
from mrbench.records.results import Results

_GIGABYTES = {"TB": 1e3, "GB": 1, "MB": 1e-3, "kB": 1e-6}  # in each unit


def size_heading(catalog: Catalog) -> str:
    """Return the heading of a column of sizes."""
    return "SF" if catalog.has_scale_factor else "Size"


def size_value(sf: float, catalog: Catalog) -> str:
    """Return a size as a table shows it: `0.1`, or `1.23 MB`."""
    if catalog.has_scale_factor:
        return f"{sf:g}"
    unit = next((unit for unit, gigabytes in _GIGABYTES.items() if sf >= gigabytes), "kB")
    return f"{sf / _GIGABYTES[unit]:.4g} {unit}"


def size_name(sf: float, catalog: Catalog) -> str:
    """Return a size as a sentence names it: `SF 0.1`, or `1.23 MB`."""
    value = size_value(sf, catalog)
    return f"SF {value}" if catalog.has_scale_factor else value


def query_titles(results: Results) -> dict[int, str]:
    """Return the titles of the built-in queries and of the user's plans, by their numbers."""
    built_in = {number: query.title for number, query in results.catalog.queries.items()}
    return built_in | results.titles
