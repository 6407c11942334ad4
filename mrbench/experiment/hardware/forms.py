"""How long a measurement takes, in its short form and its long one."""

from dataclasses import dataclass

from mrbench.limits import LEAST_HARDWARE_S


@dataclass(frozen=True)
class Form:
    """A budget, and the bounds of one trial within it."""

    seconds: float
    #: Whether links are also measured over plain TCP.
    raw_tcp: bool
    #: For each pass over the cores. Less than 0.1 s could fit between two throttlings by a cgroup.
    longest_on_cores_s: float
    shortest_on_disk_s: float
    longest_on_disk_s: float
    #: The bytes that one stream writes at most.
    most_written: int
    #: The share of the usual rate below which a host is retested once, though none would accuse it.
    doubtful: float


SHORT = Form(
    LEAST_HARDWARE_S,
    raw_tcp=False,
    longest_on_cores_s=0.1,
    shortest_on_disk_s=0.1,
    longest_on_disk_s=0.25,
    most_written=64 << 20,
    doubtful=0,
)


def long_form(seconds: float) -> Form:
    return Form(
        seconds,
        raw_tcp=True,
        longest_on_cores_s=0.5,
        shortest_on_disk_s=0.25,
        longest_on_disk_s=3,
        most_written=1 << 30,
        doubtful=0.75,
    )
