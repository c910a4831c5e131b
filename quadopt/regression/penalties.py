"""A penalty for each target: one decomposition for all, or one solve for each distinct value."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.controls import DEFAULTS, Controls
from quadopt.linalg.least_squares.design import ALL, Design
from quadopt.linalg.least_squares.per_target import PerTargetOperator
from quadopt.linalg.least_squares.primal import LeastSquares
from quadopt.regression.routes import hides_error, solve_one
from quadopt.solution import Solution, side_by_side
from quadopt.solvers.cholesky import Cholesky
from quadopt.solvers.driver import minimise
from quadopt.solvers.stopping import DIRECT_FLOOR


def solve_ridge(
    design: Design, lam: Any, units: Any, solver: Any, controls: Controls
) -> tuple[Solution, Any]:
    """Return the solution and the intercept for any shape of `lam`."""
    if isinstance(lam, float) or lam.ndim == 1:
        return solve_one(design, lam * units, units, solver, controls)
    plain = solver == "auto" and controls is DEFAULTS and design.dense and design.d < design.n
    if plain and lam.all() and _decomposition_pays(design, len(np.unique(lam))):
        system = LeastSquares(design, 0.0, True)
        system.A = PerTargetOperator(design, lam[0], units)
        with suppress(NotPositiveDefiniteError):
            solution = minimise(system, Cholesky("double"), controls)
            if solution.converged and not hides_error(system, solution, design, DIRECT_FLOOR):
                solution.solver, solution.reason = "spectral", "one decomposition serves every lam"
                return solution, design.intercept(solution.w)

    def solve(value: float, targets: Any, controls: Controls) -> tuple[Solution, Any]:
        own = design if targets is ALL else design.select(targets)
        return solve_one(own, value * units, units, solver, controls)

    return per_target(solve, lam, design.cross.shape, controls)


def _decomposition_pays(design: Design, penalties: int) -> bool:
    """It costs about 24 factors. Without it, each penalty costs a factor and a pass over X."""
    return penalties > 3 and penalties * (1 + 75 * design.n / design.d**2) > 24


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
