"""A plan as text."""

import re
import textwrap
from collections.abc import Iterator
from itertools import groupby

from mrbench.plan.jobs import Job, Map, Scan, TableFunction
from mrbench.plan.output import WritingJob

_WIDTH = 100
_LABEL = 9


def describe(plan: Job) -> str:
    """List the jobs step by step, with what each map, combiner and reducer does."""
    lines = []
    for step, jobs in groupby(plan.jobs, key=lambda job: job.step):
        lines.append(f"Step {step}")
        for job in jobs:
            lines.append(f"  {job.name} ({'1 reducer' if job.fixed_size else 'R reducers'})")
            for each in job.maps:
                lines += _map("map", each, indent=4)
            lines.append(_line("reduce", _name(job.reducer), indent=4))
            if isinstance(job, WritingJob):
                lines.append(_line("write", f"a file of {job.format} for each reducer", indent=4))
        lines.append("")
    return "\n".join(lines).rstrip()


def _map(label: str, rows: Map, indent: int) -> Iterator[str]:
    origin = "scan" if isinstance(rows.source, Scan) else "output of"
    yield _line(label, f"{origin} {rows.source.name}", indent)
    if isinstance(rows.source, Scan) and rows.source.types:
        declared = (f"{column} is {kind}" for column, kind in rows.source.types)
        yield _line("types", ", ".join(declared), indent)
    for mapper in rows.mappers:
        yield _line("", _name(mapper.function), indent)
        if mapper.side:
            yield from _map("side", mapper.side, indent + _LABEL)
    if rows.combiner:
        yield _line("combine", _name(rows.combiner), indent)
    if rows.key and label == "map":
        yield _line("key", ", ".join(rows.key), indent)


def _line(label: str, text: str, indent: int) -> str:
    head = " " * indent + label.ljust(_LABEL)
    hanging = " " * (len(head) + 2)
    return textwrap.fill(
        text, _WIDTH, initial_indent=head, subsequent_indent=hanging, break_on_hyphens=False
    )


def _name(function: TableFunction) -> str:
    """Name a function without its address, which would differ in every process."""
    return re.sub(" at 0x[0-9a-f]+", "", getattr(function, "__name__", str(function)))
