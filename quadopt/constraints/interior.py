"""Mehrotra's (1992) predictor-corrector method, which finds the active set of a large problem."""

from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from quadopt.constraints.program import Program, floors
from quadopt.constraints.saddle import Solve
from quadopt.constraints.scaling import FAR, typical_size
from quadopt.linalg.kernels import barrier
from quadopt.linalg.vectors import dots, worst_ratio
from quadopt.types import Array

_TO_BOUNDARY = 0.99  # the share of the way to the nearest wall that a step goes
_SPOILT, _HARMLESS = 1e3, 1e-2  # errors that grow so much, from at least this, show a bad factor
_LOWER, _LOWEST_FLOOR = 10, 2e-11
_VANISHED = 1e-6  # of its first value, below which a term is no longer what errors are measured by


class Style(NamedTuple):
    """How the method steps."""

    floor: float  # see `floors`
    together: bool  # whether w and the multipliers go equally far, which is slower but surer
    damped: bool  # whether the floor also lies under the diagonal, which is steadier but can creep


class Interior:
    """The iterate. It starts at a least-squares point, and `step` moves it.

    Attributes
    ----------
    x : ndarray of shape (d + m,)
    distance : float
        A running estimate of `Candidate.error`.
    objective : float
    spoilt : bool
        Whether rounding in the factor has ruined the last step.
    """

    least: tuple[float, ...]

    def __init__(self, program: Program, style: Style) -> None:
        self.program, self.d, (self.floor, self.together, self.damped) = (
            program,
            len(program.b),
            style,
        )
        (lower, upper), d = program.limits, self.d
        self.equal = equal = lower == upper
        limited = np.isfinite(program.limits) & ~equal
        self.walls = walls = np.zeros(np.count_nonzero(limited), barrier.WALL)
        index, above = np.nonzero(limited.T)
        walls["index"], walls["sign"], walls["value"] = (
            index,
            2 * above - 1,
            program.limits[above, index],
        )
        rows = np.where(equal, lower, np.where(limited[0] | limited[1], 0.0, np.nan))[d:]
        self.target = np.concatenate([np.where(equal[:d], np.nan, program.b), rows])
        self.x, self.work = np.where(equal, lower, 0.0), np.empty((4, len(lower)))
        self.x[d:], self.least = 0, (0.0, 0.0, 0.0)
        self.typical = typical_size(program.limits)
        self._start()
        length, force, terms = self._linearise()
        length, terms = max(length, self.typical), max(terms, _VANISHED * self.typical * force)
        self.least = _VANISHED * length, _VANISHED * force, _VANISHED * terms

    def _start(self) -> None:
        """Tie each level to its limits by springs, and then shift s and z to be positive."""
        walls, sizes = self.walls, np.abs(self.walls["value"])
        near = sizes <= FAR * (self.typical or np.inf)
        walls["s"] = np.where(near, 1.0, sizes)
        walls["z"] = 1 / walls["s"]  # so that a far wall does not pull
        self._linearise()
        walls["aim"] *= ~near
        barrier.right_side(self.d, walls, self.work)
        dx = self._factor()(self.work[barrier.RIGHT])
        barrier.recover(self.d, walls, self.work, dx)
        barrier.advance(self.d, self.target, walls, self.x, dx, 1.0, 1.0)
        s, z, mean = walls["s"][near], walls["z"][near], 1.0
        if len(s):
            s, z = s + max(-1.5 * s.min(), 0), z + max(-1.5 * z.min(), 0)
            s, z = (s, z) if dots(s, z) > 0 else (s + 1, z + 1)
            s, z = s + dots(s, z) / z.sum() / 2, z + dots(s, z) / s.sum() / 2
            mean = float(dots(s, z)) / len(s)
        walls["s"] = np.maximum(np.abs(walls["s"]), sizes)
        walls["z"] = mean / walls["s"]
        walls["s"][near], walls["z"][near] = s, z
        barrier.advance(self.d, self.target, walls, self.x, dx, 0.0, 0.0)

    def step(self) -> None:
        """Predict where the limits stop a Newton step, and aim for the central path there."""
        solve, right, known = (
            self._factor(),
            self.work[barrier.RIGHT],
            (self.d, self.walls, self.work),
        )
        primal, dual = barrier.recover(*known, solve(right))
        barrier.correct(*known, min(primal, 1.0), min(dual, 1.0), self.gap)
        primal, dual = barrier.recover(*known, dx := solve(right))
        if self.together:
            primal = dual = min(primal, dual)
        lengths = min(_TO_BOUNDARY * primal, 1.0), min(_TO_BOUNDARY * dual, 1.0)
        barrier.advance(self.d, self.target, self.walls, self.x, dx, *lengths)
        before = self.errors
        self._linearise()
        self.spoilt = not self.errors <= _SPOILT * max(before, _HARMLESS)
        stuck = min(lengths) > 0.5 and self.errors == self.distance and self.errors > 0.7 * before
        if stuck and not self.damped:
            self.floor /= _LOWER if self.floor > _LOWEST_FLOOR else 1  # it held that step back

    def side(self) -> Array:
        """Guess the active set: the walls whose slack fell faster than their multiplier."""
        walls, side = self.walls, -self.equal.view(np.int8)
        touching = walls["ds"] * walls["z"] < walls["dz"] * walls["s"]
        side[walls["index"][touching]] = walls["sign"][touching]
        return side

    def _linearise(self) -> tuple[float, ...]:
        """Find the residuals and the distance, and return the sizes that it is measured by."""
        x, program = self.x, self.program
        self.gap, terms, curvature, primal, dual, *self.sizes = barrier.linearise(
            program.saddle.rows, self.d, self.target, self.walls, x, self.work
        )
        sizes = tuple(map(max, (*self.sizes, terms + abs(curvature)), self.least))
        self.errors = max(worst_ratio(primal, sizes[0]), worst_ratio(dual, sizes[1]))
        self.errors = self.errors if isfinite(terms + curvature + self.gap) else inf
        self.distance = max(self.errors, worst_ratio(self.gap, sizes[2]))
        self.objective = curvature / 2 - float(dots(program.b, x[: self.d]))
        return sizes

    def _factor(self) -> Solve:
        extra = self.work[barrier.EXTRA]
        saddle, least = self.program.saddle, floors(self.floor, *self.sizes)
        if self.damped:
            extra = np.maximum(extra, np.where(saddle.signs > 0, *least))
        return saddle.factor(extra, least)
