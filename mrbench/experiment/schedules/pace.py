"""How long the rest of a sweep will take, queue waits apart."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import fmean

from mrbench.experiment.grid import Point

Step = tuple[Point, int]  # and a query


class Pace:
    def __init__(self, steps: Iterable[Step]) -> None:
        self._left = Counter(steps)
        self.total = self._left.total()
        self._took: defaultdict[Step, list[float]] = defaultdict(list)

    @property
    def done(self) -> int:
        return self.total - self._left.total()

    def advance(self, step: Step, seconds: float | None = None) -> None:
        """Count a step as done. One without seconds was not needed."""
        self._left[step] -= 1
        if seconds is not None:
            self._took[step].append(seconds)

    def remaining(self, nodes: int | None = None) -> float:
        """Estimate the seconds left, in all or at one node count.

        A step that has not run yet is scaled from the others by its data for each node.
        """
        means = {step: fmean(times) for step, times in self._took.items()}
        seconds: defaultdict[int | None, float] = defaultdict(float)
        loads: defaultdict[int | None, float] = defaultdict(float)
        for (point, query), mean in means.items():
            for key in (query, None):
                seconds[key] += mean
                loads[key] += point.sf / point.nodes

        def expected(point: Point, query: int) -> float:
            like = query if query in loads else None
            return means.get((point, query), point.sf / point.nodes * seconds[like] / loads[like])

        return sum(
            count * expected(point, query)
            for (point, query), count in self._left.items()
            if nodes in (None, point.nodes)
        )
