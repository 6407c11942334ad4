"""The numbers of the user's own plans."""

from collections.abc import Sequence

from mrbench.plan.own import Plan
from mrbench.queries.base import Catalog

CATALOG = Catalog("own", "Your own data", version=1, has_scale_factor=False)

_FIRST_NUMBER = 101


def numbered(plans: Sequence[Plan]) -> dict[int, Plan]:
    """Number the plans as Q101, Q102 and so on, in the order given."""
    return dict(enumerate(plans, start=_FIRST_NUMBER))
