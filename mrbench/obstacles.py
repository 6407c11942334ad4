"""What keeps a run from fitting its machine. A run stops at the first, and a dry run lists all."""

from collections.abc import Iterator
from contextlib import contextmanager

from mrbench.errors import MrbenchError


class Obstacles:
    """Where the checks of a run's needs against its machine's limits report."""

    def __init__(self, listing: bool = False) -> None:
        #: Whether a refusal is only listed, and setting up goes on.
        self.listing = listing
        self.found: list[str] = []

    @contextmanager
    def check(self) -> Iterator[None]:
        """Run one check. If it refuses and that is listed, the rest of the block is skipped."""
        try:
            yield
        except MrbenchError as refusal:
            if not self.listing:
                raise
            if str(refusal) not in self.found:
                self.found.append(str(refusal))


#: For real runs.
REFUSING = Obstacles()
