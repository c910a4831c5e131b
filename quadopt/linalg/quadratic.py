"""An operator and a right-hand side, with the measures of how far a point is from the minimum."""

from functools import cached_property
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from quadopt.errors import not_positive_definite
from quadopt.linalg.compensated import GAIN_PER_SLICE
from quadopt.linalg.factor import Factor
from quadopt.linalg.operators import TINY_ORDER, Operator
from quadopt.linalg.vectors import (
    dots,
    least,
    norms,
    quotient,
    relative_size,
    scaled,
    scaled_peaks,
    total,
    worst_ratio,
)
from quadopt.types import EPS, Array, PerColumn


class Point(NamedTuple):
    """An iterate and its residual, b − Aw."""

    w: Array
    r: Array
    lifted: Array | None = None  # the caller's unknowns, where w only stands for them


class Sensitivity(NamedTuple):
    """The rounding of a float64 residual can hide a relative error of ε·condition·exposure."""

    condition: PerColumn  # from below, the κ of the promise; 1 if there is no factor to tell
    exposure: PerColumn


class Quadratic:
    """½wᵀAw − bᵀw. It measures, and `certify` judges. Subclasses know their own residual."""

    # Whether the residual holds digits that the stored matrix, and so its factor, has lost.
    refines = False
    # Whether the promise is tighter than what a backward error in A can show.
    strict = False
    # Whether a minimum is known to exist, even if A is singular.
    semidefinite = False
    # The order up to which a factor is made just to judge an iterative answer.
    judged_up_to = TINY_ORDER

    def __init__(self, A: Operator, b: Array) -> None:
        self.A, self.b, self.size = A, b, norms(b)

    def column(self, j: int) -> "Quadratic":
        """Return the quadratic for one right-hand side."""
        return Quadratic(self.A, self.b[:, j].copy())

    def with_operator(self, A: Operator) -> "Quadratic":
        """Return the quadratic for another matrix."""
        return Quadratic(A, self.b)

    def with_rhs(self, b: Array, single: bool) -> "Quadratic":
        """Return the quadratic for another b, which was given in float32 if `single`."""
        return Quadratic(self.A, b)

    @property
    def given(self) -> Operator:
        """The caller's matrix, for which A may only stand in."""
        return self.A

    def residual(self, w: Array) -> Array:
        """Return b − Aw in float64."""
        return self.A.residual(self.b, w)

    @property
    def precise_gain(self) -> float:
        """The rounding of `precise_residual` over that of `residual`; 1 if it is no better."""
        return GAIN_PER_SLICE if self.A.has_entries else 1.0

    def precise_residual(self, w: Array) -> Array:
        """Return b − Aw from the caller's data, as precisely as they allow."""
        return self.A.precise_residual(self.b, w) if self.A.has_entries else self.residual(w)

    def point(self, w: Array, r: Array | None = None) -> Point:
        """Return w as a point, computing its residual unless that is given."""
        return Point(w, self.residual(w) if r is None else r)

    def at(self, w: Array, precise: bool) -> Point:
        """Return w as a point, with its float64 or its compensated residual."""
        return self.point(w, self.precise_residual(w) if precise else None)

    def progress(self, point: Point) -> tuple[float, float]:
        """Return ‖r‖/‖b‖ for the worst column, and the objective."""
        w, r, _ = point
        return worst_ratio(norms(r), self.size), -0.5 * total(dots(w, self.b) + dots(w, r))

    def reported(self, point: Point) -> tuple[float, float]:
        """As `progress`, for the problem that the caller posed."""
        return self.progress(point)

    def answer(self, point: Point) -> Array:
        """Return the answer to that problem."""
        return point.w

    @cached_property
    def scale(self) -> Array:
        """Each unknown's natural scale."""
        return self.A.scale()

    def error(self, correction: Array, point: Point, scale: Array) -> float:
        """Return the relative change in the answer that a correction to w would make."""
        return relative_size(correction, point.w, scale)

    def error_bound(self, point: Point) -> float:
        """Return a proven bound on the relative error, where one is known."""
        return inf

    def sensitivity(self, point: Point, factor: Factor | None) -> Sensitivity:
        """Each row rounds like the largest scaled unknown, and the shortest column shows it most.

        So the exposure is small where many unknowns of like scale share w, and errors average out.
        """
        scale = factor.scale if factor else self.scale
        exposure = quotient(2 * scaled_peaks(scale, point.w), least(scale) * norms(point.w))
        return Sensitivity(1 / factor.least_eigenvalue if factor else 1.0, exposure)

    def rounding(self, w: Array) -> Array:
        """Return, for each row, the size of the rounding in its residual."""
        scale = self.scale
        # An unknown far below the typical size, in both norms, need only be right against that.
        typical = np.minimum(norms(w), np.multiply.outer(1 / scale, norms(scaled(scale, w))))
        size = np.maximum(np.abs(w), typical * (self.A.scale_trust / sqrt(len(w))))
        return EPS * (self.A.magnitudes(size) + np.abs(self.b))

    def indifference(self, point: Point) -> PerColumn:
        """Return, for each row, a precise residual too small to be worth acting on."""
        return self.precise_gain * self.rounding(point.w)

    def reach(self, point: Point) -> float:
        """Return how far, against w, this gradient could move what only a penalty holds."""
        return 0.0

    def backward_error(self, point: Point) -> float:
        """Return the largest ratio of a residual entry to the rounding of its own row."""
        w, r, _ = point
        rounding = self.rounding(w)
        # A huge w has a small backward error in a singular system too; its curvature tells.
        noise = dots(np.abs(w), rounding)
        if not self.semidefinite and np.any(dots(w, self.b - r) < 2 * noise):
            self._check_curvature(w * quotient(1.0, norms(w)))  # b − r may have cancelled
        if (self.strict or not self.semidefinite) and np.any(dots(w, self.b) < noise):
            return inf  # b is lost in the rounding, so any near-null vector would pass
        return worst_ratio(np.abs(r), rounding)

    def _check_curvature(self, v: Array) -> None:
        if np.any(dots(v, self.A @ v) < 2 * EPS * dots(np.abs(v), self.A.magnitudes(np.abs(v)))):
            raise not_positive_definite("it is singular to working precision along the iterate")
