"""Which system a ridge fit solves: the primal, the dual or, failing those, QR."""

from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse

from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.controls import DEFAULTS, Controls
from quadopt.linalg.least_squares.design import Design
from quadopt.linalg.least_squares.dual import DualLeastSquares
from quadopt.linalg.least_squares.primal import LeastSquares
from quadopt.linalg.least_squares.qr import column_noise, solve_tall, solve_wide
from quadopt.linalg.vectors import norms, scaled
from quadopt.problem import QuadraticProblem
from quadopt.solution import Solution
from quadopt.solvers.cg import ConjugateGradient
from quadopt.solvers.descent import OVERFLOWED, STALLED
from quadopt.solvers.driver import minimise
from quadopt.solvers.preconditioners import is_callers
from quadopt.solvers.stopping import DIRECT_FLOOR, ITERATIVE_FLOOR
from quadopt.types import EPS


def solve_one(
    design: Design, penalty: Any, units: Any, solver: Any, controls: Controls
) -> tuple[Solution, Any]:
    """Return the solution and the intercept, for a penalty already multiplied by `units`."""
    start = perf_counter()
    n, d = design.n, design.d
    free = d * (not penalty) if isinstance(penalty, float) else d - np.count_nonzero(penalty)
    dual = d >= n and (free == d or 2 * free < n)
    if not design.dense and n > 2000 and not free and getattr(solver, "name", solver) != "cholesky":
        dual = False  # CG does better on the primal, where Jacobi evens out the columns' counts
    if is_callers(getattr(solver, "preconditioner", None)):
        dual = False  # it approximates the primal's inverse
    if free == d and solver == "auto" and design.small:
        if d < n and controls is DEFAULTS and (solution := _to_twelve_digits(design)):
            return solution, design.intercept(solution.w)
        why = "a small unpenalised problem gets QR where that makes every coefficient accurate"
    elif design.dense and d > 4 * n and n <= 2 * free < 2 * d:
        why = "X is wide with too many unpenalised columns for the dual, so QR was used"
    elif _underflows(design):
        why = "Xᵀy underflows, so QR was used"
    else:
        try:
            solution = _by_normal_equations(design, penalty, units, dual, solver, controls)
            if solution.converged or not (
                STALLED in solution.reason or OVERFLOWED in solution.reason
            ):
                return solution, design.intercept(solution.w)
            why = f"{solution.solver} would lose digits to the normal equations, so QR was used"
        except NotPositiveDefiniteError:
            why = "the normal equations are singular to working precision, so QR was used"
    return _by_qr(design, penalty, units, controls, why, start)


def _to_twelve_digits(design: Design) -> Solution | None:
    """Return Cholesky's unpenalised fit if each coefficient and the intercept has 12 digits."""
    system = LeastSquares(design, 0.0, True)
    try:
        factor = system.A.factor()
    except NotPositiveDefiniteError:
        return None
    if factor.smallest < 1e-4 or _underflows(design) or _rests_on_noise(system):
        return None
    solution = minimise(system, "auto", DEFAULTS)
    w = solution.w + factor.solve(system.residual(solution.w))
    r = system.residual(w)
    # The next correction samples the rounding. It may miss that of the fitted values.
    fitted = norms(scaled(factor.scale, w)) + design.target_size
    error = abs(factor.solve(r)) + np.multiply.outer(EPS / factor.scale, fitted / design.n**0.5)
    means = abs(np.broadcast_to(design.shift + design.offset, design.d))
    level_error = means.dot(error + EPS * abs(w))
    if np.all(error < 2e-13 * abs(w)) and np.all(level_error <= 2e-13 * abs(design.intercept(w))):
        solution.w, (solution.residual, solution.objective) = w, system.reported(w, r)
        return solution if solution.converged else None
    return None


def _rests_on_noise(system: LeastSquares) -> bool:
    """Say whether what tells unpenalised columns apart may be the rounding of their means."""
    A, factor = system.A, system.A.best_factor
    if factor is None or (A.penalty if isinstance(A.penalty, float) else A.penalty.all()):
        return False
    noise = column_noise(0 * factor.scale, A.design.removed() * (A.penalty == 0), 0)
    return bool(np.any(100 * EPS * noise > factor.scale * factor.smallest**0.5))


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
    floor = DIRECT_FLOOR
    if solution.solver != "cholesky":
        floor = ITERATIVE_FLOOR if dual or np.all(penalty) else np.inf
    if solution.converged and controls.tol is None and hides_error(system, solution, design, floor):
        solution.converged, solution.reason = False, STALLED
    return solution


def hides_error(system: Any, solution: Solution, design: Design, floor: float) -> bool:
    """Say whether rounding that no residual shows may have put the error above the floor."""
    if isinstance(system, LeastSquares) and _rests_on_noise(system):
        return True
    cheap = design.n * design.d <= 10_000  # QR costs next to nothing, so take it sooner
    return system.unseen_error(solution.w) > (floor / 10 if cheap else floor)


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
    solution = Solution(w, objective, residual, converged, "qr", why, seconds, [(1, 0), last])
    return solution, intercept
