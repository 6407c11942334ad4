"""Searches for the best task counts, by racing them on one cluster."""

import math
import time
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from mrbench.analysis.tuning import HOPELESS, Ranking, Tuning, rank
from mrbench.cluster.schedulers.base import clock
from mrbench.errors import MrbenchError, UsageError
from mrbench.experiment.grid import Point, rotated
from mrbench.experiment.run import Sweep
from mrbench.experiment.session import Session
from mrbench.experiment.settings import Settings
from mrbench.limits import MOST_MAPS, MOST_REDUCERS
from mrbench.progress import Progress, Update
from mrbench.records.results import Results
from mrbench.units import Duration

_ROUNDS = 7

Counts = tuple[int, int]


class _Settings(Settings):
    verb: ClassVar[str] = "tune"
    budget: Duration = Field(600, description="a duration such as 90s or 10m")

    @model_validator(mode="after")
    def _one_point(self) -> Self:
        if len(self.sf) > 1 or len(self.nodes or []) > 1 or self.weak or self.preset:
            raise UsageError("tune takes one --sf and one --nodes")
        if self.baseline:
            raise UsageError("tune does not take --baseline")
        return self

    def identity(self) -> dict[str, Any]:
        # A larger budget carries the same search on.
        return super().identity() | {"budget": None}


def tune(*, progress: bool = True, **options: object) -> Tuning:
    """Find the best M and R within `budget`, such as "10m". Takes `run`'s options for one point.

    The queries are by default `quick`. Lists in maps and reduces limit the search to those.
    """
    given = {name: value for name, value in options.items() if value is not None}
    defaults = {"queries": None if given.get("plans") else "quick", "repeat": _ROUNDS}
    settings = _Settings.of(**defaults | given)
    sweep = Sweep.of(settings, Progress(quiet=not progress))
    with sweep.one_session() as session:
        session.prepare()
        with sweep.progress.bar("Tuning", settings.budget) as update:
            race = _Race(settings, session, sweep.points[0], update)
            race.run()
        ranking = race.ranking()
        if ranking is None or len(ranking.table) < 2:
            raise MrbenchError(
                f"no two settings got through the queries in {clock(settings.budget)}: "
                "raise --budget, or choose fewer --queries"
            )
    return Tuning(ranking, session.results())


class _Race:
    def __init__(self, settings: _Settings, session: Session, point: Point, update: Update) -> None:
        self._settings, self._session, self._point, self._update = settings, session, point, update
        self._default = session.stored.defaults[point.sf, point.nodes]
        self._began = time.monotonic()
        self._passes: dict[Counts, int] = {}

    def run(self) -> None:
        """Explores around the best so far, then repeats those that may still be the best."""
        settings = self._settings
        start = (settings.maps or self._default[:1])[0], (settings.reduces or self._default[1:])[0]
        entrants = [start, *self._around(start)]
        while entrants:
            if not all(self._pass(counts) for counts in entrants) or not (
                ranking := self.ranking()
            ):
                return
            table = ranking.table
            ranked: list[Counts] = list(zip(table["maps"], table["reduces"], strict=True))
            alive = (table["verdict"] != "slower") & (table["ratio"] < HOPELESS)
            # The default stays in, since the answer is a gain over it.
            racing = [
                each for each, keep in zip(ranked, alive | table["default"], strict=True) if keep
            ]
            racing = [each for each in racing if self._passes.get(each, 0) < settings.repeat]
            fewest = min((self._passes.get(each, 0) for each in racing), default=0)
            behind = [each for each in racing if self._passes.get(each, 0) == fewest]
            settled = alive.sum() == 1 and table["repeats"].iloc[0] >= 3
            untried = [each for each in self._around(ranked[0]) if each not in self._passes]
            entrants = untried or (rotated(behind, fewest) if behind and not settled else [])

    def ranking(self) -> Ranking | None:
        rows = Results(self._session.stored.results.folder).queries
        # A pass that the budget cut short says nothing against its counts.
        passes = rows.groupby(["maps", "reduces", "repeat"])["query"].transform("nunique")
        whole = rows[passes == len(self._settings.numbers)]
        return rank(whole) if len(whole) else None

    def _around(self, counts: Counts) -> list[Counts]:
        """Half and twice each count, in whole waves; or all that were listed."""
        slots = self._session.engine.slots

        def steps(count: int, listed: list[int] | None, most: int) -> list[int]:
            waves = (slots * math.ceil(each / slots) for each in (count / 2, count * 2))
            return listed or [min(each, most) for each in waves]

        maps = steps(counts[0], self._settings.maps, MOST_MAPS)
        reduces = steps(counts[1], self._settings.reduces, MOST_REDUCERS)
        near = [*((each, counts[1]) for each in maps), *((counts[0], each) for each in reduces)]
        return [each for each in dict.fromkeys(near) if each != counts]

    def _pass(self, counts: Counts) -> bool:
        """False once the budget is spent."""
        repeat = self._passes[counts] = self._passes.get(counts, 0) + 1
        stored, point = self._session.stored, Point(self._point.sf, self._point.nodes, *counts)
        for query in self._settings.numbers:
            trial, spent = stored.trial(point, query, repeat), time.monotonic() - self._began
            if trial not in stored.done:
                if spent >= self._settings.budget:
                    return False
                self._update(spent, f"M {counts[0]}, R {counts[1]}, pass {repeat}")
                self._session.measure(trial)
        return True
