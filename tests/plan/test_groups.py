import numpy as np
import pyarrow as pa
import pytest

from mrbench.plan.groups import aggregated

KERNELS = [([], "count_all")] + [
    ([column], kernel) for column in ("full", "gappy") for kernel in ("count", "sum", "min", "max")
]


@pytest.mark.parametrize("seed", range(40))
def test_integers_are_grouped_as_arrow_groups_them(seed):
    draw = np.random.default_rng(seed)
    rows = int(draw.choice([2, 3, 50, 2_000]))

    def key():
        kind = np.iinfo(draw.choice([np.int8, np.int32, np.int64]))
        span = min(int(draw.choice([1, 5, 10**4, 2**52, 2**63 - 1])), kind.max)
        low = int(draw.choice([kind.min, -span // 2, kind.max - span]))
        values = pa.array(draw.choice(draw.integers(low, low + span, 30, kind.dtype, True), rows))
        if draw.random() < 0.2:
            return values.cast(pa.string()).dictionary_encode()
        return values.view(pa.date32()) if kind.bits == 32 and draw.random() < 0.5 else values

    keys = {f"key{at}": key() for at in range(draw.integers(1, 4))}
    full = draw.integers(-(2**50), 2**50, rows)
    gappy = pa.array(draw.integers(-(2**31), 2**31, rows, np.int32), mask=draw.random(rows) < 0.7)
    table = pa.table({**keys, "full": full, "gappy": gappy})
    table = pa.concat_tables([table[1:], table[:1]]) if seed % 2 else table[1:]

    expected = table.group_by(list(keys)).aggregate(KERNELS)
    found = aggregated(table, tuple(keys), KERNELS).rename_columns(expected.column_names)
    assert found.schema.types == expected.schema.types
    assert sorted(map(str, as_numbers(found))) == sorted(map(str, as_numbers(expected)))


def as_numbers(table):
    """Return the rows, with dates as days, since Python's end in the year 9999."""
    kinds = [
        (each.name, pa.int32() if each.type == pa.date32() else each.type) for each in table.schema
    ]
    return table.cast(pa.schema(kinds)).to_pylist()
