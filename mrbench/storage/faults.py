"""What is wrong with a file's contents, and which line or row is the first that it applies to."""

import bisect
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyarrow as pa


class Fault(ValueError):
    """A cause. Whoever catches it adds the file and the place."""


@contextmanager
def in_column(name: str) -> Iterator[None]:
    """Add a column's name to a fault, or to pyarrow's refusal of one of its values."""
    try:
        yield
    except (Fault, pa.ArrowInvalid) as error:
        raise Fault(f"{name}: {str(error).rpartition('Invalid: ')[2]}") from None


def first_fault(count: int, check: Callable[[int], object]) -> tuple[int, str]:
    """Return the index of the first item that a check refuses, and the cause.

    `check(n)` looks at the first n items. Libraries seldom say which one they refuse.
    """

    def cause(at: int) -> str:
        try:
            check(at + 1)
        except Fault as fault:
            return str(fault)
        return ""

    at = bisect.bisect(range(count), False, key=lambda at: bool(cause(at)))
    return at, cause(at)
