"""The data that a run's settings ask for."""

from mrbench.data.dataset import Dataset
from mrbench.data.discover import open_dataset
from mrbench.data.generate import Recipe, Spread
from mrbench.experiment.settings import Settings
from mrbench.progress import Progress


class Datasets:
    """The user's own files, or a generated set in the cache for each scale factor."""

    def __init__(self, settings: Settings, progress: Progress) -> None:
        """Refuses bad files and too little space, so that no node is asked for in vain."""
        self._progress = progress
        self._own = [open_dataset(settings.data)] if settings.data else []
        self._recipes = [
            Recipe(sf, settings.format, settings.cache / f"sf{sf:.15g}-{settings.format}", True)
            for sf in ([] if settings.data else settings.sf)
        ]
        self._made: list[Dataset] = []
        for recipe in self._recipes:
            if not recipe.is_made():
                recipe.require_space()

    def get(self, spread: Spread | None = None) -> list[Dataset]:
        """What is missing is generated through `spread`, or else here."""
        if not self._made:
            self._made = self._own or [each.make(self._progress, spread) for each in self._recipes]
            for dataset in self._made:
                self._progress.note(f"Data: {dataset}")
        return self._made
