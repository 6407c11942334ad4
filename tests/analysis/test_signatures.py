"""The API names its options, so that completion and type checkers can help."""

import inspect

import pytest

import mrbench
from mrbench.display.figures import Figures

NAMES = ["profile", "report", "scaling", "predict", "select", "compare", "export"]
NAMES += ["throughput", "baselines", "history"]


@pytest.mark.parametrize(
    "function", [*(getattr(mrbench, name) for name in NAMES), Figures, Figures.__call__]
)
def test_every_option_has_a_name_and_a_type(function):
    for name, parameter in inspect.signature(function).parameters.items():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert name == "self" or parameter.annotation not in (object, parameter.empty)
