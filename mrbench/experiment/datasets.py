"""The data that a run's options ask for."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rich.filesize import decimal as readable

from mrbench.errors import DataError, UsageError
from mrbench.experiment.grid import Input
from mrbench.experiment.options.groups import DataOptions
from mrbench.files import free_bytes
from mrbench.limits import LARGEST_SF
from mrbench.progress import Progress
from mrbench.queries.base import Executor, GeneratedData, Workload
from mrbench.storage.dataset import Dataset
from mrbench.storage.fingerprint import fingerprint

_BYTES_PER_SF = 1e9


@dataclass(frozen=True)
class CheckedData:
    """A data set that is fit to be timed."""

    dataset: Dataset
    fingerprint: str


class Datasets:
    """The user's own files, or a generated set in the cache for each size and format."""

    def __init__(
        self, options: DataOptions, cache: Path, workload: Workload, progress: Progress
    ) -> None:
        """Refuse bad files now, so that no node is asked for in vain."""
        self._cache = cache
        self._workload = workload
        self._progress = progress
        #: The user's files, before they are checked.
        self.own = _opened(workload, options.data) if options.data else None
        self._opened: dict[Input, Dataset] = {}
        self.sizes = [self.own.sf] if self.own else options.sf
        self.formats = [self.own.format] if self.own else generated_formats(options, workload)

    def splits_anywhere(self, input: Input) -> bool:
        """Say whether some table is plain text, which gives as many map tasks as are asked for."""
        if self.own:
            return any(file.splits_anywhere for file in self.own.files)
        return input.format != "parquet"

    def require_space(self, inputs: Iterable[Input]) -> None:
        """Refuse a cache that cannot hold all the missing sets together, and the largest output."""
        inputs = set(inputs)
        distinct = set() if self.own else inputs
        if any(each.sf > LARGEST_SF for each in distinct):
            raise UsageError(f"--weak would grow the data past SF {LARGEST_SF}")
        wanted = (self.in_cache(each.sf, each.format) for each in distinct)
        missing = [each for each in wanted if not each.is_made()]
        for each in missing:
            each.require_space(sum(other.size for other in missing if other is not each))
        share = self._workload.catalog.output_share
        if output := share * max(each.sf for each in inputs) * _BYTES_PER_SF:
            needed = int(output + sum(each.size for each in missing))
            folder, free = free_bytes(self._cache)
            if needed > free:
                what = "the data and the output take" if missing else "the output takes"
                raise UsageError(
                    f"{what} about {readable(needed)} in the cache, and the file system of "
                    f"{folder} has {readable(free)} free: use less data, or another --cache"
                )

    def open(self, input: Input, executor: Executor | None = None) -> Dataset:
        """Open a data set. One that is missing is generated through the executor, or else here."""
        if input not in self._opened:
            dataset = self.own or self.generated(input.sf, input.format, executor)
            self._opened[input] = dataset
            has_sf = self._workload.catalog.has_scale_factor
            self._progress.note(f"Data: {dataset if has_sf else dataset.describe_files()}")
        return self._opened[input]

    def checked(self, input: Input, executor: Executor) -> CheckedData:
        """Open and fingerprint a data set, and have the workload check it if it is the user's."""
        dataset = self.open(input, executor)
        digest = self._fingerprint(dataset, executor)
        if self.own:
            dataset = self._workload.check(dataset, digest, self._cache, executor)
        return CheckedData(dataset, digest)

    def generated(self, sf: float, format: str, executor: Executor | None) -> Dataset:
        """Return a set from the cache, generating it if it is missing."""
        return self.in_cache(sf, format).make(self._progress, executor)

    def generated_like(self, dataset: Dataset, sf: float, executor: Executor) -> CheckedData:
        """Return a generated set of another size, which is Parquet if this one is."""
        format = "parquet" if dataset.format == "parquet" else "tbl"
        other = self.generated(sf, format, executor)
        return CheckedData(other, self._fingerprint(other, executor))

    def _fingerprint(self, dataset: Dataset, executor: Executor) -> str:
        hash_blocks = partial(executor.map, title="Fingerprinting the data")
        return fingerprint(dataset, self._cache, hash_blocks)

    def in_cache(self, sf: float, format: str) -> GeneratedData:
        """Describe a generated set, which may be missing."""
        format = self._workload.catalog.format or format
        folder = self._cache / f"sf{sf:.15g}-{format}"
        return self._workload.generated(sf, format, folder, cached=True)


def generated_formats(options: DataOptions, workload: Workload) -> list[str]:
    """Return the formats that --format asks for, or else the one that the workload has."""
    catalog = workload.catalog
    if catalog.format and options.is_given("format"):
        raise UsageError(f"{catalog.name} has only one format of data: leave out --format")
    return [catalog.format] if catalog.format else options.format


def _opened(workload: Workload, folder: Path) -> Dataset:
    try:
        return workload.open(folder)
    except DataError as error:
        if folder.is_dir() and not workload.recognises(folder):
            error.add_note("For tables of your own, give your job with --plan, and no --queries")
        raise
