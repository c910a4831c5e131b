"""Fits that are smaller than they look: mostly empty columns, or many targets on one factor."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import sparse

from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.regression import Data
from quadopt.inputs.tables import Table
from quadopt.least_squares.design import Design
from quadopt.least_squares.dual import DualOperator
from quadopt.least_squares.penalty import Penalty
from quadopt.least_squares.sparse import SparseDesign
from quadopt.linalg.operators import factor_of
from quadopt.linalg.vectors import dots, norms, quotient, total
from quadopt.solution import Solution
from quadopt.solvers.verdict import speaks_for_all
from quadopt.types import Array

Fit: TypeAlias = Callable[[Design, Penalty], Solution]

_MANY_TARGETS, _SAMPLE = 100, 6


def without_empty_columns(design: Design, penalty: Penalty, fit: Fit) -> Solution | None:
    """An empty column's coefficient is zero, so where most are, as with hashing, leave them out."""
    if not isinstance(design, SparseDesign):
        return None
    X, used = design.X, np.zeros(design.d, bool)
    used[X.indices] = True
    if not 0 < 2 * (count := np.count_nonzero(used)) < design.d:
        return None
    places = (np.cumsum(used, dtype=np.int32) - 1).take(X.indices)
    table = Table(sparse.csr_array((X.data, places, X.indptr), shape=(design.n, count)))
    few = SparseDesign(Data(table, design.y, design.weights), design.centre)
    solution = fit(few, penalty.restricted(np.flatnonzero(used)))
    coef = np.zeros(design.cross.shape)
    coef[used], solution.w = solution.w, coef
    return solution


def from_a_sample(design: Design, penalty: Penalty, fit: Fit) -> Solution | None:
    """Solve a wide X's dual for all the targets, and check only those that magnify errors most.

    Checking one costs three times as much as solving it. None unless the sample passes.
    """
    many = design.y.ndim == 2 and design.y.shape[1] >= _MANY_TARGETS
    if not (
        many
        and design.dense
        and design.d > design.n
        and not design.behind
        and not penalty.unpenalised
    ):
        return None
    A = DualOperator(design, penalty)
    try:
        alpha = factor_of(A).solve(A.project(design.targets()))
    except NotPositiveDefiniteError:
        return None
    coef, scale = A.lift(alpha), np.sqrt(design.squares + penalty.diagonal)
    # Rounding in the factor, and in Zᵀα, is in proportion to α.
    lengths: list[Array] = [
        np.asarray(norms(coef)),
        np.sqrt(np.einsum("i,ij,ij->j", scale**2, coef, coef)),
    ]
    worst = np.unique([np.argsort(quotient(norms(alpha), size))[-_SAMPLE:] for size in lengths])
    solution = fit(design.select(worst), penalty)
    sound = np.isfinite(lengths).all() and np.array_equal(lengths[1] > 0, norms(alpha) > 0)
    if not (sound and solution.converged and speaks_for_all(coef[:, worst], solution.w, scale)):
        return None
    solution.w, solution.objective = coef, -0.5 * total(dots(coef, design.cross))
    solution.reason += f"; the {len(worst)} most sensitive targets were checked for all"
    return solution
