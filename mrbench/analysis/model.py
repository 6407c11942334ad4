"""The Universal Scalability Law, extended over the data's size s on n nodes:

    seconds = overhead + parallel * s / n + serial * s + coordination * n

At one size these are the law's three terms: work that divides, contention and coherency.

Where floors were measured, the law is fitted to them first, and then to the rest of the time. So
the floor's growth is known even where it is lost in the noise of the whole.
"""

from collections.abc import Callable, Iterator

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from mrbench.analysis.noise import RUN_NOISE

Floats = NDArray[np.float64]
Terms = Callable[[Floats, Floats], list[Floats]]

_REFITS = 400
_POOR_FIT = 0.10
_FLOOR_NOISE = 0.10  # at the least, since a floor is a short time
_RULED_OUT = 0.02  # how much worse than the law, in `_squares`, a shape may fit the floors
_QUANTILES = (0.05, 0.95)
# Sizes of a weak sweep are rounded, which must not pass for a second direction.
_ROUNDING = 1e-4


def _law(sf: Floats, nodes: Floats) -> list[Floats]:
    return [np.ones_like(sf), sf / nodes, sf, nodes]


def _logarithmic(sf: Floats, nodes: Floats) -> list[Floats]:
    return [*_law(sf, nodes)[:3], np.log(nodes)]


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
        self,
        sizes: ArrayLike,
        counts: ArrayLike,
        seconds: ArrayLike,
        error: float,
        floors: ArrayLike = np.nan,
    ) -> None:
        """The `floors` are used only if every point has one."""
        times = np.asarray(seconds, float)
        floors = np.asarray(floors, float)
        self.has_floor = not np.isnan(floors).any()
        design = _design_matrix(_law, sizes, counts)
        self._floor = self._fit_floor(design, floors)
        self._most_per_node = np.max(np.asarray(sizes) / np.asarray(counts))
        work = _fit(design, times, known=design @ self._floor)
        #: overhead, parallel, serial and coordination, the floor's included. None is negative.
        self.coefficients = self._floor + work
        residuals = np.log(design @ self.coefficients / times)
        #: Whether there are more points than terms. Otherwise a close fit shows nothing.
        self.is_tested = len(times) > _distinct_terms(design)
        largest_miss = float(np.abs(np.expm1(residuals)).max())
        floor_miss = np.abs(design @ self._floor / floors - 1).max()
        #: Even an untested model can miss, since no coefficient may be negative.
        self.fits_poorly = bool(largest_miss > _POOR_FIT or floor_miss > 2 * _FLOOR_NOISE)
        #: The largest relative miss at a measured point. NaN if the model is not tested.
        self.misfit = largest_miss if self.is_tested else np.nan

        freedom = len(times) - int(np.count_nonzero(work))
        residual_error = np.sqrt((residuals**2).sum() / freedom) if freedom > 0 else 0.0
        noise = np.nanmax([residual_error, error, RUN_NOISE])
        # Each refit has a random factor for each measured time, and one for the run to come.
        factors = _noise_factors(noise, max(freedom, 5), len(times) + 1)
        self._next_run = factors[:, -1]
        noisy_times = times * factors[:, :-1]
        noisy_floors = floors * _noise_factors(max(noise, _FLOOR_NOISE), 30, len(times), seed=1)
        self._refits: list[list[tuple[Terms, Floats]]] = []  # of each shape's floor and work
        for floor_terms, work_terms in _shapes(smallest=np.min(np.asarray(sizes))):
            matrix = _design_matrix(floor_terms, sizes, counts)
            if self.has_floor and _squares(matrix, floors) > _squares(design, floors) + _RULED_OUT:
                floor_terms = _with_law(floor_terms)  # the floors rule out that shape by itself
                matrix = _design_matrix(floor_terms, sizes, counts)
            floor_fits = np.array([self._fit_floor(matrix, each) for each in noisy_floors])
            pairs = zip(noisy_times, floor_fits @ matrix.T, strict=True)
            matrix = _design_matrix(work_terms, sizes, counts)
            work_fits = np.array([_fit(matrix, each, known) for each, known in pairs])
            self._refits.append([(floor_terms, floor_fits), (work_terms, work_fits)])

    def _fit_floor(self, design: Floats, floors: Floats) -> Floats:
        return _fit(design, floors) if self.has_floor else np.zeros(design.shape[1])

    def floor(self, sf: ArrayLike, nodes: ArrayLike) -> Floats:
        """Return the part of `seconds` that is the floor, or NaN if no floors were measured."""
        # Over very little data the whole time is the floor, and that must not grow with the data.
        sizes = np.minimum(np.asarray(sf), np.asarray(nodes) * self._most_per_node)
        floors = _design_matrix(_law, sizes, nodes) @ self._floor
        return floors if self.has_floor else np.full_like(floors, np.nan)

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
        for parts in self._refits:
            yield np.sum([_design_matrix(terms, sf, nodes) @ fits.T for terms, fits in parts], 0)


def _shapes(smallest: float) -> list[tuple[Terms, Terms]]:
    """Return shapes that a few points cannot tell from the law: the floor's, and the work's."""
    return [
        (lambda s, n: [*_law(s, n), n**2], _law),
        (_logarithmic, _logarithmic),
        (_law, lambda s, n: [*_law(s, n), s * np.log(np.maximum(s / smallest, 1)) / n]),
    ]


def _with_law(terms: Terms) -> Terms:
    return lambda s, n: [*_law(s, n), *terms(s, n)]


def _noise_factors(noise: float, degrees: int, count: int, seed: int = 0) -> Floats:
    """Draw `count` factors for each refit. Their logs follow Student's t, as `noise` is unsure."""
    random = np.random.default_rng(seed)
    scales = noise * np.sqrt(degrees / random.chisquare(degrees, (_REFITS, 1)))
    return np.exp(scales * random.normal(size=(_REFITS, count)))


def _squares(design: Floats, seconds: Floats) -> float:
    """Return the sum of the squares of the best fit's relative misses."""
    return float(((design @ _fit(design, seconds) / seconds - 1) ** 2).sum())


def _fit(design: Floats, seconds: Floats, known: Floats | float = 0.0) -> Floats:
    """Fit the seconds less their `known` part, by least relative squares: noise grows with time."""
    relative = design / seconds[:, None]
    norms = np.linalg.norm(relative, axis=0) + 1e-300
    return np.asarray(
        scipy.optimize.nnls(relative / norms, 1 - known / seconds, maxiter=1000)[0] / norms
    )
