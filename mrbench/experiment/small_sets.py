"""Small data sets, on which a plan can be checked when its real reference is unaffordable."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from mrbench.engines.base import Engine
from mrbench.experiment.datasets import CheckedData, Datasets
from mrbench.storage.dataset import Dataset, Split, TableFile
from mrbench.storage.scan import Reader

# At the first, each built-in query returns rows. The second is for nodes that cannot hold that.
_SCALE_FACTORS = (0.1, 0.01)
_BYTES_PER_TABLE = (16_000_000, 250_000)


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
        yield CheckedData(_start_of(data.dataset, size, engine), f"{data.fingerprint} {size}")


def _start_of(dataset: Dataset, size: int, engine: Engine) -> Dataset:
    """Return about so many bytes of each table: its first whole files, or the start of one."""
    tables: dict[str, tuple[TableFile, ...]] = {}
    cut = []
    for name, files in dataset.tables.items():
        ends = accumulate(file.size for file in files)
        tables[name] = tuple(file for file, end in zip(files, ends, strict=True) if end <= size)
        if not tables[name]:
            first = replace(dataset, tables={name: files[:1]})
            tables[name] = first.head(size / files[0].size).tables[name]
            cut.append(name)
    start = replace(dataset, tables=tables)
    splits = [start.splits(name, 1)[0] for name in cut]
    rows = engine.map(_count_rows, splits, "Sampling the data") if splits else []
    largest = max(dataset.tables, key=dataset.size)
    sf = dataset.sf * min(1, size / dataset.size(largest))
    return replace(start, sf=sf, first_rows=dict(zip(cut, rows, strict=True)))


def _count_rows(split: Split) -> int:
    return sum(map(len, Reader(split, split.definition.schema.columns.names[:1])))
