"""The data that a run's settings ask for."""

from collections.abc import Iterable

from mrbench.errors import UsageError
from mrbench.experiment.settings import Settings
from mrbench.limits import LARGEST_SF
from mrbench.progress import Progress
from mrbench.queries.base import Executor, GeneratedData
from mrbench.storage.dataset import Dataset


class Datasets:
    """The user's own files, or a generated set in the cache for each scale factor."""

    def __init__(self, settings: Settings, progress: Progress) -> None:
        """Refuses bad files, so that no node is asked for in vain."""
        self._settings, self._progress = settings, progress
        self._own = settings.workload.open(settings.data) if settings.data else None
        self._made: dict[float, Dataset] = {}
        self.sizes = [self._own.sf] if self._own else settings.sf

    @property
    def split_anywhere(self) -> bool:
        """Whether some table is plain text, which gives as many map tasks as are asked for."""
        if self._own:
            return any(file.splits_anywhere for file in self._own.files)
        return self._settings.format == "tbl"

    def require_space(self, sizes: Iterable[float]) -> None:
        """For all the missing sets together."""
        distinct = set() if self._own else set(sizes)
        recipes = [self._recipe(sf) for sf in distinct]
        if any(sf > LARGEST_SF for sf in distinct):
            raise UsageError(f"--weak would grow the data past SF {LARGEST_SF}")
        missing = [recipe for recipe in recipes if not recipe.is_made()]
        for recipe in missing:
            recipe.require_space(sum(other.size for other in missing if other != recipe))

    def get(self, sf: float | None = None, executor: Executor | None = None) -> Dataset:
        """One that is missing is generated through the executor, or else here."""
        sf = sf or self.sizes[0]
        if sf not in self._made:
            self._made[sf] = self._own or self._recipe(sf).make(self._progress, executor)
            self._progress.note(f"Data: {self._made[sf]}")
        return self._made[sf]

    def _recipe(self, sf: float) -> GeneratedData:
        format = self._settings.format
        folder = self._settings.cache / f"sf{sf:.15g}-{format}"
        return self._settings.workload.generated(sf, format, folder, cached=True)
