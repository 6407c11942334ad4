"""Tells the user what is going on, on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

Update = Callable[[float, str], None]  # how much is done, and a few words on it


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False)
        self._live = not quiet and (self._console.is_interactive or self._console.is_jupyter)

    def note(self, text: str) -> None:
        self._console.print(text, soft_wrap=True, emoji=False)

    @contextmanager
    def bar(self, title: str, total: float) -> Iterator[Update]:
        """A bar on a terminal. In a job's log, a line whenever the words change."""
        if not self._live:
            self.note(title)
            said = ""

            def log(done: float, words: str) -> None:
                nonlocal said
                if words not in ("", said):
                    self.note(f"{done / total:5.0%} {(said := words)}")

            yield log
            return
        display = progress.Progress(
            title,
            progress.BarColumn(bar_width=24),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=2,  # drawing takes time from the scheduler in this process
        )
        with display:
            task = display.add_task("", total=total)
            yield lambda done, words: display.update(task, completed=done, description=words)
