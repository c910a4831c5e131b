"""Fits that are smaller than they look: mostly empty columns, or many targets on one factor."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import sparse

from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.regression import Data
from quadopt.inputs.tables import Table
from quadopt.least_squares.design import MANY_TARGETS, Design
from quadopt.least_squares.dual import DualOperator
from quadopt.least_squares.penalty import Penalty
from quadopt.least_squares.sparse import SparseDesign
from quadopt.linalg.blas import gram, matmul, symmetrised
from quadopt.linalg.operators import factor_of
from quadopt.linalg.vectors import column_norms, dots, quotient, total
from quadopt.solution import Solution
from quadopt.solvers.verdict import speaks_for_all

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


def from_a_sample(design: Design, penalty: Penalty, fit: Fit) -> Solution | None:
    """Solve a wide X's dual for all the targets, and check only those that magnify errors most.

    Checking one costs three times as much as solving it. None unless the sample passes.
    """
    wide = design.dense and design.d > design.n and design.y[0].size >= MANY_TARGETS
    if not wide or design.behind or penalty.unpenalised or not penalty.is_diagonal:
        return None
    A, T = DualOperator(design, penalty), design.targets()
    try:
        factor = factor_of(A)
    except NotPositiveDefiniteError:
        return None
    # With the dual solved for Z's columns, one product gives every fit.
    coef = matmul(A.project(factor.solve(A.project(design.part() * A.inverse))).T, T)
    scale = np.sqrt(design.squares + penalty.diagonal)
    lengths = [column_norms(coef), np.sqrt(np.einsum("i,ij,ij->j", scale**2, coef, coef))]
    # That product rounds in proportion to T, and the factor in proportion to α, seen in a sketch.
    sketch = factor.solve(A.project(np.random.default_rng(0).standard_normal((design.n, _SKETCH))))
    rounding = column_norms(matmul(sketch.T, T)), design.target_sizes[0]
    ranks = [np.argsort(quotient(top, length)) for top in rounding for length in lengths]
    worst = np.unique([rank[-_SAMPLE:] for rank in ranks])
    solution = fit(design.select(worst), penalty)
    sound = np.isfinite(lengths).all() and np.array_equal(lengths[1] > 0, rounding[0] > 0)
    if not (sound and solution.converged and speaks_for_all(coef[:, worst], solution.w, scale)):
        return None
    # The objective is −½ tr(TᵀHT), for the hat matrix H = (A − μI)A⁻¹.
    (product := A.toarray())[np.diag_indices(design.n)] -= A.mu
    solution.w = coef
    solution.objective = -0.5 * total(dots(factor.solve(product), symmetrised(gram(T.T))))
    solution.reason += f"; the {len(worst)} most sensitive targets were checked for all"
    return solution
