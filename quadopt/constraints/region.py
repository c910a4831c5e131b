"""The way in: each right-hand side in turn, by the methods that suit its limits."""

from collections.abc import Callable
from dataclasses import replace
from time import perf_counter

import numpy as np

from quadopt.constraints.active_set import minimise_bounded
from quadopt.constraints.faces import Faces
from quadopt.errors import InfeasibleError, NotPositiveDefiniteError
from quadopt.inputs.bounds import Bounds
from quadopt.inputs.constraints import Constraints
from quadopt.inputs.controls import Controls
from quadopt.linalg.quadratic import Quadratic
from quadopt.solution import Solution, side_by_side
from quadopt.solvers.cholesky import Cholesky
from quadopt.solvers.protocol import Solver

_TOGETHER_FROM, _TOGETHER_UP_TO = 16, 150  # columns that repay a kernel, and the order it suits
FORMED_UP_TO = 5000  # the order up to which a singular, matrix-free A is formed from its products


def check_solver(solver: Solver | None, constraints: Constraints | None) -> None:
    """Refuse a solver that could not be used."""
    if constraints is not None and not (solver is None or isinstance(solver, Cholesky)):
        raise ValueError(
            f'Constraints need a factor, which {solver.name} does not make. Use solver="auto".'
        )


@np.errstate(all="ignore")
def minimise_within(
    column: Callable[[int | None], tuple[Quadratic, Faces]],
    whole: Quadratic | None,
    shape: tuple[int, ...],
    bounds: Bounds | None,
    constraints: Constraints | None,
    controls: Controls,
) -> Solution:
    """Solve for a w of this shape. `column(j)` gives each quadratic; j is None if w is 1-D.

    `whole` is the quadratic of all the columns, if they share A and we may choose the method.
    """
    if len(shape) == 1:
        return _one(*column(None), bounds, constraints, controls)
    together = None
    if whole and controls.plain and shape[1] >= _TOGETHER_FROM and shape[0] <= _TOGETHER_UP_TO:
        from quadopt.constraints.together import minimise_together  # loads Numba

        together = minimise_together(whole, bounds, constraints)
    if together:
        first, good = together
        w, y, z, parts = first.w, first.multipliers, first.bound_multipliers, [first]
    else:
        w, good, parts = (
            np.zeros(shape) if controls.w0 is None else controls.w0.copy(),
            np.zeros(shape[1], bool),
            [],
        )
        w = np.clip(w, *bounds) if bounds else w
        y, z = np.empty((len(constraints.lower) if constraints else 0, shape[1])), np.empty(shape)
    assert y is not None and z is not None
    for j in np.flatnonzero(~good).tolist():
        own = bounds and bounds.column(j)
        try:
            parts.append(part := _one(*column(j), own, constraints, controls.narrowed(w, j)))
        except (InfeasibleError, NotPositiveDefiniteError) as error:
            error.args = (f"For column {j}: {error}",)
            raise
        w[:, j], y[:, j], z[:, j] = part.w, part.multipliers, part.bound_multipliers
    return replace(
        side_by_side(parts, w),
        active=bounds and bounds.active(w),
        multipliers=y,
        bound_multipliers=z,
    )


def _one(
    quadratic: Quadratic,
    faces: Faces,
    bounds: Bounds | None,
    constraints: Constraints | None,
    controls: Controls,
) -> Solution:
    began, solution = perf_counter(), faces.head_start(bounds, constraints, controls)
    if not isinstance(solution, Solution):
        controls = controls if solution is None else controls._replace(w0=solution)
        solution = _by_its_method(quadratic, faces, bounds, constraints, controls)
    solution.active, solution.seconds = bounds and bounds.active(solution.w), perf_counter() - began
    return solution


def _by_its_method(
    quadratic: Quadratic,
    faces: Faces,
    bounds: Bounds | None,
    constraints: Constraints | None,
    controls: Controls,
) -> Solution:
    """Bounds alone need only products with A, and so suit any solver. The rest need K."""
    if bounds is not None and constraints is None:
        try:
            return minimise_bounded(quadratic, faces, bounds, controls)
        except NotPositiveDefiniteError:  # A may still be semidefinite
            if quadratic.A.opaque and len(quadratic.b) > FORMED_UP_TO:
                raise
    from quadopt.constraints.linear import minimise_constrained  # loads Numba

    solution = minimise_constrained(quadratic, bounds, constraints, controls)
    if constraints is None and faces.solver is not None:
        solution.reason = f"A is singular, so {faces.solver.name} gave way; {solution.reason}"
    return solution
