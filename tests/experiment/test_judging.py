import pyarrow as pa
import pytest

from mrbench.experiment.judging import Observation

ANSWER = pa.table({"n": [1]})
REFERENCE = object()


@pytest.mark.parametrize(
    ("observed", "reference", "disturbance", "verdict"),
    [
        ({}, REFERENCE, None, ("ok", None)),
        ({}, None, None, ("unchecked", None)),
        ({}, REFERENCE, "lost", ("disturbed", "lost")),
        ({"compare": lambda *_: "differs"}, REFERENCE, None, ("wrong", "differs")),
        ({"compare": lambda *_: "differs"}, REFERENCE, "lost", ("wrong", "differs")),
        ({"answer": None, "error": "raised"}, REFERENCE, None, ("failed", "raised")),
        ({"answer": None, "error": "raised"}, REFERENCE, "lost", ("disturbed", "lost")),
        ({"checked_itself": True}, None, None, ("ok", None)),
        ({"checked_itself": True, "wrong_rows": "too few"}, None, None, ("wrong", "too few")),
        ({"checked_itself": True, "answer": None, "error": "x"}, None, None, ("failed", "x")),
    ],
)
def test_each_way_to_end_has_its_status(observed, reference, disturbance, verdict):
    usual = {"answer": ANSWER, "error": None, "reference": None, "compare": lambda *_: None}
    assert Observation("Q1", {}, **usual | observed).judge(reference, disturbance) == verdict
