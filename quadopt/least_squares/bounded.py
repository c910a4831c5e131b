"""Ridge with bounds. Each face is a ridge fit on fewer columns, so a singular one can go to QR."""

from functools import partial
from typing import NamedTuple

import numpy as np

from quadopt.constraints.active_set import minimise_within
from quadopt.constraints.faces import FaceSolver, filled
from quadopt.inputs.bounds import Bounds
from quadopt.inputs.controls import Controls
from quadopt.inputs.regression import Data
from quadopt.inputs.tables import Table
from quadopt.least_squares.design import Behind, Original
from quadopt.least_squares.penalty import Penalty
from quadopt.least_squares.prepare import centred, make_design
from quadopt.least_squares.primal import GramOperator, LeastSquares
from quadopt.least_squares.routes import solve_one
from quadopt.least_squares.stored import SmallDesign, StoredDesign
from quadopt.least_squares.summary import summarise
from quadopt.linalg.compensated import Doubled
from quadopt.solution import Solution
from quadopt.solvers.driver import Outcome
from quadopt.solvers.protocol import Solver, restricted
from quadopt.types import Array, Index


def solve_bounded(
    design: StoredDesign,
    penalty: Penalty,
    bounds: Bounds,
    solver: Solver | None,
    controls: Controls,
) -> Solution:
    """Return the solution. The intercept is free, and follows from it."""
    if design.dense and not design.small and design.n > 2 * design.d:
        # One pass, after which only a compensated residual touches X.
        design = summarise(centred(design)).design(design.centre, design.y.ndim, design)

    def column(j: int | None) -> tuple[LeastSquares, FaceSolver]:
        rows = design if j is None else design.select(j)
        own = penalty.at(float(np.ravel(penalty.lam)[j or 0])) if penalty.per_target else penalty
        return LeastSquares(GramOperator(rows, own), strict=False), partial(
            _face, rows, own, solver
        )

    return minimise_within(column, bounds, controls)


class _Held(NamedTuple):
    """The original rows, seen from the free coefficients of one target."""

    whole: Original
    free: Array
    w: Array

    def precise_normal(self, w: Array) -> Doubled:
        return self.whole.precise_normal(filled(self.w, self.free, w))[self.free]

    def select(self, targets: Index | int) -> "_Held":
        return self


def _face(
    design: StoredDesign,
    penalty: Penalty,
    solver: Solver | None,
    free: Array,
    w: Array,
    controls: Controls,
) -> Outcome:
    if len(free) == design.d:
        return solve_one(design, penalty, solver, controls)
    left = design.targets() - design.times(filled(w, free, 0.0))
    original, behind = design.original(), design.behind or Behind(design.n, w, 0.0, None)
    behind = behind._replace(original=original and _Held(original, free, w))
    if isinstance(design, SmallDesign):
        face: StoredDesign = SmallDesign.of(design.Z[:, free], left)
        face.behind = behind._replace(baseline=design.baseline()[free])
    else:
        y = left if design.weights is None else left / np.sqrt(design.weights)
        face = make_design(Data(Table(design.X[:, free]), y, design.weights), design.centre)
        face.behind = behind._replace(baseline=np.zeros(len(free)))
    return solve_one(face, penalty.restricted(free), restricted(solver, free, design.d), controls)
