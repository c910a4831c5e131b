"""Cholesky factors: what all share, and the dense one."""

from abc import ABC, abstractmethod
from math import sqrt

import numpy as np
from scipy.linalg import blas, lapack

from quadopt.errors import NotPositiveDefiniteError, not_positive_definite
from quadopt.linalg.vectors import dots, norms, power_of_two, probe, scaled
from quadopt.types import EPS, Array

EPS32 = 2.0**-23


class Factor(ABC):
    """A factor of A, exact or good enough to precondition it.

    Attributes
    ----------
    scale : ndarray of shape (d,)
        √Aᵢᵢ.
    smallest : float
        An estimate of the least eigenvalue of A scaled to a unit diagonal.
    contraction : float
        Roughly the share of the error that survives one refinement.
    """

    exact = True
    scale: Array
    smallest: float
    contraction = 0.0
    _last: tuple[Array, Array] | None = None

    @abstractmethod
    def solve(self, b: Array) -> Array:
        """Return A⁻¹b, as a new array."""

    def correction(self, r: Array) -> Array:
        """Solve for a residual that will not change: the stopping rule and next step share it."""
        last = self._last
        if last is None or last[0] is not r:
            self._last = last = r, self.solve(r)
        return last[1]

    def least_eigenvalue(self, steps: int = 3) -> float:
        """Estimate `smallest`, from above, by inverse iteration."""
        scale = self.scale
        x = probe(len(scale))
        for step in range(steps):
            y = self.solve(scale * x)
            y *= scale
            length = blas.dnrm2(y)
            value = dots(x, y) / length / length
            if step + 1 < steps:
                x = y / length
        return value

    def _check_rank(self, noise: float) -> None:
        """Refuse A if an eigenvalue is lost in `noise`: positive pivots alone do not show that."""
        self.smallest = self.least_eigenvalue(1)
        if noise < self.smallest < 1000 * noise:  # one step settles all but close calls
            self.smallest = self.least_eigenvalue()
        if not self.smallest > noise:
            raise not_positive_definite("it is singular to working precision")


def bad_pivot(index: int) -> NotPositiveDefiniteError:
    """Return the error for a factorisation that broke down."""
    return not_positive_definite(f"the Cholesky pivot of unknown {index} is not positive")


def root_diagonal(diagonal: Array) -> Array:
    """Return √Aᵢᵢ, or refuse a diagonal that is not positive."""
    if not diagonal.min() > 0:
        i = np.argmin(diagonal > 0)
        raise not_positive_definite(f"A[{i}, {i}] = {diagonal[i]:g}")
    return np.sqrt(diagonal)


class DenseFactor(Factor):
    """The float64 factor of the lower triangle of an F-ordered matrix."""

    def __init__(self, lower: Array, overwrite: bool = False, terms: int = 0) -> None:
        diagonal = lower.diagonal().copy() if overwrite else lower.diagonal()
        self.lower, failed = lapack.dpotrf(lower, 1, 0, overwrite)
        if failed:
            root_diagonal(diagonal)
            raise bad_pivot(failed - 1)
        self.scale = np.sqrt(diagonal)
        self._check_rank(4 * EPS * sqrt(len(lower) + terms))

    def solve(self, b: Array) -> Array:
        if b.ndim == 1:  # dpotrs treats a vector as a matrix, at several times the cost
            x = blas.dtrsv(self.lower, b, 1, 0, 1)
            return blas.dtrsv(self.lower, x, 1, 0, 1, 1, 0, 1)
        return lapack.dpotrs(self.lower, b, 1)[0]


class SingleFactor(Factor):
    """The float32 factor of a matrix scaled to a unit diagonal, to be refined in float64.

    `terms` says how many float32 roundings each entry of `lower` has already gathered.
    """

    exact = False

    def __init__(self, lower: Array, terms: int = 0) -> None:
        order = len(lower)
        self.scale = root_diagonal(lower.diagonal().astype(np.float64))
        self.inverse = 1 / self.scale
        single = np.empty((order, order), np.float32, "F")
        with np.errstate(all="ignore"):
            for start in range(0, order, 32):
                part = np.s_[start:, start : start + 32]
                panel = lower[part] * self.inverse[start:, None]
                np.multiply(panel, self.inverse[part[1]], out=single[part], casting="same_kind")
        self.lower, failed = lapack.spotrf(single, 1, 0, 1)
        if failed:
            raise bad_pivot(failed - 1)
        self._check_rank(EPS32 * (16 + 2 * sqrt(terms)))
        self.contraction = EPS32 * sqrt(order + terms) / 4 / self.smallest

    def solve(self, b: Array) -> Array:
        b = scaled(self.inverse, b)
        unit = power_of_two(norms(b))  # float32 has little range
        x = (b / unit).astype(np.float32)
        if b.ndim == 1:
            x = blas.strsv(self.lower, blas.strsv(self.lower, x, lower=1), lower=1, trans=1)
        else:
            x = lapack.spotrs(self.lower, x, 1)[0]
        return scaled(self.inverse, x) * unit
