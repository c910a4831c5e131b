"""Run, time and judge several solvers."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import fields, is_dataclass
from importlib.util import find_spec
from math import nan
from time import perf_counter

import numpy as np
from numpy.typing import ArrayLike

from quadopt.comparison.backends import BACKENDS
from quadopt.comparison.report import Report, Row
from quadopt.errors import InfeasibleError, NotPositiveDefiniteError
from quadopt.inputs.arrays import as_floats
from quadopt.inputs.controls import Controls, Scrutiny, as_controls
from quadopt.inputs.regression import shared_labels
from quadopt.linalg.factor import DOUBLE
from quadopt.linalg.quadratic import Point
from quadopt.linalg.vectors import as_rows
from quadopt.problem import Posed, QuadraticProblem, posed
from quadopt.solution import Solution
from quadopt.solvers.auto import ASKED, CHOLESKY, NAMED, as_solver
from quadopt.solvers.cg import ConjugateGradient
from quadopt.solvers.driver import minimise
from quadopt.solvers.protocol import Solver
from quadopt.solvers.verdict import ITERATIVE_FLOOR
from quadopt.types import EPS, Array, Unchecked

_TIMING_BUDGET = 0.2  # seconds a row may spend on further runs
_SMALL = 500  # the order up to which the slow back ends run by default
_OPTIMAL = 1e-9  # the error in the optimality conditions that is promised
_FACTORED_UP_TO = 2000  # the order up to which the reference is Cholesky, whatever A is


def compare(
    problem: QuadraticProblem,
    solvers: Sequence[str | Solver] | Mapping[str, str | Solver] | None = None,
    *,
    tol: float | None = None,
    max_iter: int | None = None,
    w0: ArrayLike | None = None,
) -> Report:
    """Run several solvers on one problem, and judge each answer against one reference.

    Parameters
    ----------
    problem : QuadraticProblem
    solvers : list, or dict from label to solver, optional
        Names and objects that `QuadraticProblem.solve` takes, and the back ends "scipy",
        "scipy-cg" and "cvxpy". By default: Cholesky, CG with and without Jacobi, gradient
        descent, both SciPy back ends and, up to order 500, cvxpy if it is installed. With
        constraints: "auto" and, up to that order, "scipy" and "cvxpy".
    tol, max_iter, w0 : optional
        As for `QuadraticProblem.solve`. A row counts as converged if its recomputed residual
        meets `tol` or, without `tol`, if its error is at most max(1e-8, 10κε). With
        constraints, meeting the optimality conditions to 1e-9 counts too.

    Returns
    -------
    Report
        A solver that fails is a row with its cause.
    """
    if not isinstance(problem, QuadraticProblem):
        raise TypeError("problem must be a QuadraticProblem, such as ridge_problem returns.")
    controls = as_controls(problem.b.shape, tol, max_iter, w0, check=False)
    labelled = _labelled(_defaults(posed(problem)) if solvers is None else solvers)
    held = posed(problem)
    shared_labels(held.labels, w0=w0)
    judge = _Judge(held, controls.tol)
    with np.errstate(all="ignore"):
        rows = [_row(label, solver, held, controls, judge) for label, solver in labelled]
    return Report(rows, judge.description)


def _defaults(problem: Posed) -> dict[str, str | Solver]:
    solvers: dict[str, str | Solver] = {
        "cholesky": "cholesky",
        "cg": "cg",
        "cg, no Jacobi": ConjugateGradient(None),
    }
    names, order = (
        ["gd", "scipy", "scipy-cg"][: 2 if problem.limited else 3],
        len(problem.quadratic.b),
    )
    if problem.constraints is not None:
        solvers, names = {}, ["auto", "scipy"][: 1 + (order <= _SMALL)]
    if order <= _SMALL and find_spec("cvxpy"):
        names.append("cvxpy")
    return solvers | {name: name for name in names}


def _labelled(solvers: Unchecked) -> list[tuple[str, str | Solver]]:
    if isinstance(solvers, Mapping):
        pairs = [(str(label), solver) for label, solver in solvers.items()]
    else:
        listed = [solvers] if isinstance(solvers, str) or hasattr(solvers, "steps") else solvers
        pairs = [(_label(solver), solver) for solver in listed]
    for _, solver in pairs:
        if not isinstance(solver, str):
            as_solver(solver)
        elif solver not in (names := ["auto", *NAMED, *BACKENDS]):
            raise ValueError(f"Each solver must be one of {names}, but one is {solver!r}.")
    return pairs


def _label(solver: object) -> str:
    """Name a solver by its settings that differ from the defaults."""
    name = getattr(solver, "name", str(solver))
    settings = []
    for field in fields(solver) if is_dataclass(solver) else ():
        value = getattr(solver, field.name)
        plain = value is None or isinstance(value, str | int | float)
        if field.name != "name" and not (plain and value == field.default):
            settings.append(f"{field.name}={value if plain else type(value).__name__}")
    return f"{name}({', '.join(settings)})" if settings else name


def _from_scratch(problem: Posed) -> Posed:
    quadratic = copy(problem.quadratic)
    quadratic.A = quadratic.A.fresh()
    return problem._replace(quadratic=quadratic)


class _Judge:
    """Holds the reference: an answer refined by compensated residuals, beyond any contender's."""

    def __init__(self, problem: Posed, tol: float | None) -> None:
        self.problem = problem = _from_scratch(problem)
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
        # Only the constrained methods leave K behind, and there w may not be unique.
        self.by_conditions = "saddle" in A.cache or problem.constraints is not None
        self.scale = np.ones(len(solution.w)) if self.by_conditions else A.scale()
        self.description = f"{solution.solver}, refined to residual {solution.residual:.1e}"
        if factor := A.factors.get(DOUBLE):
            self.allowed = max(self.allowed, 10 * EPS / factor.least_eigenvalue_refined)

    def measure(self, w: Array) -> tuple[float, float]:
        """Return the residual and the objective. The reference's multipliers suit any minimiser."""
        (quadratic, bounds, _, rows), (residual, objective) = self.problem, self.problem.measure(w)
        if not self.by_conditions or self.multipliers is None:
            return nan if rows else residual, objective
        from quadopt.constraints.linear import conditions  # loads Numba

        if w.ndim == 1:
            return conditions(quadratic, bounds, rows, w, self.multipliers), objective
        each = (
            conditions(quadratic.column(j), bounds and bounds.column(j), rows, w[:, j], y)
            for j, y in enumerate(self.multipliers.T)
        )
        return max(each), objective

    def error(self, w: Array) -> float:
        if self.reference is None:
            return nan
        gap = w - self.reference - (0 if self.remainder is None else self.remainder)
        return self.problem.quadratic.error(gap, Point(self.reference, gap), self.scale)

    def complaint(self, residual: float, error: float) -> str:
        if self.indefinite:
            return "the problem has no minimum, or A is not positive definite"
        if self.tol is not None:
            return "" if residual <= self.tol else f"its residual is above tol={self.tol:g}"
        if self.reference is None:
            return "there is no reference to judge it by"
        if self.by_conditions and residual <= _OPTIMAL:
            return ""
        return "" if error <= self.allowed else f"its error is above {self.allowed:.0e}"


def _run(
    solver: str | Solver, problem: Posed, controls: Controls
) -> tuple[float, Solution | tuple[Array, int | None]]:
    problem, start = _from_scratch(problem), perf_counter()
    backend = BACKENDS.get(solver) if isinstance(solver, str) else None
    if backend is None:
        result = problem.minimise(as_solver(solver), controls)
        return perf_counter() - start, result
    answer = backend(problem, controls)
    return perf_counter() - start, answer


def _row(
    label: str, solver: str | Solver, problem: Posed, controls: Controls, judge: _Judge
) -> Row:
    try:
        # The first run may import or compile, so there is always a second.
        seconds, result = _run(solver, problem, controls)
        for _ in range(int(np.clip(_TIMING_BUDGET / seconds, 1, 5))):
            seconds = min(seconds, _run(solver, problem, controls)[0])
        w, iterations = (result.w, result.iterations) if isinstance(result, Solution) else result
        w = problem.quadratic.point(as_floats(w, "Its answer")).w
    except Exception as error:
        return Row(label, False, f"{type(error).__name__}: {error}")
    if problem.bounds and judge.reference is not None and not isinstance(result, Solution):
        # Interior-point methods stop just short of a bound, which must count as reaching it.
        scale = as_rows(judge.scale, w)
        near = 1e-8 * np.minimum(np.abs(w).max(axis=0), np.abs(scale * w).max(axis=0) / scale)
        for side in problem.bounds:
            w = np.where(np.abs(w - side) <= near, side, w)
    residual, objective = last = judge.measure(w)
    error_in_w = judge.error(w)
    message = complaint = judge.complaint(residual, error_in_w)
    if not isinstance(result, Solution):
        trace = [(1.0, 0.0), last]
        result = Solution(w, objective, residual, not complaint, str(solver), ASKED, seconds, trace)
    elif not (result.converged and complaint):
        message = result.reason.removeprefix(ASKED).removeprefix("; ")
    return Row(label, not complaint, message, seconds, iterations, residual, error_in_w, result)
