"""What a schedule hands to the runner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable
from dataclasses import dataclass

from mrbench.experiment.judging import Attempt
from mrbench.experiment.session import History, Session
from mrbench.experiment.setting_up import Experiment


@dataclass(frozen=True)
class Measurement:
    """What is timed, and repeated, as one: an execution, or a whole round of streams."""

    #: It is added to the history's `done` once an attempt was not disturbed.
    key: Hashable
    attempt: Callable[[], Attempt]


Measurements = Generator[Measurement, None, None]


class Schedule(ABC):
    #: Whether its answers are those of the queries on the data as it was given, so that their
    #: references can be computed before anything is timed.
    reads_original_data = True
    #: How many executions it stores at once, if it times them in rounds.
    round_size: int | None = None

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.progress = experiment.progress

    def take_stock(self, history: History) -> set[int]:
        """Find out what is left to do, before any node starts, and return its node counts."""
        return set(self.experiment.placement.nodes)

    def expected_seconds(self, one_pass: float) -> float:
        """Estimate what it takes, given the seconds of each query once at each point."""
        return one_pass * self.experiment.options.repeat

    def remaining_seconds(self) -> float | None:
        """Estimate what the rest takes, without queue waits. None if it has no pace to go by."""
        return None

    @abstractmethod
    def measurements(self, session: Session) -> Measurements:
        """Yield what is left to do on these nodes. Each is stored before the next is asked for."""
