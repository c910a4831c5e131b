"""A constrained problem in scaled units, and the measure of its optimality conditions."""

from typing import NamedTuple

import numpy as np

from quadopt.constraints.saddle import Saddle
from quadopt.linalg.kernels.multifrontal import Floors
from quadopt.linalg.kernels.saddle import begin, measure, pull, subtract_product
from quadopt.linalg.quadratic import Quadratic
from quadopt.types import Array

EXACT = 1e-11  # the error that is left on the active set: rounding, and what dust makes of it
_LOPSIDED = 1e8  # the largest ratio of y to w that is believed
_NONE = np.empty(0)
_TOUCHING = 1e-9  # of its terms, the distance at which a warm start's row counts as held


class Candidate(NamedTuple):
    """A point x = (w, y) with its bounds' multipliers, and how far it is from optimal."""

    x: Array
    z: Array
    error: float  # the worst of the relative errors in feasibility, stationarity and the gap
    objective: float
    settled: bool  # whether x is its active set's own optimum, refined as far as it will go
    dubious: bool  # whether it could pass even if there were no optimum

    @property
    def exact(self) -> bool:
        """Whether nothing more is to be had."""
        return self.settled and self.error <= EXACT

    @staticmethod
    def better(best: "Candidate | None", other: "Candidate | None") -> "Candidate | None":
        """Return the one to keep."""
        return (
            other if best is None or (other and (other.exact or other.error < best.error)) else best
        )


class Program(NamedTuple):
    """`limits`, of shape (2, d + m), has the bounds and then the rows' limits.

    `original` is a quadratic whose residual has digits that A and b have lost, as ridge's does.
    """

    saddle: Saddle
    b: Array
    limits: Array
    original: Quadratic | None = None

    @classmethod
    def scaled(cls, saddle: Saddle, b: Array, limits: Array) -> "Program":
        """Put the caller's vectors into the saddle's units."""
        return cls(saddle, saddle.gradient_units * b, limits * saddle.level_units)

    def measure(self, x: Array, settled: bool = False, remainder: Array = _NONE) -> Candidate:
        """Recompute the conditions at a copy of x, by compensated arithmetic."""
        x, z = x.copy(), np.empty(len(self.b))
        K, units, steepest = self.saddle.rows, self.saddle.level_units, self.saddle.steepest
        error, objective, dubious = measure(
            K, self.b, self.limits, units, x, remainder, z, steepest
        )
        return Candidate(x, z, error, objective, settled, dubious)

    def pull(self, x: Array) -> Array:
        """Return (b, 0) − Kx in a high and a low part, and the size of its terms."""
        pull(self.saddle.rows, self.b, x, out := np.empty((3, len(x))))
        if self.original is not None:
            d, saddle, again = len(self.b), self.saddle, np.empty(out.shape)
            r = saddle.gradient_units * self.original.precise_residual(saddle.x_units[:d] * x[:d])
            pull(saddle.rows, r, x * (saddle.signs < 0), again)
            out[:2, :d] = again[:2, :d]
        return out

    def times(self, x: Array) -> Array:
        """Return Kx."""
        subtract_product(self.saddle.rows, -x, out := np.zeros(len(x)))
        return out

    def start(self, x0: Array | None) -> tuple[Array, Array]:
        """Return x near w or (w, y), within the bounds, and the `side` that each level is at."""
        d, x, side = len(self.b), np.zeros(self.saddle.size), np.empty(self.saddle.size, np.int8)
        if x0 is not None:
            x[: len(x0)] = x0
        begin(d, self.limits, x, side)
        if x0 is not None:
            (lower, upper), (high, _, terms) = self.limits[:, d:], self.pull(x)[:, d:]
            low = (-high <= lower + _TOUCHING * terms) | (lower == upper)
            side[d:] = np.where(low, -1, -high >= upper - _TOUCHING * terms)
            x[d:] *= side[d:] != 0
        return x, side


def floors(share: float, length: float, force: float) -> Floors:
    """Return the least pivots for w and y, given the sizes of w and of y."""
    ratio = min(max(force / length, 1 / _LOPSIDED), _LOPSIDED) if length and force else 1.0
    return share * ratio, share / ratio
