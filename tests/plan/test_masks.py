import random

import pyarrow as pa
import pytest

from mrbench.plan.masks import as_conditions, as_mask


@pytest.mark.parametrize("choices", [[True, False], [True, False, None]])
@pytest.mark.parametrize(("start", "stop"), [(0, 0), (0, 40), (3, 12), (9, 33), (21, 22)])
def test_a_mask_is_true_where_any_slice_of_conditions_is(choices, start, stop):
    values = random.Random(start).choices(choices, k=40)
    conditions = pa.chunked_array([values[:20], values[20:]])[start:stop]
    expected = [each is True for each in values[start:stop]]
    assert as_mask(conditions).tolist() == expected
    assert as_conditions(as_mask(conditions)).to_pylist() == expected
