"""Mehrotra's (1992) predictor-corrector method, which finds the active set of a large problem."""

from typing import NamedTuple

import numpy as np

from quadopt.constraints.program import Program
from quadopt.constraints.saddle import HELD, Solve
from quadopt.constraints.scaling import FAR, typical_size
from quadopt.linalg.kernels import barrier
from quadopt.linalg.vectors import dots, peaks
from quadopt.types import Array

_TO_BOUNDARY = 0.99  # the share of the way to the nearest wall that a step goes
_VANISHED = 1e-6  # of its first value, below which a term is no longer what errors are measured by


class Style(NamedTuple):
    """How the method steps."""

    floor: float  # see `Program.floors`
    together: bool  # whether w and the multipliers go equally far, which is slower but surer


class Interior:
    """The iterate. It starts at a least-squares point, and `step` moves it.

    Attributes
    ----------
    x : ndarray of shape (d + m,)
    distance : float
        A running estimate of `Candidate.error`.
    objective : float
    """

    def __init__(self, program: Program, style: Style) -> None:
        self.program, self.style, self.d = program, style, len(program.b)
        (lower, upper), is_row, d = program.limits, program.saddle.signs < 0, self.d
        self.equal = equal = lower == upper
        below, above = (np.flatnonzero(np.isfinite(limit) & ~equal) for limit in (lower, upper))
        index, sign = np.append(below, above), np.repeat([-1.0, 1.0], [len(below), len(above)])
        self.walls = index, sign, np.append(lower[below], upper[above])
        walled = np.zeros(len(lower), bool)
        walled[index] = True
        held = np.where(is_row, ~walled & ~equal, equal)
        self.target = np.where(held, np.nan, np.append(program.b, np.where(equal, lower, 0.0)[d:]))
        self.soft, self.held = np.flatnonzero(is_row & walled), np.flatnonzero(held)

        self.x = np.where(equal & ~is_row, lower, 0.0)
        self.state, self.change = np.ones((3, len(index))), np.empty((2, len(index)))
        self.g, self.theta, self.right = np.empty((3, len(lower)))
        self.least_scales = np.zeros(3)
        self._start()
        self.before = self.state[:2].copy()
        self.least_scales = _VANISHED * self._linearise()

    def _start(self) -> None:
        """Tie each level to its limits by springs, and then shift s and z until they are positive."""
        state, sizes = self.state, np.abs(self.walls[2])
        self.near = near = sizes <= FAR * (typical_size(self.program.limits) or np.inf)
        state[0, ~near], state[1, ~near] = sizes[~near], 1 / sizes[~near]  # so slack as not to pull
        self._linearise()
        self._advance(self._direction(self._factor(), -1.0 * ~near)[0], 1.0, 1.0)
        s, z, mean = state[0, near], state[1, near], 1.0
        if len(s):
            s, z = s + max(-1.5 * s.min(), 0), z + max(-1.5 * z.min(), 0)
            s, z = (s, z) if dots(s, z) > 0 else (s + 1, z + 1)
            product = dots(s, z)
            state[0, near], state[1, near] = s + product / z.sum() / 2, z + product / s.sum() / 2
            mean = np.mean(state[0, near] * state[1, near])
        state[0, ~near] = np.maximum(np.abs(state[0, ~near]), sizes[~near])
        state[1, ~near] = mean / state[0, ~near]
        self._advance(np.zeros(len(self.x)), 0.0, 0.0)

    def step(self) -> None:
        """Predict where the limits stop a Newton step, and aim for the central path there."""
        state, change, gap = self.state, self.change, self.gap
        solve, products, self.before = self._factor(), state[0] * state[1], state[:2].copy()
        _, primal, dual = self._direction(solve, -products)
        fall = min(barrier.gap_after(state, change, min(primal, 1.0), min(dual, 1.0)) / gap, 1.0)
        aim = fall**3 * gap / len(products) - products - change[0] * change[1]
        dx, primal, dual = self._direction(solve, aim)
        if self.style.together:
            primal = dual = min(primal, dual)
        self._advance(dx, min(_TO_BOUNDARY * primal, 1.0), min(_TO_BOUNDARY * dual, 1.0))
        self._linearise()

    def side(self) -> Array:
        """Guess the active set: the walls whose slack fell faster than their multiplier."""
        index, sign, _ = self.walls
        slack, force = self.state[:2] / self.before
        side, touching = -self.equal.view(np.int8), np.flatnonzero(slack < force)
        side[index[touching]] = sign[touching]
        return side

    def _linearise(self) -> Array:
        """Find the residuals and the distance, and return the sizes that it is measured by."""
        x, d, program = self.x, self.d, self.program
        self.gap, terms, curvature, primal, dual = barrier.linearise(
            program.saddle.rows, d, self.target, self.walls, x, self.state, self.g, self.theta
        )
        length = max(peaks(x[:d]), peaks(self.state[0] * self.near))
        force = max(peaks(program.b), peaks(self.state[1]), peaks(x[d:]) if len(x) > d else 0.0)
        scales = np.maximum([length, force, terms + abs(curvature)], self.least_scales)
        self.distance = float(np.max(np.array([primal, dual, self.gap]) / scales))
        self.objective = curvature / 2 - dots(program.b, x[:d])
        return scales

    def _factor(self) -> Solve:
        extra = self.theta.copy()
        extra[self.soft], extra[self.held] = 1 / extra[self.soft], HELD
        return self.program.saddle.factor(extra, self.program.floors(self.x, self.style.floor))

    def _direction(self, solve: Solve, aim: Array) -> tuple[Array, float, float]:
        known = self.d, self.walls, self.state, aim, self.theta
        barrier.right_side(*known, self.g, self.right)
        dx = solve(self.right)
        dx[self.held] = 0
        return dx, *barrier.recover(*known, self.right, dx, self.change)

    def _advance(self, dx: Array, primal: float, dual: float) -> None:
        barrier.advance(self.d, self.walls, self.state, self.change, self.x, dx, primal, dual)
