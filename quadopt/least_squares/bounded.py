"""Ridge with limits. Each face is a ridge fit on fewer columns, so a singular one can go to QR."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from quadopt.constraints.faces import Faces, filled
from quadopt.constraints.region import check_solver, minimise_within
from quadopt.inputs.bounds import Bounds
from quadopt.inputs.constraints import Constraints
from quadopt.inputs.controls import Controls
from quadopt.inputs.regression import Data
from quadopt.inputs.sparse import as_csr
from quadopt.inputs.tables import Table
from quadopt.least_squares.design import Behind, Original
from quadopt.least_squares.penalty import MatrixPenalty, Penalty
from quadopt.least_squares.plan import PENCIL_FROM
from quadopt.least_squares.prepare import centred, make_design
from quadopt.least_squares.primal import LeastSquares
from quadopt.least_squares.routes import solve_one
from quadopt.least_squares.sparse import SparseDesign
from quadopt.least_squares.sparse_gram import gram_operator
from quadopt.least_squares.stored import SmallDesign, StoredDesign
from quadopt.least_squares.summary import summarise
from quadopt.linalg.compensated import Doubled
from quadopt.linalg.quadratic import Quadratic
from quadopt.solution import Solution
from quadopt.solvers.driver import Outcome
from quadopt.solvers.protocol import Solver, restricted
from quadopt.types import Array, Index

_UPDATED_FROM = 50  # columns; with fewer, exchanges take less time than loading a kernel


def solve_bounded(
    design: StoredDesign,
    penalty: Penalty,
    bounds: Bounds | None,
    constraints: Constraints | None,
    solver: Solver | None,
    controls: Controls,
) -> Solution:
    """Return the solution. The intercept is free, and follows from it."""
    check_solver(solver, constraints)
    if design.dense and not design.small and design.n > 2 * design.d:
        # One pass, after which only a compensated residual touches X.
        design = summarise(centred(design)).design(design.centre, design.y.ndim, design.original())

    def column(j: int | None) -> tuple[Quadratic, Faces]:
        faces = _RidgeFaces(
            design if j is None else design.select(j), penalty.for_target(j or 0), solver
        )
        return faces.quadratic, faces

    shared = design.y.ndim == 2 and solver is None and not penalty.per_target
    whole = LeastSquares(gram_operator(design, penalty)) if shared else None
    return minimise_within(column, whole, design.shape, bounds, constraints, controls)


class _Penalised(NamedTuple):
    """The original rows of one target, with the penalty's rows under them."""

    whole: Original
    penalty: Penalty

    def precise_normal(self, w: Array) -> Doubled:
        return self.whole.precise_normal(w) - self.penalty.precise_times(w)

    def select(self, targets: Index | int) -> "_Penalised":
        return self


def _stacked(design: StoredDesign, penalty: MatrixPenalty) -> tuple[StoredDesign, Penalty]:
    """Write D as further rows where that is possible, so that held coefficients move into T."""
    D, none, zeros = penalty.D, Penalty(design.d, 0.0), np.zeros(penalty.D.shape[0])
    if not penalty.lam:
        return design, none
    if design.dense or (design.d < PENCIL_FROM and not design.opaque):
        whole, behind = design.original(), design.behind or Behind(design.n, zeros, 0.0, None)
        if design.n > 2 * design.d:
            R, T = summarise(centred(design)).system(design.centre)
        else:
            R, T = design.part(), design.targets()
        behind = behind._replace(
            baseline=design.baseline(), original=whole and _Penalised(whole, penalty)
        )
        return SmallDesign.of(np.vstack([R, penalty.rows()]), np.append(T, zeros), behind), none
    if design.centre or design.opaque:  # the intercept must not reach D's rows
        return design, penalty
    X = as_csr(sparse.vstack([design.X, sparse.csr_array(D)]), "X")
    weights = np.append(design.row_weights, zeros + penalty.lam)
    return make_design(Data(Table(X), np.append(design.y, zeros), weights), False), none


class _Held(NamedTuple):
    """The original rows, seen from the free coefficients of one target."""

    whole: Original
    free: Array
    w: Array

    def precise_normal(self, w: Array) -> Doubled:
        return self.whole.precise_normal(filled(self.w, self.free, w))[self.free]

    def select(self, targets: Index | int) -> "_Held":
        return self


def _held(whole: Original, free: Array, w: Array) -> _Held:
    """Where most coefficients are held at zero, leave their columns out of every pass."""
    used = np.flatnonzero(filled(w, free, 1.0))
    if not (isinstance(whole, SmallDesign) and 2 * len(used) < len(w)):
        return _Held(whole, free, w)
    few = SmallDesign(Data(Table(whole.X[:, used]), whole.y, whole.weights), whole.centre)
    return _Held(few, np.searchsorted(used, free), w[used])


class _RidgeFaces(Faces):
    quadratic: LeastSquares

    def __init__(self, design: StoredDesign, penalty: Penalty, solver: Solver | None) -> None:
        self.given = design, penalty
        if isinstance(penalty, MatrixPenalty):
            design, penalty = _stacked(design, penalty)
        super().__init__(LeastSquares(gram_operator(design, penalty), strict=False), solver)
        self.design, self.penalty = design, penalty
        self.wide = design.dense and design.d > max(design.n, _UPDATED_FROM) and solver is None

    def is_flat(self, free: Array) -> bool:
        design, penalty = self.given
        return penalty.unpenalised == design.d and len(free) > design.given_rows - design.centre

    def solve(self, free: Array, w: Array, controls: Controls) -> Outcome:
        design, penalty, solver = self.design, self.penalty, self.solver
        if len(free) == design.d:
            return solve_one(*self.given, solver, controls)
        if design.opaque or not penalty.is_diagonal:  # it has no columns to take, or links them
            return super().solve(free, w, controls)
        left = design.targets() - design.times(filled(w, free, 0.0))
        original, behind = design.original(), design.behind or Behind(design.n, w, 0.0, None)
        behind = behind._replace(original=original and _held(original, free, w))
        if isinstance(design, SmallDesign):
            face: StoredDesign = SmallDesign.of(design.Z[:, free], left)
            face.behind = behind._replace(baseline=design.baseline()[free])
        else:
            y = left if design.weights is None else left / np.sqrt(design.weights)
            face = make_design(Data(Table(design.X[:, free]), y, design.weights), design.centre)
            face.behind = behind._replace(baseline=np.zeros(len(free)))
        return solve_one(
            face, penalty.restricted(free), restricted(solver, free, design.d), controls
        )

    def by_updating(self, bounds: Bounds) -> Array | None:
        design, penalty = self.design, self.penalty
        if not design.dense or design.d <= 4 * design.n:
            return super().by_updating(bounds)
        from quadopt.constraints.updating import by_updating  # loads Numba

        Z = design.Z if isinstance(design, SmallDesign) else design.part()
        return by_updating(Z, design.cross, bounds, penalty.spread(penalty.diagonal))

    def head_start(
        self, bounds: Bounds | None, constraints: Constraints | None, controls: Controls
    ) -> Solution | Array | None:
        design, penalty = self.given
        smoother = not design.dense and not penalty.is_diagonal and design.d >= PENCIL_FROM
        if not (controls.plain and (smoother or constraints)):
            return None
        if free := self._if_inside(bounds, constraints, controls):
            return free
        if not (isinstance(design, SparseDesign) and isinstance(penalty, MatrixPenalty)):
            return None
        if not (smoother and penalty.lam and sparse.issparse(penalty.D)):
            return None
        from quadopt.least_squares.lifted import solve_lifted  # loads Numba

        found = solve_lifted(design, penalty, bounds, constraints)
        # It has formed XᵀX. Where its active set can be solved again through X, it only starts us.
        final = constraints is not None or design.centre
        return (found if final else found.w) if found.converged else None

    def _if_inside(
        self, bounds: Bounds | None, constraints: Constraints | None, controls: Controls
    ) -> Solution | None:
        """A plain fit keeps more digits than the product, and is the shortest of many."""
        C, lower, upper = constraints or Constraints.none(self.design.d)
        if (lower == upper).any():
            return None
        solution = solve_one(*self.given, self.solver, controls).solution
        w = solution.w
        inside = Bounds(lower, upper).hold(C @ w) and (bounds is None or bounds.hold(w))
        solution.multipliers, solution.bound_multipliers = np.zeros(len(lower)), np.zeros(len(w))
        solution.active = bounds and bounds.active(w)
        return solution if solution.converged and inside else None
