"""Fits that are smaller than they look: mostly empty columns, or many targets on one factor."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.regression import Data
from quadopt.inputs.tables import Table
from quadopt.least_squares.design import MANY_TARGETS, Design
from quadopt.least_squares.dual import DualOperator
from quadopt.least_squares.penalty import Penalty
from quadopt.least_squares.primal import GramOperator
from quadopt.least_squares.sparse import SparseDesign
from quadopt.linalg.blas import gram, matmul, symmetrised
from quadopt.linalg.operators import factor_of
from quadopt.linalg.vectors import column_norms, dots, quotient, total
from quadopt.solution import Solution
from quadopt.solvers.verdict import speaks_for_all
from quadopt.types import Array, PerColumn

Fit: TypeAlias = Callable[[Design, Penalty], Solution]

_SAMPLE, _SKETCH = 4, 16  # targets checked for each source of error, and rows that measure it


def without_empty_columns(design: Design, penalty: Penalty, fit: Fit) -> Solution | None:
    """An empty column's coefficient is zero, so where most are, as with hashing, leave them out."""
    if not (isinstance(design, SparseDesign) and penalty.is_diagonal) or design.behind:
        return None
    X, used = design.X, np.zeros(design.d, bool)
    used[X.indices] = True
    if not 0 < 2 * (count := np.count_nonzero(used)) < design.d:
        return None
    places = (np.cumsum(used, dtype=np.int32) - 1).take(X.indices)
    table = Table(sparse.csr_array((X.data, places, X.indptr), shape=(design.n, count)))
    few = SparseDesign(Data(table, design.y, design.weights), design.centre)
    solution = fit(few, penalty.restricted(np.flatnonzero(used)))
    coef = np.zeros(design.shape)
    coef[used], solution.w = solution.w, coef
    return solution


class _Proposal(NamedTuple):
    """Every target's fit, and for each some sizes that its rounding is in proportion to."""

    coef: Array
    objective: float
    rounding: list[PerColumn]


def from_a_sample(design: Design, penalty: Penalty, fit: Fit) -> Solution | None:
    """Solve for all the targets with one factor, and check only those that magnify errors most.

    Checking one costs as much as solving it, or more. None unless the sample passes.
    """
    many = design.dense and design.y[0].size >= MANY_TARGETS
    if not many or design.behind or penalty.unpenalised or not penalty.is_diagonal:
        return None
    try:
        coef, objective, rounding = (_by_dual if design.d > design.n else _by_primal)(
            design, penalty
        )
    except NotPositiveDefiniteError:
        return None
    scale = np.sqrt(design.squares + penalty.diagonal)
    lengths = [column_norms(coef), np.sqrt(np.einsum("i,ij,ij->j", scale**2, coef, coef))]
    tops = [*rounding, design.target_sizes[0], lengths[1]]
    worst = np.unique(
        [np.argsort(quotient(top, size))[-_SAMPLE:] for top in tops for size in lengths]
    )
    solution = fit(design.select(worst), penalty)
    sound = np.isfinite(lengths).all() and np.array_equal(lengths[1] > 0, np.asarray(tops[0]) > 0)
    if not (sound and solution.converged and speaks_for_all(coef[:, worst], solution.w, scale)):
        return None
    solution.w, solution.objective = coef, objective
    solution.reason += f"; the {len(worst)} most sensitive targets were checked for all"
    return solution


def _by_primal(design: Design, penalty: Penalty) -> _Proposal:
    coef = factor_of(GramOperator(design, penalty)).solve(design.cross)
    return _Proposal(coef, -0.5 * total(dots(coef, design.cross)), [])


def _by_dual(design: Design, penalty: Penalty) -> _Proposal:
    """With the dual solved for Z's columns, one product gives every fit."""
    A, T = DualOperator(design, penalty), design.targets()
    factor = factor_of(A)
    coef = matmul(A.project(factor.solve(A.project(design.part() * A.inverse))).T, T)
    # The factor rounds in proportion to α, whose length a sketch shows.
    sketch = factor.solve(A.project(np.random.default_rng(0).standard_normal((design.n, _SKETCH))))
    # The objective is −½ tr(TᵀHT), for the hat matrix H = (A − μI)A⁻¹.
    (product := A.toarray())[np.diag_indices(design.n)] -= A.mu
    objective = -0.5 * total(dots(factor.solve(product), symmetrised(gram(T.T))))
    return _Proposal(coef, objective, [column_norms(matmul(sketch.T, T))])
