"""What every factor shares."""

from abc import ABC, abstractmethod
from functools import cached_property
from math import sqrt

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from quadopt.errors import NotPositiveDefiniteError, not_positive_definite
from quadopt.linalg.vectors import dots, probe
from quadopt.types import EPS, Array, Index, PerColumn

DOUBLE, SINGLE = False, True  # the keys of kept factors and products: whether they are float32
_CLOSE_CALL = 1000  # one step of inverse iteration overestimates by less than this


class Factor(ABC):
    """A factor of A, exact or good enough to precondition it.

    Attributes
    ----------
    scale : ndarray of shape (d,)
        √Aᵢᵢ.
    least_eigenvalue : float or ndarray of shape (k,)
        Of A scaled to a unit diagonal, estimated from above.
    contraction : float
        Roughly the share of the error that survives one refinement.
    exact : bool
        Whether it is as accurate as float64 allows.
    reference : bool
        Whether it is the very method that the promise measures errors against.
    """

    scale: Array
    least_eigenvalue: PerColumn
    contraction = 0.0
    exact = True
    reference = False

    @abstractmethod
    def solve(self, b: Array) -> Array:
        """Return A⁻¹b, as a new array."""

    def inverse_iteration(self, steps: int, scale: Array | None = None) -> float:
        """Estimate the least eigenvalue of the matrix, scaled by its own `scale` or another."""
        scale = self.scale if scale is None else scale
        x = probe(len(scale))
        for step in range(steps):
            y = self.solve(scale * x)
            y *= scale
            length = blas.dnrm2(y)
            value = float(dots(x, y)) / length / length if length else 1.0
            if step + 1 < steps:
                x = y / length
        return value

    @cached_property
    def least_eigenvalue_refined(self) -> float:
        """A closer estimate, from further steps."""
        return self.inverse_iteration(3)

    def least_eigenvalue_above(self, noise: float) -> float:
        """Return the estimate, or refuse A if it is lost in `noise`, as pivots may not show."""
        value = self.inverse_iteration(1)
        if noise < value < _CLOSE_CALL * noise:
            value = self.least_eigenvalue_refined
        if not value > noise:
            raise not_positive_definite("it is singular to working precision")
        return value


class CholeskyFactor(Factor):
    """An exact factor whose triangle is at hand: A[order][:, order] = LLᵀ."""

    order: Index = slice(None)

    @abstractmethod
    def triangle(self) -> Array | sparse.csc_array:
        """Return a copy of L."""

    @abstractmethod
    def pivots(self) -> Array:
        """Return the diagonal of L."""

    @abstractmethod
    def back_substitute(self, z: Array) -> Array:
        """Return x with x[order] = L⁻ᵀz[order], for z of shape (d, k)."""

    @abstractmethod
    def inverse_entries(self, rows: Array, columns: Array) -> Array:
        """Return A⁻¹[rows, columns], for places that are on A's pattern."""

    def inverse_diagonal(self) -> Array:
        """Return the diagonal of A⁻¹."""
        return self.inverse_entries(*[np.arange(len(self.scale))] * 2)


def eigenvalue_noise(terms: int) -> float:
    """Return what rounding in sums of so many terms may add to a scaled eigenvalue."""
    return 4 * EPS * sqrt(terms)


def bad_pivot(index: int) -> NotPositiveDefiniteError:
    """Return the error for a factorisation that broke down."""
    return not_positive_definite(f"the Cholesky pivot of unknown {index} is not positive")


def root_diagonal(diagonal: Array) -> Array:
    """Return √Aᵢᵢ, or refuse a diagonal that is not positive."""
    if not diagonal.min() > 0:
        i = np.argmin(diagonal > 0)
        raise not_positive_definite(f"A[{i}, {i}] = {diagonal[i]:g}")
    return np.sqrt(diagonal)
