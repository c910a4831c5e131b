"""A face of the bounds: the quadratic with some unknowns held fixed."""

import numpy as np

from quadopt.inputs.bounds import Bounds
from quadopt.inputs.constraints import Constraints
from quadopt.inputs.controls import Controls
from quadopt.linalg.factor import DOUBLE
from quadopt.linalg.operators import Operator
from quadopt.linalg.quadratic import Quadratic
from quadopt.solution import Solution
from quadopt.solvers.auto import ASKED, CHOLESKY
from quadopt.solvers.driver import Outcome, minimise
from quadopt.solvers.protocol import Solver, restricted
from quadopt.types import Array


class Faces:
    """How one quadratic's faces are solved. Ridge has a subclass, which goes through X."""

    wide = False  # whether A is so singular that exchanging many guesses at once would be blind

    def __init__(self, quadratic: Quadratic, solver: Solver | None) -> None:
        self.quadratic, self.solver = quadratic, solver

    def solve(self, free: Array, w: Array, controls: Controls) -> Outcome:
        """Minimise over w[free], with the rest of w as it is."""
        if len(free) == len(w):
            return minimise(self.quadratic, self.solver, controls)
        solver = restricted(self.solver or like_the_whole(self.quadratic), free, len(w))
        outcome = minimise(Face(self.quadratic, free, w), solver, controls)
        if solver and not self.solver:
            found = outcome.solution
            found.reason = "A has been factored" + found.reason.removeprefix(ASKED)
        return outcome

    def is_flat(self, free: Array) -> bool:
        """Say whether a face surely has many minimisers."""
        return False

    def by_updating(self, bounds: Bounds) -> Array | None:
        """Return the compiled method's guess at the minimiser, where A is dense."""
        if not self.quadratic.A.dense:
            return None
        from quadopt.constraints.updating import by_updating  # loads Numba

        return by_updating(self.quadratic.A.toarray(), self.quadratic.b, bounds)

    def head_start(
        self, bounds: Bounds | None, constraints: Constraints | None, controls: Controls
    ) -> Solution | Array | None:
        """Return an answer that is better than we would find, or else perhaps a good w0."""
        return None


def like_the_whole(quadratic: Quadratic) -> Solver | None:
    """If CG has lost its race on the whole, it would lose on a face too."""
    return CHOLESKY if DOUBLE in quadratic.A.factors else None


def restriction(A: Operator, free: Array) -> Operator:
    """Return A[free, free]. The latest is kept, so that another b can reuse its factor."""
    if len(free) == A.shape[0]:
        return A
    kept = A.cache.get("face")
    if not (isinstance(kept, tuple) and np.array_equal(kept[0], free)):
        A.cache["face"] = kept = free, A.derived(free)
    return kept[1]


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
        super().__init__(restriction(whole.A, free), self.residual(np.zeros(len(free))))

    def residual(self, w: Array) -> Array:
        return self.whole.residual(filled(self.fixed, self.free, w))[self.free]

    def precise_residual(self, w: Array) -> Array:
        return self.whole.precise_residual(filled(self.fixed, self.free, w))[self.free]

    def rounding(self, w: Array) -> Array:
        return self.whole.rounding(filled(self.fixed, self.free, w))[self.free]
