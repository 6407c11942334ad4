"""The Universal Scalability Law, extended over the data's size s on n nodes:

    seconds = overhead + parallel * s / n + serial * s + coordination * n

At one size these are the law's three terms: work that divides, contention and coherency.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import nnls

from mrbench.analysis.noise import RUN_NOISE

Floats = NDArray[np.float64]
Terms = Callable[[Floats, Floats], list[Floats]]

_REFITS = 400
_POOR_FIT = 0.10
_QUANTILES = (0.05, 0.95)
# Sizes of a weak sweep are rounded, which must not pass for a second direction.
_ROUNDING = 1e-4


def _law(sf: Floats, nodes: Floats) -> list[Floats]:
    return [np.ones_like(sf), sf / nodes, sf, nodes]


def determines(sizes: ArrayLike, counts: ArrayLike, sf: float, nodes: float) -> bool:
    """Return whether times at those sizes and node counts fix the model's time at this point."""
    for measured, wanted in ((np.asarray(sizes), sf), (np.asarray(counts), nodes)):
        if wanted not in measured and len(set(measured)) < 3:
            return False
    # Both are scaled by the measured points alone. Beside a far target they would all look alike.
    design = _design_matrix(_law, sizes, counts)
    norms = np.linalg.norm(design, axis=0)
    target = _design_matrix(_law, sf, nodes)[0] / norms
    weights = np.linalg.lstsq((design / norms).T, target, _ROUNDING)[0]
    remainder = target - weights @ (design / norms)
    return bool(np.linalg.norm(remainder) < _ROUNDING * np.linalg.norm(target))


def _distinct_terms(design: Floats) -> int:
    """Count the terms that the points tell apart. At one size, overhead and serial are one."""
    return int(np.linalg.matrix_rank(design / np.linalg.norm(design, axis=0), rtol=_ROUNDING))


def _design_matrix(terms: Terms, sf: ArrayLike, nodes: ArrayLike) -> Floats:
    """Return a row for each point and a column for each term."""
    sizes, counts = np.broadcast_arrays(*np.atleast_1d(sf, nodes))
    return np.column_stack(terms(sizes, counts)).astype(float)


class Model:
    """The law fitted to measured times, whose typical relative error is `error`."""

    def __init__(
        self, sizes: ArrayLike, counts: ArrayLike, seconds: ArrayLike, error: float
    ) -> None:
        times = np.asarray(seconds, float)
        design = _design_matrix(_law, sizes, counts)
        #: overhead, parallel, serial and coordination. None is negative.
        self.coefficients = _fit(design, times)
        residuals = np.log(design @ self.coefficients / times)
        #: Whether there are more points than terms. Otherwise a close fit shows nothing.
        self.is_tested = len(times) > _distinct_terms(design)
        largest_miss = float(np.abs(np.expm1(residuals)).max())
        #: Even an untested model can miss, since no coefficient may be negative.
        self.fits_poorly = largest_miss > _POOR_FIT
        #: The largest relative miss at a measured point. NaN if the model is not tested.
        self.misfit = largest_miss if self.is_tested else np.nan

        freedom = len(times) - int(np.count_nonzero(self.coefficients))
        residual_error = np.sqrt((residuals**2).sum() / freedom) if freedom > 0 else 0.0
        noise = np.nanmax([residual_error, error, RUN_NOISE])
        # Each refit has a random factor for each measured time, and one for the run to come.
        factors = _noise_factors(noise, max(freedom, 5), len(times) + 1)
        self._next_run = factors[:, -1]
        self._refits: list[tuple[Terms, Floats]] = []
        for terms in _shapes(smallest=np.min(np.asarray(sizes))):
            matrix = _design_matrix(terms, sizes, counts)
            fits = [_fit(matrix, times * each) for each in factors[:, :-1]]
            self._refits.append((terms, np.array(fits)))

    def seconds(self, sf: ArrayLike, nodes: ArrayLike) -> Floats:
        return _design_matrix(_law, sf, nodes) @ self.coefficients

    def range(self, sf: ArrayLike, nodes: ArrayLike) -> tuple[Floats, Floats]:
        """Return where nine new runs of ten should fall, if any of the shapes is right."""
        times = (each * self._next_run for each in self._refitted_seconds(sf, nodes))
        bounds = np.array([np.quantile(each, _QUANTILES, axis=1) for each in times])
        return bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)

    def last_efficient(self, sf: float, base: int, most: int, level: float) -> tuple[int, int, int]:
        """Return the most nodes, up to `most`, whose efficiency reaches the level, and a range."""
        counts = np.arange(base, max(base, most) + 1)

        def last(times: Floats) -> Floats:
            costs = times * counts[:, None]
            efficient_so_far = np.logical_and.accumulate(costs[0] >= level * costs, axis=0)
            return np.asarray(base - 1 + efficient_so_far.sum(axis=0))

        refitted = self._refitted_seconds(sf, counts)
        bounds = np.array([np.quantile(last(each), _QUANTILES) for each in refitted])
        (fitted,) = last(self.seconds(sf, counts)[:, None])
        return int(fitted), int(min(fitted, bounds.min())), int(max(fitted, bounds.max()))

    def _refitted_seconds(self, sf: ArrayLike, nodes: ArrayLike) -> Iterator[Floats]:
        """Yield each shape's times, with a row for each point and a column for each refit."""
        return (_design_matrix(terms, sf, nodes) @ fits.T for terms, fits in self._refits)


def _shapes(smallest: float) -> list[Terms]:
    """Return the law, and two shapes that a few points cannot tell from it."""
    return [
        _law,
        lambda s, n: [*_law(s, n)[:3], np.log(n)],
        lambda s, n: [*_law(s, n), s * np.log(np.maximum(s / smallest, 1)) / n],
    ]


def _noise_factors(noise: float, degrees: int, count: int) -> Floats:
    """Draw `count` factors for each refit. Their logs follow Student's t, as `noise` is unsure."""
    random = np.random.default_rng(0)
    scales = noise * np.sqrt(degrees / random.chisquare(degrees, (_REFITS, 1)))
    return np.exp(scales * random.normal(size=(_REFITS, count)))


def _fit(design: Floats, seconds: Floats) -> Floats:
    """Fit by least relative squares, since noise grows with the time."""
    relative = design / seconds[:, None]
    norms = np.linalg.norm(relative, axis=0) + 1e-300
    return np.asarray(nnls(relative / norms, np.ones(len(seconds)), maxiter=1000)[0] / norms)
