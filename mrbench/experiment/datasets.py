"""The data that a run's settings ask for."""

from pathlib import Path

from mrbench.data.dataset import Dataset
from mrbench.data.discover import open_dataset
from mrbench.data.generate import generate
from mrbench.errors import UsageError
from mrbench.experiment.settings import Settings
from mrbench.progress import Progress


def datasets(settings: Settings, progress: Progress) -> list[Dataset]:
    """The user's own files, or a generated set in the cache for each scale factor."""
    if settings.data:
        found = [open_dataset(settings.data)]
    else:
        found = [
            generate(sf, settings.format, _cached(settings, sf), progress, repair=True)
            for sf in settings.sf
        ]
    for dataset in found:
        progress.note(f"Data: {dataset}")
    return found


def require_outside(data: Path, **folders: Path | None) -> None:
    for option, folder in folders.items():
        if folder and folder.resolve().is_relative_to(data.resolve()):
            raise UsageError(
                f"{folder} is inside --data, which is never written to: set --{option}"
            )


def _cached(settings: Settings, sf: float) -> Path:
    return settings.cache / f"sf{sf:.15g}-{settings.format}"
