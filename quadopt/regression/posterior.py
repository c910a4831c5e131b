"""The spread of a Bayesian fit, in units of the noise variance, at any of its penalties."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve_triangular

from quadopt.inputs.arrays import dense
from quadopt.least_squares.pencil import Entries, Pencil, PencilFactor
from quadopt.least_squares.spectral import Decomposition
from quadopt.linalg import memory
from quadopt.linalg.blas import matmul
from quadopt.linalg.vectors import dots, reciprocal
from quadopt.regression.sources import Source
from quadopt.types import Array, Matrix

_AT_ONCE = 2**19  # entries of dense rows


class SpectralPosterior(NamedTuple):
    """(ZᵀZ + λ·metric)⁻¹ for every λ.

    Attributes
    ----------
    V, squares, penalised : ndarray of shape (d, r), (r, 1) and (r, 1)
        See `Decomposition.completed`.
    metric : ndarray of shape (d,), or None
        The penalty that alone holds any other directions.
    dual : ndarray of shape (d, f)
        What V·metric is to the penalised directions, for the f free ones.
    mean, mean_low : ndarray of shape (d,)
        X's means, in two parts; zeros with no intercept.
    level : float
        The variance of the fit at those means.
    """

    V: Array
    squares: Array
    penalised: Array
    metric: Array | None
    dual: Array
    mean: Array
    mean_low: Array | float
    level: float

    @classmethod
    def of(cls, source: Source, decomposition: Decomposition) -> "SpectralPosterior":
        """Keep what a decomposition says of the coefficients."""
        (V, squares, penalised), mean = decomposition.completed(), source.mean()
        dual = V[:, (free := penalised[:, 0] == 0)] / squares[free, 0]
        if dual.size:
            dual = -source.design.normal(dual, False)
        level = source.setting.centre / source.setting.total
        return cls(V, squares, penalised, decomposition.beyond, dual, mean.high, mean.low, level)

    def _beyond(self, rows: Array) -> Array:
        """Return the rows' part that the data do not inform, in units of the prior's spread."""
        if self.metric is None:
            return rows[:, :0]
        f = self.dual.shape[1]
        for _ in range(2):  # the second pass removes what the first one's cancellation left
            along = matmul(rows, self.V)
            rows = rows - matmul(along[:, f:], self.V[:, f:].T) * self.metric
            rows -= along[:, :f] @ self.dual.T
        return rows * np.sqrt(reciprocal(self.metric))

    def variance(self, rows: Matrix, lam: Array) -> Array:
        """Return that of the fitted value at each row, of shape (m, len(lam))."""
        (m, d), gains = rows.shape, 1 / (self.squares + self.penalised * lam)
        out, step = np.empty((m, len(lam))), max(16, _AT_ONCE // d)
        for start in range(0, m, step):
            part = (
                np.subtract(dense(rows[start : start + step]), self.mean, dtype=float)
                - self.mean_low
            )
            beyond = (self._beyond(part) ** 2).sum(axis=1, keepdims=True)
            out[start : start + step] = matmul(matmul(part, self.V) ** 2, gains) + beyond / lam
        return out + self.level

    def diagonal(self, lam: Array) -> Array:
        """Return each coefficient's variance, of shape (d, len(lam))."""
        out, f = self.V**2 @ (1 / (self.squares + self.penalised * lam)), self.dual.shape[1]
        if self.metric is None:
            return out
        left = reciprocal(self.metric) - (self.V[:, f:] ** 2).sum(axis=1)
        cancelled = np.flatnonzero(left * self.metric < 1e-3)
        left[cancelled] = (
            self._beyond(1.0 * (cancelled[:, None] == np.arange(len(left)))) ** 2
        ).sum(axis=1)
        return out + left[:, None] / lam

    def covariance(self, lam: float) -> Array:
        """Return that of the coefficients, of shape (d, d)."""
        V, beyond = self.V, self._beyond(np.eye(len(self.V)))
        return V @ (V.T / (self.squares + self.penalised * lam)) + beyond @ beyond.T / lam


class SparseSpread(NamedTuple):
    """The same at one λ, from a sparse factor of G = XᵀSX + λDᵀD.

    A row x, with u = 1 for a fitted value or 0 for a coefficient, has the variance
    xᵀG⁻¹x + 2m·xᵀlink + m²·level, where m = u − xᵀconstant is left for the intercept to carry.
    """

    inverse: Entries
    L: sparse.csc_array
    order: Array
    constant: Array
    link: Array
    level: float

    @classmethod
    def of(cls, factor: PencilFactor) -> "SparseSpread":
        """Keep what a factor says of the coefficients."""
        z, link, level = factor.constant.copy(), 0 * factor.constant, factor.freedom
        if factor.redundant:  # the intercept is what the shortest coefficients leave
            link = factor.root.solve(z / dots(z, z))
            level = float(dots(z, link) / dots(z, z))
        return cls(factor.root.inverse(), *factor.root.triangle(), z, link, level)

    def variance(self, rows: sparse.csr_array, u: float) -> Array:
        """Return that of each row."""
        out, step = self.inverse.forms(rows), max(16, _AT_ONCE // rows.shape[1])
        off_pattern = np.flatnonzero(np.isnan(out))
        for start in range(0, len(off_pattern), step):
            some = off_pattern[start : start + step]
            half = spsolve_triangular(self.L, rows[some].toarray().T[self.order])
            out[some] = dots(half, half)
        left = u - rows @ self.constant
        return out + left * (2 * (rows @ self.link) + left * self.level)

    def diagonal(self) -> Array:
        """Return each coefficient's variance."""
        return self.variance(sparse.eye_array(len(self.order), format="csr"), 0.0)


class SparsePosterior(NamedTuple):
    """As `SpectralPosterior`, for the sorted penalties `lams` alone. `shift` is the design's."""

    lams: Array
    spreads: list[SparseSpread]
    shift: Array
    mean: Array

    @classmethod
    def of(cls, pencil: Pencil, lams: Array) -> "SparsePosterior":
        """Factor for each of these sorted penalties."""
        spreads, design = [SparseSpread.of(pencil.required(lam)) for lam in lams], pencil.design
        return cls(lams, spreads, design.shift, design.shift + design.offset)

    def _at(self, lam: Array) -> list[SparseSpread]:
        return [self.spreads[i] for i in np.searchsorted(self.lams, lam)]

    def variance(self, rows: Matrix, lam: Array) -> Array:
        """As `SpectralPosterior.variance`."""
        shifted = sparse.csr_array(rows[:], dtype=float)
        if self.shift.any():
            ones = sparse.csr_array(np.ones((rows.shape[0], 1)))
            shifted = shifted - ones @ sparse.csr_array(self.shift[None])
            shifted.sort_indices()
        return np.column_stack([spread.variance(shifted, 1.0) for spread in self._at(lam)])

    def diagonal(self, lam: Array) -> Array:
        """As `SpectralPosterior.diagonal`."""
        return np.column_stack([spread.diagonal() for spread in self._at(lam)])

    def covariance(self, lam: float) -> Array:
        """As `SpectralPosterior.covariance`."""
        _, L, order, z, link, level = self._at(np.array([lam]))[0]
        half = spsolve_triangular(L, np.eye(len(order))[order])
        return half.T @ half - np.outer(z, link) - np.outer(link, z) + level * np.outer(z, z)


Posterior = SpectralPosterior | SparsePosterior


def covariance(posterior: Posterior, lam: Array, noise: Array, stacked: bool) -> Array:
    """Return that of the coefficients: of shape (k, d, d) if `stacked`, and otherwise (d, d)."""
    size = 8 * (len(noise) + 4) * len(posterior.mean) ** 2
    memory.require(size, "The covariance", "Use predict or the standard errors.")
    blocks = [each * posterior.covariance(own) for own, each in np.broadcast(lam, noise)]
    return np.array(blocks) if stacked else blocks[0]
