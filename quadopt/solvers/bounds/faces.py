"""A quadratic with some unknowns held fixed."""

from typing import Any

import numpy as np

from quadopt.inputs.controls import Controls
from quadopt.linalg.system import System
from quadopt.solution import Solution
from quadopt.solvers.driver import minimise
from quadopt.solvers.preconditioners import restricted
from quadopt.types import Array


def solve_face(system: System, solver: Any, free: Array, w: Array, controls: Controls) -> Solution:
    """Minimise over w[free], with the rest of w as it is."""
    if len(free) < len(w):
        system, solver = Face(system, free, w), restricted(solver, free, len(w))
    return minimise(system, solver, controls)


class Face(System):
    """Its residual is the whole system's, and so keeps all of that one's digits."""

    def __init__(self, whole: System, free: Array, w: Array) -> None:
        self.whole, self.free, self.fixed = whole, free, w
        self.refines, self.semidefinite = whole.refines, True  # the whole has been tested already
        super().__init__(whole.A.restricted(free), self.residual(np.zeros(len(free))))

    def _filled(self, values: Array) -> Array:
        w = self.fixed.copy()
        w[self.free] = values
        return w

    def residual(self, w: Array) -> Array:
        return self.whole.residual(self._filled(w))[self.free]

    def rounding(self, w: Array) -> Array:
        return self.whole.rounding(self._filled(w))[self.free]
