"""The reference that every solver's answers and iterates are measured against."""

from copy import copy
from math import nan

import numpy as np

from quadopt.comparison.conditioning import conditions
from quadopt.constraints import ACTIVE_SET, INTERIOR
from quadopt.errors import InfeasibleError, NotPositiveDefiniteError
from quadopt.inputs.controls import Controls, Scrutiny
from quadopt.linalg.factor import DOUBLE
from quadopt.linalg.null_space import Grounded
from quadopt.linalg.quadratic import Point
from quadopt.linalg.vectors import as_rows, dots, total
from quadopt.problem import Posed
from quadopt.solvers.auto import CHOLESKY
from quadopt.solvers.driver import minimise
from quadopt.solvers.verdict import ITERATIVE_FLOOR
from quadopt.types import EPS, PROMISED, Array

_FACTORED_UP_TO = 2000  # the order up to which the reference is Cholesky, whatever A is
_TOUCHING = 1e-8  # of w, the distance at which an interior-point method has reached a bound


def from_scratch(problem: Posed) -> Posed:
    """Return the problem with none of the work on A done yet."""
    quadratic = copy(problem.quadratic)
    quadratic.A = quadratic.A.fresh()
    return problem._replace(quadratic=quadratic)


class Judge:
    """Holds the reference: an answer refined by compensated residuals, beyond any contender's."""

    def __init__(self, problem: Posed, tol: float | None) -> None:
        self.problem = problem = from_scratch(problem)
        self.tol, self.allowed = tol, ITERATIVE_FLOOR
        self.indefinite = self.by_conditions = False
        self.reference: Array | None = None
        A, controls, self.remainder = problem.quadratic.A, Controls(scrutiny=Scrutiny.ALWAYS), None
        solver = CHOLESKY if A.shape[0] <= _FACTORED_UP_TO else None
        try:
            if not problem.limited:
                solution, _, _, self.remainder = minimise(problem.quadratic, solver, controls)
            else:
                solution = problem.minimise(solver, controls)
        except (NotPositiveDefiniteError, InfeasibleError, MemoryError) as error:
            self.description, self.indefinite = f"none. {error}", not isinstance(error, MemoryError)
            return
        if not solution.converged:
            self.description = f"none. {solution.solver} did not converge ({solution.reason})"
            return
        self.reference, self.multipliers = solution.w, solution.multipliers
        self.by_conditions = solution.solver in (ACTIVE_SET, INTERIOR) or bool(problem.constraints)
        self.pull = problem.quadratic.residual(solution.w) * problem.limited  # that limits resist
        self.scale = np.ones(len(solution.w)) if self.by_conditions else A.scale()
        self.description = f"{solution.solver}, refined to residual {solution.residual:.1e}"
        if factor := A.factors.get(DOUBLE):
            self.allowed = max(self.allowed, 10 * EPS / factor.least_eigenvalue_refined)

    def conditions(self) -> tuple[float, float]:
        """Return A's condition number, plain and scaled; NaN if A is not definite."""
        return (nan, nan) if self.indefinite else conditions(self.problem.quadratic)

    def answer(self, w: Array) -> Array:
        """Take from w its part in any null space, which other libraries may leave."""
        quadratic = self.problem.quadratic
        return quadratic.point(w).w if isinstance(quadratic, Grounded) else w

    def snapped(self, w: Array) -> Array:
        """Put on its bound each unknown that has all but reached one."""
        if self.reference is None or self.problem.bounds is None:
            return w
        scale = as_rows(self.scale, w)
        near = _TOUCHING * np.minimum(np.abs(w).max(axis=0), np.abs(scale * w).max(axis=0) / scale)
        for side in self.problem.bounds:
            w = np.where(np.abs(w - side) <= near, side, w)
        return w

    def measure(self, w: Array) -> tuple[float, float]:
        """Return the residual and the objective. The reference's multipliers suit any minimiser."""
        (quadratic, bounds, _, rows), (residual, objective) = self.problem, self.problem.measure(w)
        if not self.by_conditions or self.multipliers is None:
            return nan if rows else residual, objective
        from quadopt.constraints.linear import unmet_conditions  # loads Numba

        if w.ndim == 1:
            return unmet_conditions(quadratic, bounds, rows, w, self.multipliers), objective
        each = (
            unmet_conditions(quadratic.column(j), bounds and bounds.column(j), rows, w[:, j], y)
            for j, y in enumerate(self.multipliers.T)
        )
        return max(each), objective

    def distance(self, w: Array) -> tuple[float, float]:
        """Return the relative error, and |f(w) − f(w*)| without the cancellation."""
        if self.reference is None:
            return nan, nan
        quadratic = self.problem.quadratic
        gap = w - self.reference - (0 if self.remainder is None else self.remainder)
        excess = total(dots(gap, quadratic.given @ gap / 2 - self.pull))
        return quadratic.error(gap, Point(self.reference, gap), self.scale), abs(excess)

    def complaint(self, residual: float, error: float) -> str:
        """Say why an answer does not count as converged, if it does not."""
        if self.indefinite:
            return "the problem has no minimum, or A is not positive definite"
        if self.tol is not None:
            return "" if residual <= self.tol else f"its residual is above tol={self.tol:g}"
        if self.reference is None:
            return "there is no reference to judge it by"
        if self.by_conditions and residual <= PROMISED:
            return ""
        return "" if error <= self.allowed else f"its error is above {self.allowed:.0e}"
