"""Ridge with bounds: each face of the active-set method is a ridge fit on fewer columns."""

from functools import partial
from typing import Any

import numpy as np

from quadopt.inputs.bounds import Bounds
from quadopt.inputs.controls import Controls
from quadopt.inputs.regression import Data
from quadopt.inputs.tables import Table
from quadopt.linalg.least_squares.design import Design, SmallDesign
from quadopt.linalg.least_squares.primal import LeastSquares
from quadopt.linalg.least_squares.summary import summarise
from quadopt.regression.predict import linear_map
from quadopt.regression.prepare import centred, make_design
from quadopt.regression.routes import solve_one
from quadopt.solution import Solution
from quadopt.solvers.bounds.active_set import FaceSolver, minimise_within
from quadopt.solvers.preconditioners import restricted
from quadopt.types import Array


def solve_bounded(
    design: Design, lam: Any, units: Any, bounds: Bounds, solver: Any, controls: Controls
) -> Solution:
    """Return the solution. The intercept is free, and follows from it."""
    if design.dense and not design.small and design.n > 2 * design.d:
        # One pass, after which no face touches X.
        summary = summarise(centred(design))
        design = summary.design(design.centre, design.y.ndim)

    def column(j: int | None) -> tuple[LeastSquares, FaceSolver]:
        own = design if j is None else design.select(j)
        penalty = np.broadcast_to((lam[0, j or 0] if np.ndim(lam) == 2 else lam) * units, design.d)
        return LeastSquares(own, penalty, False), partial(_face, own, penalty, units, solver)

    return minimise_within(column, bounds, controls)


def _face(
    design: Design,
    penalty: Array,
    units: Any,
    solver: Any,
    free: Array,
    w: Array,
    controls: Controls,
) -> Solution:
    if len(free) < design.d:
        solver = restricted(solver, free, design.d)
        held = w.copy()
        held[free] = 0
        if isinstance(design, SmallDesign):
            behind = design.rows_behind, design.removed()[free]
            rest = design.T - design.times(held)
            design = SmallDesign(Data(Table(design.Z[:, free]), rest, None), False)
            design.rows_behind, design.baseline = behind
        else:
            rest = design.y - linear_map(design.data.table, held, 0.0)
            data = Data(Table(design.X[:, free]), rest, design.weights)
            design = make_design(data, design.centre)
    units = np.broadcast_to(units, len(w))[free]
    return solve_one(design, penalty[free], units, solver, controls)[0]
