"""Which system a ridge fit solves: the primal, the dual or, failing those, QR."""

from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse

from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.controls import DEFAULTS, Controls
from quadopt.linalg.least_squares.design import ALL, Design
from quadopt.linalg.least_squares.dual import DualLeastSquares
from quadopt.linalg.least_squares.per_target import PerTargetOperator
from quadopt.linalg.least_squares.primal import LeastSquares
from quadopt.linalg.least_squares.qr import solve_tall, solve_wide
from quadopt.linalg.vectors import norms
from quadopt.problem import QuadraticProblem
from quadopt.solution import Solution, side_by_side
from quadopt.solvers.cg import ConjugateGradient
from quadopt.solvers.cholesky import Cholesky
from quadopt.solvers.descent import STALLED
from quadopt.solvers.preconditioners import is_callers


def solve_ridge(
    design: Design, lam: Any, units: Any, solver: Any, controls: Controls
) -> tuple[Solution, Any]:
    """Return the solution and the intercept for any shape of `lam`."""
    if isinstance(lam, float) or lam.ndim == 1:
        return solve_one(design, lam * units, units, solver, controls)
    # An eigendecomposition costs about as much as a dozen factors with their passes over X.
    plain = solver == "auto" and controls is DEFAULTS and design.dense and design.d < design.n
    if plain and len(np.unique(lam)) > 12:
        system = LeastSquares(design, 0.0, True)
        system.A = PerTargetOperator(design, lam[0], units)
        with suppress(NotPositiveDefiniteError):
            solution = QuadraticProblem._of(system)._minimise(Cholesky("double"), controls)
            if solution.converged:
                solution.solver, solution.reason = "spectral", "one decomposition serves every lam"
                return solution, design.intercept(solution.w)

    def solve(value: float, targets: Any, controls: Controls) -> tuple[Solution, Any]:
        own = design if targets is ALL else design.select(targets)
        return solve_one(own, value * units, units, solver, controls)

    return per_target(solve, lam, design.cross.shape, controls)


def per_target(
    solve: Callable[[float, Any, Controls], tuple[Solution, Any]],
    lam: Any,
    shape: tuple[int, ...],
    controls: Controls,
) -> tuple[Solution, Any]:
    """Call solve(penalty, targets, controls) once for each distinct penalty, and join the fits."""
    values, groups = np.unique(lam, return_inverse=True)
    if len(values) == 1:
        return solve(float(values[0]), ALL, controls)
    coef = np.zeros(shape) if controls.w0 is None else controls.w0.copy()
    intercept, parts = np.empty(shape[1]), []
    for group, value in enumerate(values.tolist()):
        targets = np.flatnonzero(groups == group)
        part, intercept[targets] = solve(value, targets, controls.narrowed(coef, targets))
        coef[:, targets] = part.w
        parts.append(part)
    return side_by_side(parts, coef), intercept


def solve_one(
    design: Design, penalty: Any, units: Any, solver: Any, controls: Controls
) -> tuple[Solution, Any]:
    """As `solve_ridge`, for a penalty that all targets share, already multiplied by `units`."""
    start = perf_counter()
    n, d = design.n, design.d
    free = d * (not penalty) if isinstance(penalty, float) else d - np.count_nonzero(penalty)
    dual = d >= n and (free == d or 2 * free < n)
    if not design.dense and n > 2000 and not free and getattr(solver, "name", solver) != "cholesky":
        dual = False  # CG does better on the primal, where Jacobi evens out the columns' counts
    if is_callers(getattr(solver, "preconditioner", None)):
        dual = False  # it approximates the primal's inverse
    if free == d and solver == "auto" and design.small:
        why = "a small unpenalised problem gets QR, which makes every coefficient accurate"
    elif design.dense and d > 4 * n and n <= 2 * free < 2 * d:
        why = "X is wide with too many unpenalised columns for the dual, so QR was used"
    elif _underflows(design):
        why = "Xᵀy underflows, so QR was used"
    else:
        try:
            solution = _by_normal_equations(design, penalty, units, dual, solver, controls)
            if solution.converged or STALLED not in solution.reason:
                return solution, design.intercept(solution.w)
            why = f"{solution.solver} would lose digits to the normal equations, so QR was used"
        except NotPositiveDefiniteError:
            why = "the normal equations are singular to working precision, so QR was used"
    return _by_qr(design, penalty, units, controls, why, start)


def _underflows(design: Design) -> bool:
    tiny = norms(design.cross) < 1e-250
    if tiny is False or not np.any(tiny):
        return False
    return bool(np.any(tiny & (design.target_size > 0) & (design.target_size < 1e-100)))


def _by_normal_equations(
    design: Design, penalty: Any, units: Any, dual: bool, solver: Any, controls: Controls
) -> Solution:
    if not design.dense and solver == "auto" and not np.all(penalty):
        # Jacobi would change which minimiser CG finds, so the minimum-norm fit needs care.
        weights = np.broadcast_to(np.where(units > 0, units, 1.0), design.d)
        plain = ConjugateGradient(None if dual else sparse.diags_array(1 / weights))
        solver = (
            "cholesky" if min(design.n, design.d) <= 5000 else solver if np.any(penalty) else plain
        )
    system: LeastSquares | DualLeastSquares
    if dual:
        system = DualLeastSquares(design, penalty, units)
        if controls.w0 is not None:
            controls = controls._replace(w0=system.start(controls.w0))
    else:
        system = LeastSquares(design, penalty, True)
    solution = QuadraticProblem._of(system)._minimise(solver, controls)
    if dual:
        solution.reason += "; X is wide, so the dual was solved"
    # Empty columns have no scale to speak of, and an iterative solver may leave them be.
    floor = 1e-11 if solution.solver == "cholesky" else 1e-8 if dual or np.all(penalty) else np.inf
    if design.n * design.d <= 10_000:  # QR costs next to nothing, so take it sooner
        floor /= 10
    if solution.converged and controls.tol is None and system.unseen_error(solution.w) > floor:
        solution.converged, solution.reason = False, STALLED
    return solution


def _by_qr(
    design: Design, penalty: Any, units: Any, controls: Controls, why: str, start: float
) -> tuple[Solution, Any]:
    d = design.d
    # Only the tall route refines against X, so it also takes wide X while d × d is cheap.
    route = solve_tall if d <= max(2 * design.n, 200) else solve_wide
    w, intercept = route(design, np.broadcast_to(penalty, d), np.broadcast_to(units, d))
    if not np.isfinite(w).all():
        raise ValueError("The coefficients are beyond float64's range. Rescale X or y.")
    system = LeastSquares(design, penalty, True)
    residual, objective = last = system.reported(w, system.residual(w))
    converged = controls.tol is None or residual <= controls.tol
    if not converged:
        why += f"; a tol of about {residual:.0e} is attainable, not {controls.tol:g}"
    if controls.callback is not None:
        controls.callback(w.copy())
    seconds = perf_counter() - start
    return Solution(
        w, objective, residual, converged, "qr", why, seconds, [(1, 0), last]
    ), intercept
