"""The way in: each right-hand side in turn, by the methods that suit its limits."""

from collections.abc import Callable
from dataclasses import replace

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
    shape: tuple[int, ...],
    bounds: Bounds | None,
    constraints: Constraints | None,
    controls: Controls,
) -> Solution:
    """Solve for a w of this shape. `column(j)` gives each quadratic; j is None if w is 1-D."""
    if len(shape) == 1:
        return _one(*column(None), bounds, constraints, controls)
    w, parts = np.zeros(shape) if controls.w0 is None else controls.w0.copy(), []
    w = np.clip(w, *bounds) if bounds else w
    for j in range(shape[1]):
        own = bounds and bounds.column(j)
        try:
            parts.append(_one(*column(j), own, constraints, controls.narrowed(w, j)))
        except (InfeasibleError, NotPositiveDefiniteError) as error:
            error.add_note(f"This was found for column {j}.")
            raise
        w[:, j] = parts[-1].w
    return replace(
        side_by_side(parts, w),
        active=bounds and bounds.active(w),
        multipliers=np.array([part.multipliers for part in parts]).T,
        bound_multipliers=np.array([part.bound_multipliers for part in parts]).T,
    )


def _one(
    quadratic: Quadratic,
    faces: Faces,
    bounds: Bounds | None,
    constraints: Constraints | None,
    controls: Controls,
) -> Solution:
    if bounds is not None and constraints is None:
        try:
            return minimise_bounded(quadratic, faces, bounds, controls)
        except NotPositiveDefiniteError:  # A may still be semidefinite
            if quadratic.A.opaque and len(quadratic.b) > FORMED_UP_TO:
                raise
    elif constraints is not None and (free := faces.unconstrained(bounds, constraints, controls)):
        return free
    from quadopt.constraints.linear import minimise_constrained  # loads Numba

    return minimise_constrained(quadratic, bounds, constraints, controls)
