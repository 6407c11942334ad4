"""The note with which every view, and every refusal, says that a run is unfinished."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from mrbench.errors import UsageError
from mrbench.records.results import Results, load

Arguments = ParamSpec("Arguments")
View = TypeVar("View")


def unfinished_note(run: Results, name: str = "The run") -> list[str]:
    """Return a note if the run lacks some of its executions."""
    if run.completion.finished:
        return []
    return [f"{name} is unfinished: {run.completion}. See `mrbench status`."]


def unfinished_notes(runs: Sequence[Results]) -> list[str]:
    """Return a note for each unfinished run, which names it if there are several."""
    if len(runs) == 1:
        return unfinished_note(runs[0])
    return [note for run in runs for note in unfinished_note(run, run.folder.name)]


def noting_unfinished(view: Callable[Arguments, View]) -> Callable[Arguments, View]:
    """Add those notes to the refusals of a function whose positional parameters are runs.

    What it finds missing may only be yet to come.
    """

    @wraps(view)
    def noting(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> View:
        try:
            return view(*arguments, **keywords)
        except UsageError as refusal:
            sources = inspect.signature(view).bind(*arguments, **keywords).args
            for note in unfinished_notes(list(_readable(sources))):
                if note not in getattr(refusal, "__notes__", []):  # one view may call another
                    refusal.add_note(note)
            raise

    return noting


def _readable(sources: Sequence[Any]) -> Iterator[Results]:
    for source in sources:
        if isinstance(source, list | tuple):
            yield from _readable(source)
        else:
            with suppress(UsageError):
                yield load(source)
