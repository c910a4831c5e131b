"""What every design must do, and that a new design or penalty needs no other change."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from quadopt.inputs.controls import Controls
from quadopt.inputs.products import Products
from quadopt.inputs.regression import as_data
from quadopt.inputs.tables import Table
from quadopt.least_squares.blocked import BlockedDesign
from quadopt.least_squares.matrix_free import MatrixFreeDesign
from quadopt.least_squares.penalty import MatrixPenalty, Penalty
from quadopt.least_squares.routes import solve_ridge
from quadopt.least_squares.sparse import SparseDesign
from quadopt.least_squares.stored import SmallDesign
from quadopt.least_squares.wide import WideDesign
from quadopt.solvers.cg import ConjugateGradient
from tests.helpers import error, qr_ridge, regression


def from_products(data, centre):
    products = Products(aslinearoperator(data.table.values), "X")
    return MatrixFreeDesign(data._replace(table=Table(products)), centre)


@pytest.mark.parametrize(
    "form", [SmallDesign, BlockedDesign, WideDesign, SparseDesign, from_products]
)
@pytest.mark.parametrize("centre", [False, True])
@pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
def test_a_design(rng, form, centre, shape):
    (X, y), s = regression(rng, *shape, k=2), rng.uniform(0.5, 2, shape[0])
    design = form(as_data(sparse.csr_array(X) if form is SparseDesign else X, y, s), centre)
    Z, T = (np.sqrt(s)[:, None] * (M - centre * np.average(M, 0, s)) for M in (X, y))
    w, scale = rng.standard_normal((shape[1], 2)), rng.random(shape[1])
    for found, expected in (
        (design.times(w), Z @ w), (design.transposed(T), Z.T @ T), (design.cross, Z.T @ T),
        (design.normal(w, True), Z.T @ (T - Z @ w)), (design.part(), Z), (design.targets(), T),
        (np.tril(design.gram()), np.tril(Z.T @ Z)),
        (design.row_squares(scale), Z**2 @ scale**2), (design.select(1).targets(), T[:, 1]),
        (design.target_sizes[0], np.linalg.norm(T, axis=0)),
    ):  # fmt: skip
        assert error(found, expected) < 1e-12
    slack = 16 if design.opaque else 1 + 1e-12  # where they are only estimated
    assert np.all(abs(np.log(design.squares / (Z**2).sum(axis=0))) < np.log(slack))
    if original := design.original():
        assert error(original.precise_normal(w).rounded(), Z.T @ (T - Z @ w)) < 1e-12
    coef, intercept = qr_ridge(X, y, 0.5, centre, s)
    for solver in None, ConjugateGradient():
        solution, level = solve_ridge(design, Penalty(shape[1], 0.5), solver, Controls())
        assert error(solution.w, coef) < 1e-8 and np.allclose(level, intercept)


@pytest.mark.parametrize("solver", [None, ConjugateGradient()])
@pytest.mark.parametrize("rows", [5, 30])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_penalty_can_be_a_matrix(rng, solver, rows, form):
    D = np.vstack([np.eye(8), np.diff(np.eye(8), axis=0)])
    (X, y), penalty = regression(rng, rows, 8), MatrixPenalty.of(form(D))
    solution, _ = solve_ridge(SmallDesign(as_data(X, y, None), False), penalty, solver, Controls())
    expected = np.linalg.lstsq(np.vstack([X, D]), np.append(y, np.zeros(15)))[0]
    assert error(solution.w, expected) < 1e-9
