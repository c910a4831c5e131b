"""One singular value decomposition, which serves every penalty and every target."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import log10

import numpy as np
from scipy.linalg import eigh, lapack, svd

from quadopt.least_squares.penalty import Penalty
from quadopt.least_squares.primal import column_noise
from quadopt.least_squares.stored import StoredDesign
from quadopt.least_squares.summary import Summary
from quadopt.linalg.blas import gram, matmul
from quadopt.linalg.factor import Factor
from quadopt.linalg.vectors import column_norms, dots, reciprocal, scaled
from quadopt.types import EPS, Array


def accurate_svd(R: Array) -> tuple[Array, Array, Array]:
    """Return W, s and V with R = W·diag(s)·Vᵀ, right for each column whatever its scale."""
    W, s, V = _svd(R)
    if (large := s > 30 * s.min()).any():
        # A trace of a large direction in a small vector is rounding to V, but not to R·V.
        traces = scaled(1 / s[large], matmul(matmul(W[:, large].T, R), V))
        apart = s[large, None] > 30 * s
        V = V - matmul(V[:, large], traces * apart)
        W = W - matmul(W[:, large], matmul(W[:, large].T, W) * apart)
    return W, s, V


def _svd(R: Array) -> tuple[Array, Array, Array]:
    flip = R.shape[0] < R.shape[1]
    B = R.T if flip else R
    # The eigenvectors of the product are quickest. They serve if the other side is orthogonal too.
    order = np.argsort(-column_norms(B))
    product = gram(B[:, order])
    if np.isfinite(product).all():
        right = np.empty(product.shape)
        values, right[order] = eigh(product, driver="evd", overwrite_a=True, check_finite=False)
        left = matmul(B, right)
        s = column_norms(left)
        left *= reciprocal(s)
        if (
            values[0] > 1e-5 * values[-1] > 1e-280
            or np.abs(gram(left) - np.eye(len(s))).max() < 3e-11
        ):
            return (right, s, left) if flip else (left, s, right)
    lengths = column_norms(R)
    if lengths.max() <= 1e4 * lengths.min(initial=np.inf, where=lengths > 0):
        W, s, Vt = svd(R, full_matrices=False, check_finite=False)
        return W, s * (s > 2 * EPS * len(s) ** 0.5 * s[0]), Vt.T  # below that, all is rounding
    # One-sided Jacobi with row and column pivoting (Drmač and Veselić, 2008).
    s, left, right, work, _, failed = lapack.dgejsv(B, joba=2, jobr=0, jobp=0)
    if failed:
        raise np.linalg.LinAlgError("The singular value decomposition of X did not converge.")
    s *= work[0] / work[1]
    return (right, s, left) if flip else (left, s, right)


class Spectrum:
    """Ridge on summarised rows, for the penalty λ·Σ metric·w².

    Attributes
    ----------
    s : ndarray of shape (r,)
        The singular values of Z/√metric that stand above rounding.
    V : ndarray of shape (d, r)
        Their right vectors, divided by √metric so that they give coefficients.
    c : ndarray of shape (r, k)
        The targets along the left vectors.
    rest : ndarray of shape (k,)
        The squared residual that no coefficients can remove.
    condition : float
        Roughly the condition number of Z with its columns scaled alike.
    """

    def __init__(self, summary: Summary, centre: bool, metric: float | Array) -> None:
        self.summary, self.centre = summary, centre
        R, U = summary.system(centre)
        root = np.broadcast_to(np.sqrt(metric), R.shape[1])
        lengths = column_norms(R)
        used = (lengths > 0) & np.isfinite(root)
        W, s, V = np.empty((len(R), 0)), np.empty(0), np.zeros((len(root), 0))
        if used.any():
            W, s, part = accurate_svd(R[:, used] / root[used])
            V = np.zeros((len(root), len(s)))
            V[used] = scaled(1 / root[used], part)
        noise = column_noise(lengths, summary.baseline(centre), summary.rows)
        real = s > EPS * column_norms(scaled(noise, V))
        W, self.s, self.V = W[:, real], s[real], V[:, real]
        self.c = matmul(W.T, U) if W.size else np.empty((0, U.shape[1]))
        self.rest = summary.rest
        if len(self.s) < len(R):
            outside = U - matmul(W, self.c) if W.size else U
            self.rest = self.rest + dots(outside, outside)
        self.condition = float((column_norms(scaled(lengths, self.V)) / self.s).max(initial=1.0))

    def gains(self, lams: Array) -> Array:
        """Return s / (s² + λ), of shape (r, len(lams))."""
        return 1 / (self.s[:, None] + lams / self.s[:, None])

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
        return lams / self.s[:, None] * self.gains(lams)

    def penalties(self, below: float, above: float, per_decade: int) -> Array:
        """Return a grid from `below` times the least s² to `above` times the largest."""
        squares = self.s**2 if len(self.s) else np.ones(1)
        low, high = below * squares.min(), above * squares.max()
        if not 1e-300 < low < high < 1e300:
            raise ValueError("The penalties for this X are beyond float64's range. Rescale it.")
        return low * 10 ** (
            np.arange(round(per_decade * (log10(high) - log10(low))) + 1) / per_decade
        )


@dataclass
class Decomposition:
    """X's spectrum for the penalty λ·Σ metric·w², and where it came from."""

    spectrum: Spectrum
    metric: float | Array
    rows: StoredDesign | None = None  # X itself, or the square design that stands for a wide one
    row_metric: float | Array = 1.0
    expand: Callable[[Array], Array] = np.asarray  # from those rows' coefficients to X's

    @cached_property
    def basis(self) -> Array:
        """The spectrum's V in X's own columns, of shape (d, r)."""
        return self.expand(self.spectrum.V)


class SpectralFactor(Factor):
    """Solves for each column with its own positive penalty."""

    def __init__(self, decomposition: Decomposition, penalty: Penalty, scale: Array) -> None:
        self.V, self.lams, self.scale = decomposition.basis, np.ravel(penalty.lam), scale
        self.metric = penalty.spread(decomposition.metric)
        self.values = decomposition.spectrum.s[:, None] ** 2 + self.lams
        self.complete = len(self.values) == len(scale)
        # The largest of the inverse's Rayleigh quotients along V, and beyond V.
        largest = (column_norms(scaled(scale, self.V))[:, None] ** 2 / self.values).max(
            0, initial=0
        )
        if not self.complete:
            largest = np.maximum(largest, np.mean(scale**2 / self.metric) / self.lams)
        self.least_eigenvalue = 1 / largest
        self.least_eigenvalue_refined = float(self.least_eigenvalue.min())

    def solve(self, b: Array) -> Array:
        along = matmul(self.V.T, b)
        if self.complete:
            return matmul(self.V, along / self.values)
        # Beyond V, A is the penalty alone.
        inside = matmul(self.V, along * (1 / self.values - 1 / self.lams))
        return inside + scaled(1 / self.metric, b) / self.lams
