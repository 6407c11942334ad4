"""Python's garbage collector, in the processes that are mrbench's own."""

import atexit
import gc

_YOUNG_OBJECTS = 10_000  # Python's own threshold is 700


def collect_seldom() -> None:
    """Spare this process the collections that would slow its imports and its exit."""
    gc.set_threshold(_YOUNG_OBJECTS)
    atexit.register(gc.freeze)
