"""One singular value decomposition, which serves every penalty and every target."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import log10

import numpy as np

from quadopt.least_squares.coordinates import Coordinates, Metric, split
from quadopt.least_squares.penalty import Penalty
from quadopt.least_squares.primal import column_noise
from quadopt.least_squares.stored import StoredDesign
from quadopt.least_squares.summary import Summary
from quadopt.linalg.blas import matmul
from quadopt.linalg.factor import Factor
from quadopt.linalg.svd import principal
from quadopt.linalg.vectors import column_norms, dots, scaled
from quadopt.types import EPS, Array


class Spectrum:
    """Ridge on summarised rows, for every λ. With `as_given`, all λ are known to be positive.

    Attributes
    ----------
    s : ndarray of shape (r,)
        The singular values of Z, in the penalty's units, that stand above rounding.
    V : ndarray of shape (d, r)
        Their right vectors, as coefficients.
    penalised : ndarray of shape (r, 1)
        1, or 0 for the directions that bear no penalty, which come first.
    unseen : ndarray of shape (d, q)
        For a matrix penalty, the other directions that it bears on, which Z does not see.
    c : ndarray of shape (r, k)
        The targets along the left vectors.
    rest : ndarray of shape (k,)
        The squared residual that no coefficients can remove.
    condition : float
        Roughly the condition number of Z with its columns scaled alike.
    log_volume : float
        The part of log det(ZᵀZ + λDᵀD) that neither λ nor the penalised s show. It is counted
        only where some direction is free.
    """

    def __init__(
        self, summary: Summary, centre: bool, metric: Metric, as_given: bool = False
    ) -> None:
        self.summary, self.centre = summary, centre
        R, U = summary.system(centre)
        lengths = column_norms(R)
        noise = column_noise(lengths, summary.baseline(centre), summary.rows)
        # Under a penalty, even the rounding of large means is data that a fit follows.
        own = column_noise(lengths, 0.0, summary.rows) if as_given else noise
        if isinstance(metric, Coordinates) or not np.all(metric):
            W, self.s, self.V, count, self.unseen, self.log_volume = split(R, metric, noise, own)
        else:
            W, s, V = principal(R, np.broadcast_to(np.sqrt(metric), R.shape[1]))
            real = s > EPS * column_norms(scaled(own, V))
            W, self.s, self.V, count = W[:, real], s[real], V[:, real], 0
            self.unseen, self.log_volume = V[:, :0], 0.0
        self.penalised = 1.0 * (np.arange(len(self.s)) >= count)[:, None]
        self.c = matmul(W.T, U) if W.size else np.empty((0, U.shape[1]))
        self.rest = summary.rest
        if len(self.s) < len(R):
            outside = U - matmul(W, self.c) if W.size else U
            self.rest = self.rest + dots(outside, outside)
        self.condition = float((column_norms(scaled(lengths, self.V)) / self.s).max(initial=1.0))

    def gains(self, lams: Array) -> Array:
        """Return s / (s² + λ), of shape (r, len(lams))."""
        return 1 / (self.s[:, None] + self.penalised * lams / self.s[:, None])

    def coefficients(self, lams: Array) -> Array:
        """Return the fits, of shape (d, len(lams), k)."""
        (r, k), count = self.c.shape, len(lams)
        along = self.gains(lams)[:, :, None] * self.c[:, None]
        return matmul(self.V, along.reshape(r, count * k)).reshape(-1, count, k)

    def fitted_shares(self, lams: Array) -> Array:
        """Return s² / (s² + λ), whose sums are the effective degrees of freedom."""
        return self.s[:, None] * self.gains(lams)

    def missed_shares(self, lams: Array) -> Array:
        """Return λ / (s² + λ), without cancellation."""
        return self.penalised * lams / self.s[:, None] * self.gains(lams)

    def penalties(self, below: float, above: float, per_decade: int) -> Array:
        """Return a grid from `below` times the least s² to `above` times the largest."""
        squares = self.s[self.penalised[:, 0] > 0] ** 2 if self.penalised.any() else np.ones(1)
        low, high = below * squares.min(), above * squares.max()
        if not 1e-300 < low < high < 1e300:
            raise ValueError("The penalties for this X are beyond float64's range. Rescale it.")
        return low * 10 ** (
            np.arange(round(per_decade * (log10(high) - log10(low))) + 1) / per_decade
        )


@dataclass
class Decomposition:
    """X's spectrum for a penalty, and where it came from."""

    spectrum: Spectrum
    metric: Metric
    rows: StoredDesign | None = None  # X itself, or the square design that stands for a wide one
    row_metric: Metric = 1.0
    expand: Callable[[Array], Array] = np.asarray  # from those rows' coefficients to X's

    @cached_property
    def basis(self) -> Array:
        """The spectrum's V in X's own columns, of shape (d, r)."""
        return self.expand(self.spectrum.V)

    def completed(self) -> tuple[Array, Array, Array]:
        """Return the basis with any unseen directions, and for each its s² and `penalised`."""
        spectrum, count = self.spectrum, self.spectrum.unseen.shape[1]
        V = np.hstack([self.basis, spectrum.unseen]) if count else self.basis
        squares = np.append(spectrum.s**2, np.zeros(count))[:, None]
        return V, squares, np.vstack([spectrum.penalised, np.ones((count, 1))])

    @property
    def beyond(self) -> Array | None:
        """The diagonal metric that alone holds the directions outside those; None if none are."""
        d = len(self.basis)
        if isinstance(self.metric, Coordinates) or len(self.spectrum.s) == d:
            return None
        return np.broadcast_to(self.metric, d)

    @property
    def invertible(self) -> bool:
        """Whether it gives a `SpectralFactor`."""
        return self.beyond is None or bool(self.beyond.all())


class SpectralFactor(Factor):
    """Solves for each column with its own positive penalty."""

    def __init__(self, decomposition: Decomposition, penalty: Penalty, scale: Array) -> None:
        self.lams, self.scale, self.metric = np.ravel(penalty.lam), scale, decomposition.beyond
        self.V, squares, penalised = decomposition.completed()
        self.values = squares + penalised * self.lams
        # The largest of the inverse's Rayleigh quotients along V, and beyond V.
        largest = (column_norms(scaled(scale, self.V))[:, None] ** 2 / self.values).max(
            0, initial=0
        )
        if self.metric is not None:
            largest = np.maximum(largest, np.mean(scale**2 / self.metric) / self.lams)
        self.least_eigenvalue = 1 / largest
        self.least_eigenvalue_refined = float(self.least_eigenvalue.min())

    def solve(self, b: Array) -> Array:
        along = matmul(self.V.T, b)
        if self.metric is None:
            return matmul(self.V, along / self.values)
        # Beyond V, A is the penalty alone.
        inside = matmul(self.V, along * (1 / self.values - 1 / self.lams))
        return inside + scaled(1 / self.metric, b) / self.lams
