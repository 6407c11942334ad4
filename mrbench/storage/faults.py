"""What is wrong with a file's contents, and which line or row is the first that it applies to."""

import bisect
from collections.abc import Callable


class Fault(ValueError):
    """A cause. Whoever catches it adds the file and the place."""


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
