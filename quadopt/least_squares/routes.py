"""Ridge as an adapter: follow `plan`, and hand each route's quadratic to the one loop."""

from collections.abc import Callable
from math import inf
from time import perf_counter
from typing import NamedTuple

import numpy as np
from scipy import sparse

from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.controls import Controls, Scrutiny
from quadopt.least_squares.decomposition import decompose
from quadopt.least_squares.design import ALL, Design
from quadopt.least_squares.dual import DualLeastSquares
from quadopt.least_squares.matrix_free import MatrixFreeDesign
from quadopt.least_squares.penalty import Penalty, distinct, is_shared
from quadopt.least_squares.pencil import PencilFactor
from quadopt.least_squares.plan import Form, Method, Options, Route, Shape, plan, spectrum_pays
from quadopt.least_squares.primal import EveryDigit, GramOperator, LeastSquares
from quadopt.least_squares.qr import QRFactor, row_space_qr, stacked_qr
from quadopt.least_squares.shortcuts import from_a_sample, without_empty_columns
from quadopt.least_squares.sparse_gram import SparseGramOperator, gram_operator, pencil_of
from quadopt.least_squares.spectral import Decomposition, SpectralFactor
from quadopt.least_squares.stored import SmallDesign, StoredDesign
from quadopt.linalg.abilities import Effort
from quadopt.linalg.blas import matmul
from quadopt.linalg.compensated import two_sum
from quadopt.linalg.factor import DOUBLE, Factor
from quadopt.linalg.vectors import least, norms, relative_size
from quadopt.solution import Solution, side_by_side
from quadopt.solvers.auto import ASKED, CHOLESKY
from quadopt.solvers.cg import ConjugateGradient
from quadopt.solvers.cholesky import Cholesky
from quadopt.solvers.driver import Outcome, minimise, settled
from quadopt.solvers.protocol import Solver, has_callers_preconditioner
from quadopt.solvers.verdict import Status
from quadopt.types import Array, Index, PerColumn

_STEPS_WITHOUT_PENALTY = 2000  # CG takes about so many, so a sparse factor may cost as much
_LEAST_CROSS = 1e-250  # a ZᵀT below this, from a tiny T, has terms that underflowed
_TOUCH = 1e-3  # of w; a longer second move would follow the noise in the null vectors
_SHORTCUTS = without_empty_columns, from_a_sample
_QR = {Form.STACKED_QR: stacked_qr, Form.ROW_SPACE_QR: row_space_qr}


class Fitted(NamedTuple):
    """The coefficients' solution, and the intercept that goes with them."""

    solution: Solution
    intercept: PerColumn


def solve_ridge(
    design: Design, penalty: Penalty, solver: Solver | None, controls: Controls
) -> Fitted:
    """Fit every target, with any form of penalty."""
    if not penalty.per_target:
        for shortcut in (
            _SHORTCUTS if solver is None and not design.small and controls.plain else ()
        ):
            if quick := shortcut(design, penalty, lambda Z, P: solve_one(Z, P, None, controls)[0]):
                return Fitted(quick, design.intercept(quick.w))
        solution, _, _, remainder = solve_one(design, penalty, solver, controls)
        if remainder is not None and design.centre and isinstance(design, SmallDesign):
            return Fitted(solution, design.precise_intercept(solution.w, remainder))
        return Fitted(solution, design.intercept(solution.w))
    together = solver is None and controls.plain and is_shared(penalty.lam)
    together = together and penalty.is_diagonal and not penalty.unpenalised
    pays = spectrum_pays(Shape(design.n, design.d, dense=design.dense), len(np.unique(penalty.lam)))
    if together and pays and isinstance(design, StoredDesign) and not design.behind:
        decomposition = decompose(design, penalty.units)
        spectrum = decomposition.spectrum
        w = matmul(decomposition.basis, spectrum.gains(np.ravel(penalty.lam)) * spectrum.c)
        if found := solve_spectral(design, penalty, decomposition, ALL, w):
            return Fitted(found, design.intercept(found.w))

    def solve(lam: float | Array, targets: Index, controls: Controls) -> Fitted:
        own = design if isinstance(targets, slice) else design.select(targets)
        return solve_ridge(own, penalty.at(lam), solver, controls)

    return per_target(solve, penalty.lam, design.shape, controls)


def per_target(
    solve: Callable[[float | Array, Index, Controls], Fitted],
    lam: float | Array,
    shape: tuple[int, ...],
    controls: Controls,
) -> Fitted:
    """Call solve(penalty, targets, controls) once for each distinct penalty, and join the fits."""
    values, groups = distinct(lam)
    if len(values) == 1:
        return solve(values[0], ALL, controls)
    coef = np.zeros(shape) if controls.w0 is None else controls.w0.copy()
    intercept, parts = np.empty(shape[1]), []
    for group, value in enumerate(values):
        targets = np.flatnonzero(groups == group)
        part, intercept[targets] = solve(value, targets, controls.narrowed(coef, targets))
        coef[:, targets] = part.w
        parts.append(part)
    return Fitted(side_by_side(parts, coef), intercept)


def solve_one(
    design: Design, penalty: Penalty, solver: Solver | None, controls: Controls
) -> Outcome:
    """Fit with one penalty for all targets: by the first route whose answer is certified."""
    start, A = perf_counter(), gram_operator(design, penalty)
    options = Options(
        solver is None, isinstance(solver, Cholesky), has_callers_preconditioner(solver),
        every_digit=controls.tol is None and controls.scrutiny is Scrutiny.IF_IN_DOUBT,
        precise=controls.scrutiny is Scrutiny.ALWAYS,
    )  # fmt: skip
    pencil = None if design.dense else pencil_of(design, penalty)
    routes, outcome, why = plan(_shape(A, pencil is not None), options), None, ""
    for route in routes:
        try:
            if route.form is Form.PENCIL and pencil:
                factor = PencilFactor(pencil, float(np.max(penalty.lam)))
                outcome = _by_factor(factor, factor.fit(penalty), A, controls, why or route.reason)
            elif route.form in _QR:
                reason = f"{why or route.reason}, so QR was used"
                outcome = _by_factor(*_QR[route.form](design, penalty), A, controls, reason)
            else:
                outcome = _by_normal_equations(route, A, solver, controls)
        except NotPositiveDefiniteError:
            if route is routes[-1]:
                raise
            why = "the normal equations are singular to working precision"
            continue
        ours = solver is None and controls.max_iter is None  # the budget that may have run out
        stopped = outcome.status is Status.OUT_OF_STEPS and not ours
        if settled(outcome.status, controls) or stopped or outcome.status is Status.DIVERGED:
            break
        why = f"{outcome.solution.solver} could not solve the normal equations accurately"
    assert outcome is not None
    if isinstance(design, MatrixFreeDesign) and design.X.rough and outcome.status is Status.STALLED:
        outcome.solution.reason = (
            "X's products have only float32's digits: compute them in float64, or pass tol=1e-6"
        )
    outcome.solution.seconds = perf_counter() - start
    return outcome


def _shape(A: GramOperator, pencil: bool) -> Shape:
    design, free = A.design, A.penalty.unpenalised
    size, cross, underflows = design.target_sizes[0], norms(design.cross), False
    if least(cross) < _LEAST_CROSS:
        underflows = bool(np.any((cross < _LEAST_CROSS) & (size > 0) & (size < _LEAST_CROSS**0.4)))
    cheap = False
    if free and not pencil and isinstance(A, SparseGramOperator) and A.diagonal().all():
        limit = _STEPS_WITHOUT_PENALTY * A.step_cost(1)
        cheap = all(
            A.factor_cost(effort) < limit for effort in (Effort.LOWER_BOUND, Effort.ORDERING)
        )
    return Shape(
        design.n,
        design.d,
        free,
        design.dense,
        design.small,
        underflows,
        cheap,
        A.penalty.is_diagonal,
        design.opaque,
        pencil,
    )


def _by_normal_equations(
    route: Route, A: GramOperator, solver: Solver | None, controls: Controls
) -> Outcome:
    design, penalty = A.design, A.penalty
    if route.method is Method.CHOLESKY:
        solver = CHOLESKY
    elif route.method is Method.PLAIN_CG:
        if controls.scrutiny is Scrutiny.IF_IN_DOUBT:  # w0's part in the null space would stay
            controls = controls._replace(w0=None)
        units = penalty.spread(np.where(penalty.units > 0, penalty.units, 1.0))
        solver = ConjugateGradient(
            None if route.form is Form.DUAL else sparse.diags_array(1 / units)
        )
    if route.form is not Form.DUAL:
        kind = EveryDigit if route.form is Form.EVERY_DIGIT else LeastSquares
        return minimise(kind(A, strict=route.form is not Form.PRODUCTS), solver, controls)
    dual = DualLeastSquares(design, penalty)
    if controls.w0 is not None:
        controls = controls._replace(w0=dual.start(controls.w0))
    outcome = minimise(dual, solver, controls)
    outcome.solution.reason += "; X is wide, so the dual was solved"
    return outcome


def _refined(
    design: Design, penalty: Penalty, factor: Factor, w: Array, controls: Controls
) -> Outcome:
    """Judge a route's own answer, and refine it with that route's factor."""
    A = GramOperator(design, penalty)
    A.factors[DOUBLE] = factor
    return minimise(LeastSquares(A), CHOLESKY, controls, proposal=w)


def _by_factor(
    factor: QRFactor, w: Array, A: GramOperator, controls: Controls, why: str
) -> Outcome:
    """Finish a route that has made its own factor and answer."""
    design, penalty = A.design, A.penalty
    if not np.isfinite(w).all():
        raise ValueError("The coefficients are beyond float64's range. Rescale X or y.")
    # A small fit gets every digit, where each coefficient has a value of its own.
    every_digit = controls.scrutiny is Scrutiny.IF_IN_DOUBT and design.small and factor.full_rank
    own = Controls(controls.tol, scrutiny=Scrutiny.ALWAYS if every_digit else controls.scrutiny)
    outcome = _refined(design, penalty, factor, w, own)
    solution = outcome.solution
    # The fit is the same, so the verdict stands. A second move takes up what the first cancelled.
    for longest in inf, _TOUCH:
        move = factor.shortening(solution.w, penalty)
        if not move.any() or relative_size(move, solution.w, factor.scale) > longest:
            break
        shorter = two_sum(solution.w, move)
        solution.w = shorter.high
        if outcome.remainder is not None:
            outcome = outcome._replace(remainder=outcome.remainder + shorter.low)
    solution.solver = "qr" if factor.reference else "cholesky"
    solution.reason = why + solution.reason.removeprefix(ASKED)
    if controls.callback is not None:
        controls.callback(solution.w.copy())
    return outcome


def solve_spectral(
    design: Design, penalty: Penalty, decomposition: Decomposition, targets: Index, w: Array
) -> Solution | None:
    """Refine a spectrum's fits, each at its own positive penalty. None unless that is certified."""
    if not decomposition.invertible:
        return None
    candidates = [(design, Controls())]
    if design.n > 2 * design.d:  # the summary's few rows are quicker to judge by, if they can tell
        few = decomposition.spectrum.summary.design(design.centre, 2)
        candidates.insert(0, (few, Controls(scrutiny=Scrutiny.NEVER)))
    for rows, controls in candidates:
        factor = SpectralFactor(decomposition, penalty, GramOperator(rows, penalty).scale())
        solution = _refined(rows.select(targets), penalty, factor, w, controls).solution
        if solution.converged:
            solution.solver, solution.reason = "spectral", "one decomposition serves every lam"
            return solution
    return None
