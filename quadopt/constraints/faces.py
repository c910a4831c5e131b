"""A face of the bounds: the quadratic with some unknowns held fixed."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from quadopt.inputs.controls import Controls
from quadopt.linalg.quadratic import Quadratic
from quadopt.solvers.driver import Outcome, minimise
from quadopt.solvers.protocol import Solver, restricted
from quadopt.types import Array

# Given the free unknowns, the whole of w and controls, minimises over the free ones.
FaceSolver: TypeAlias = Callable[[Array, Array, Controls], Outcome]


def solve_face(
    quadratic: Quadratic, solver: Solver | None, free: Array, w: Array, controls: Controls
) -> Outcome:
    """Minimise over w[free], with the rest of w as it is."""
    if len(free) < len(w):
        quadratic, solver = Face(quadratic, free, w), restricted(solver, free, len(w))
    return minimise(quadratic, solver, controls)


def filled(w: Array, free: Array, values: Array | float) -> Array:
    """Return a copy of w with new values for the free unknowns."""
    w = w.copy()
    w[free] = values
    return w


class Face(Quadratic):
    """Its residual is the whole quadratic's, and so keeps all of that one's digits."""

    semidefinite = True  # the whole has been tested already

    def __init__(self, whole: Quadratic, free: Array, w: Array) -> None:
        self.whole, self.free, self.fixed, self.refines = whole, free, w, whole.refines
        super().__init__(whole.A.derived(free), self.residual(np.zeros(len(free))))

    def residual(self, w: Array) -> Array:
        return self.whole.residual(filled(self.fixed, self.free, w))[self.free]

    def precise_residual(self, w: Array) -> Array:
        return self.whole.precise_residual(filled(self.fixed, self.free, w))[self.free]

    def rounding(self, w: Array) -> Array:
        return self.whole.rounding(filled(self.fixed, self.free, w))[self.free]
