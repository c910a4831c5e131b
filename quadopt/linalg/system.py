"""A system Aw = b, with the measures of how far a candidate is from solving it."""

from functools import cached_property
from math import inf, sqrt

import numpy as np
from scipy.linalg.blas import dnrm2

from quadopt.errors import not_positive_definite
from quadopt.linalg.factor import Factor
from quadopt.linalg.operators import Operator
from quadopt.linalg.vectors import dots, norms, quotient, scaled, total, worst_ratio
from quadopt.types import EPS, Array


class System:
    """An operator and a right-hand side. Subclasses know more about their own residual."""

    # Whether the residual holds digits that the stored matrix, and so its factor, has lost.
    refines = False
    # Whether a backward error at rounding level is too weak for the accuracy promised.
    strict = False
    # Whether a minimum is known to exist, even if A is singular.
    semidefinite = False

    def __init__(self, A: Operator, b: Array) -> None:
        self.A = A
        self.b = b
        self.size = norms(b)

    def column(self, j: int) -> "System":
        """Return the system for one right-hand side."""
        return System(self.A, self.b[:, j].copy())

    def residual(self, w: Array) -> Array:
        """Return b − Aw, from the caller's data."""
        return self.b - self.A @ w

    def objective(self, w: Array, r: Array) -> float:
        """Return ½wᵀAw − bᵀw, given the residual."""
        return -0.5 * total(dots(w, self.b) + dots(w, r))

    def relative_residual(self, r: Array) -> float:
        """Return ‖r‖/‖b‖ for the worst column."""
        return worst_ratio(norms(r), self.size)

    def reported(self, w: Array, r: Array) -> tuple[float, float]:
        """Return the relative residual and the objective of the problem that the caller posed."""
        return self.relative_residual(r), self.objective(w, r)

    def answer(self, w: Array) -> Array:
        """Return the answer to that problem."""
        return w

    def estimated_error(self, w: Array, r: Array, factor: Factor) -> float:
        """Return the relative size of the next correction, in the plain and the scaled norm."""
        if w.ndim == 2 and w.shape[1] > 16 and factor.exact and not self.refines:
            # One factor serves all columns alike, so those with the worst residuals speak for them.
            worst = np.argsort(quotient(norms(r), norms(w)))[-8:]
            return relative_size(factor.solve(r[:, worst]), w[:, worst], factor.scale)
        return relative_size(factor.correction(r), w, factor.scale)

    def error_bound(self, w: Array, r: Array) -> float:
        """Return a proven bound on the relative error, where one is known."""
        return inf

    @cached_property
    def scale(self) -> Array:
        """Each unknown's natural scale."""
        return self.A.scale()

    def concentrated(self, w: Array) -> bool:
        """Say whether a few unknowns make up most of w, so that their errors cannot average out."""
        sizes = scaled(self.scale, np.abs(w))
        return worst_ratio(sizes.max(axis=0), norms(sizes)) > 0.3

    def rounding(self, w: Array) -> Array:
        """Return, for each row, the size of the rounding in its residual."""
        scale = self.scale
        # An unknown far below the typical size, in both norms, need only be right against that.
        typical = np.minimum(norms(w), np.multiply.outer(1 / scale, norms(scaled(scale, w))))
        size = np.maximum(np.abs(w), typical * (self.A.scale_trust / sqrt(len(w))))
        return EPS * (self.A.magnitudes(size) + np.abs(self.b))

    def backward_error(self, w: Array, r: Array) -> float:
        """Return the largest ratio of a residual entry to the rounding of its own row."""
        rounding = self.rounding(w)
        # A huge w has a small backward error in a singular system too; its curvature tells.
        if not self.semidefinite and np.any(dots(w, self.b - r) < 2 * dots(np.abs(w), rounding)):
            v = w * quotient(1.0, norms(w))  # b − r may have cancelled, so look again
            if np.any(
                dots(v, self.A @ v) < 2 * EPS * dots(np.abs(v), self.A.magnitudes(np.abs(v)))
            ):
                raise not_positive_definite("it is singular to working precision along the iterate")
        if not self.semidefinite and np.any(dots(w, self.b) < dots(np.abs(w), rounding)):
            return inf  # b is lost in the rounding, so any near-null vector would pass
        return worst_ratio(np.abs(r), rounding)


def relative_size(change: Array, w: Array, scale: Array) -> float:
    """Return ‖change‖/‖w‖, with or without scaling, whichever is larger, for the worst column."""
    if w.ndim == 1:
        plain = worst_ratio(dnrm2(change), dnrm2(w))
        return max(plain, worst_ratio(dnrm2(scale * change), dnrm2(scale * w)))
    plain = worst_ratio(norms(change), norms(w))
    return max(plain, worst_ratio(norms(scaled(scale, change)), norms(scaled(scale, w))))
