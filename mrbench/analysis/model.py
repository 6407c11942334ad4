"""The Universal Scalability Law, extended over the data's size s on n nodes:

    seconds = overhead + parallel * s / n + serial * s + coordination * n

At one size these are the law's three terms: work that divides, contention and coherency.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import nnls

from mrbench.analysis.noise import RUN_NOISE

Floats = NDArray[np.float64]
Terms = Callable[[Floats, Floats], list[Floats]]

_DRAWS = 400
_POOR_FIT = 0.10
_LEVELS = (0.05, 0.95)
# Sizes of a weak sweep are rounded, which must not pass for a second direction.
_ROUNDING = 1e-4


def _law(sf: Floats, nodes: Floats) -> list[Floats]:
    return [np.ones_like(sf), sf / nodes, sf, nodes]


def determines(sizes: ArrayLike, counts: ArrayLike, sf: float, nodes: float) -> bool:
    """Says whether times at those points fix the model's time at this one."""
    tried = np.asarray(sizes, float), np.asarray(counts, float)
    wanted = zip(tried, (sf, nodes), strict=True)
    if any(value not in each and len(set(each)) < 3 for each, value in wanted) or not len(tried[0]):
        return False
    # Both are scaled by the measured points alone. Beside a far target they would all look alike.
    design = _matrix(_law, *tried)
    norms = np.linalg.norm(design, axis=0)
    target = _matrix(_law, sf, nodes)[0] / norms
    weights = np.linalg.lstsq((design / norms).T, target, _ROUNDING)[0]
    unreached = target - weights @ (design / norms)
    return bool(np.linalg.norm(unreached) < _ROUNDING * np.linalg.norm(target))


def _distinct_terms(design: Floats) -> int:
    """Counts the terms that the points tell apart. At one size, overhead and serial are one."""
    return int(np.linalg.matrix_rank(design / np.linalg.norm(design, axis=0), rtol=_ROUNDING))


def _matrix(terms: Terms, sf: ArrayLike, nodes: ArrayLike) -> Floats:
    return np.column_stack(terms(*np.broadcast_arrays(*np.atleast_1d(sf, nodes))).copy()).astype(
        float
    )


class Model:
    def __init__(
        self, sizes: ArrayLike, counts: ArrayLike, seconds: ArrayLike, error: float
    ) -> None:
        """`error` is the typical relative error of the times, from their repeats and runs."""
        self._seconds, smallest = np.asarray(seconds, float), np.min(np.asarray(sizes))
        design = _matrix(_law, sizes, counts)
        #: overhead, parallel, serial and coordination. None is negative.
        self.coefficients = _fit(design, self._seconds)
        misses = np.log(design @ self.coefficients / self._seconds)
        #: Whether there are more points than terms. Otherwise a close fit shows nothing.
        self.is_tested = len(misses) > _distinct_terms(design)
        largest_miss = float(np.abs(np.expm1(misses)).max())
        #: Even an untested model can miss, since no coefficient may be negative.
        self.fits_poorly = largest_miss > _POOR_FIT
        #: The largest relative miss at a measured point. NaN if the model is not tested.
        self.misfit = largest_miss if self.is_tested else np.nan
        freedom = len(misses) - int(np.count_nonzero(self.coefficients))
        residual = np.sqrt((misses**2).sum() / freedom) if freedom > 0 else 0.0
        noise = np.nanmax([residual, error, RUN_NOISE])

        # The range also covers shapes that a few points cannot tell from the law's.
        shapes: list[Terms] = [
            _law,
            lambda s, n: [*_law(s, n)[:3], np.log(n)],
            lambda s, n: [*_law(s, n), s * np.log(np.maximum(s / smallest, 1)) / n],
        ]
        random = np.random.default_rng(0)
        degrees = max(freedom, 5)
        scales = noise * np.sqrt(degrees / random.chisquare(degrees, (_DRAWS, 1)))
        luck = np.exp(scales * random.normal(size=(_DRAWS, len(misses) + 1)))
        self._next_run = luck[:, -1]
        self._draws = [
            (terms, np.array([_fit(matrix, self._seconds * each) for each in luck[:, :-1]]))
            for terms in shapes
            for matrix in [_matrix(terms, sizes, counts)]
        ]

    def seconds(self, sf: ArrayLike, nodes: ArrayLike) -> Floats:
        return _matrix(_law, sf, nodes) @ self.coefficients

    def range(self, sf: ArrayLike, nodes: ArrayLike) -> tuple[Floats, Floats]:
        """Where nine new runs of ten should fall, if any of the shapes is right."""
        times = (_matrix(terms, sf, nodes) @ draws.T for terms, draws in self._draws)
        bounds = np.array([np.quantile(each * self._next_run, _LEVELS, axis=1) for each in times])
        return bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)

    def last_efficient(self, sf: float, base: int, most: int, level: float) -> tuple[int, int, int]:
        """The most nodes, up to `most`, whose efficiency reaches the level; and a range for it."""
        counts = np.arange(base, max(base, most) + 1)

        def last(times: Floats) -> Floats:
            costs = times * counts[:, None]
            return np.asarray(base - 1 + np.cumprod(costs[0] >= level * costs, axis=0).sum(axis=0))

        drawn = (last(_matrix(terms, sf, counts) @ draws.T) for terms, draws in self._draws)
        bounds = np.array([np.quantile(each, _LEVELS) for each in drawn])
        (fitted,) = last(self.seconds(sf, counts)[:, None])
        return int(fitted), int(min(fitted, bounds.min())), int(max(fitted, bounds.max()))


def _fit(design: Floats, seconds: Floats) -> Floats:
    """Least relative squares, since noise grows with the time."""
    relative = design / seconds[:, None]
    norms = np.linalg.norm(relative, axis=0) + 1e-300
    return np.asarray(nnls(relative / norms, np.ones(len(seconds)), maxiter=1000)[0] / norms)
