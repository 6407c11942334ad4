"""Small data sets, on which a plan can be checked when its real reference is unaffordable."""

from collections.abc import Iterator
from dataclasses import replace

from mrbench.engines.base import Engine
from mrbench.experiment.datasets import CheckedData, Datasets
from mrbench.storage.scan import Reader
from mrbench.storage.splits import Split

# At the first, each built-in query returns rows. The second is for nodes that cannot hold that.
_SCALE_FACTORS = (0.1, 0.01)
_BYTES_PER_TABLE = (16_000_000, 250_000)
_GROWTH = 10


def small_sets(
    data: CheckedData, datasets: Datasets, can_generate: bool, engine: Engine
) -> Iterator[CheckedData]:
    """Yield ever smaller sets with the same tables as the data.

    They are generated if they can be, since the starts of large tables have few keys in common.
    """
    if can_generate:
        for sf in _SCALE_FACTORS:
            if sf < data.dataset.sf:
                yield datasets.generated_like(data.dataset, sf, engine)
    for size in _BYTES_PER_TABLE:
        yield _start_of(data, size, engine)


def larger_set(
    data: CheckedData, datasets: Datasets, can_generate: bool, engine: Engine
) -> CheckedData | None:
    """Return a set that is larger than all the small ones, if the data is larger still."""
    dataset = data.dataset
    sf, size = _GROWTH * _SCALE_FACTORS[0], _GROWTH * _BYTES_PER_TABLE[0]
    if can_generate:
        return datasets.generated_like(dataset, sf, engine) if sf < dataset.sf else None
    return _start_of(data, size, engine) if size < max(map(dataset.size, dataset.tables)) else None


def _start_of(data: CheckedData, size: int, engine: Engine) -> CheckedData:
    """Return about so many bytes of each table, in a form that the reference can read too."""
    dataset = data.dataset
    start = dataset.start(size)
    cut = start.cut_tables
    splits = [start.splits(name, 1)[0] for name in cut]
    rows = engine.map(_count_rows, splits, "Sampling the data") if splits else []
    largest = max(dataset.tables, key=dataset.size)
    sf = dataset.sf * min(1, size / dataset.size(largest))
    start = replace(start, sf=sf, first_rows=dict(zip(cut, rows, strict=True)))
    return CheckedData(start, f"{data.fingerprint} {size}")


def _count_rows(split: Split) -> int:
    return sum(map(len, Reader(split, split.definition.schema.columns.names[:1])))
