"""What every Cholesky factor shares."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy.linalg import blas

from quadopt.errors import NotPositiveDefiniteError, not_positive_definite
from quadopt.linalg.vectors import dots, probe
from quadopt.types import Array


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

    def _least_eigenvalue(self, steps: int) -> float:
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

    @cached_property
    def smallest_refined(self) -> float:
        """`smallest`, after further steps."""
        return self._least_eigenvalue(3)

    def _check_rank(self, noise: float) -> None:
        """Refuse A if an eigenvalue is lost in `noise`: positive pivots alone do not show that."""
        self.smallest = self._least_eigenvalue(1)
        if noise < self.smallest < 1000 * noise:  # one step settles all but close calls
            self.smallest = self.smallest_refined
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
