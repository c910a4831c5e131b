"""What every design must do, and that a new design or penalty needs no other change."""

import numpy as np
import pytest
from scipy import sparse

from quadopt.inputs.controls import Controls
from quadopt.inputs.regression import as_data
from quadopt.least_squares.blocked import BlockedDesign
from quadopt.least_squares.design import Design
from quadopt.least_squares.penalty import Penalty
from quadopt.least_squares.routes import solve_ridge
from quadopt.least_squares.sparse import SparseDesign
from quadopt.least_squares.stored import SmallDesign
from quadopt.least_squares.wide import WideDesign
from quadopt.linalg.compensated import product
from quadopt.solvers.cg import ConjugateGradient
from tests.helpers import error, qr_ridge, regression


class FromProducts(Design):
    def __init__(self, data, centre):
        X = data.table.values
        super().__init__(X.shape[1], data.y, data.weights, centre)
        self.shift, self.y_shift = (centre * np.average(v, 0, data.weights) for v in (X, data.y))
        self.hidden = self.weighted(X - self.shift)
        self.cross = self.transposed(self.targets())

    def times(self, w):
        return self.hidden @ w

    def transposed(self, v):
        return self.hidden.T @ v


@pytest.mark.parametrize(
    "form", [SmallDesign, BlockedDesign, WideDesign, SparseDesign, FromProducts]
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
        (design.squares, (Z**2).sum(axis=0)), (np.tril(design.gram()), np.tril(Z.T @ Z)),
        (design.row_squares(scale), Z**2 @ scale**2), (design.select(1).targets(), T[:, 1]),
        (design.target_sizes[0], np.linalg.norm(T, axis=0)),
    ):  # fmt: skip
        assert error(found, expected) < 1e-12
    if original := design.original():
        assert error(original.precise_normal(w).rounded(), Z.T @ (T - Z @ w)) < 1e-12
    coef, intercept = qr_ridge(X, y, 0.5, centre, s)
    for solver in None, ConjugateGradient():
        solution, level = solve_ridge(design, Penalty(shape[1], 0.5), solver, Controls())
        assert error(solution.w, coef) < 1e-8 and np.allclose(level, intercept)


class Roughness(Penalty):
    """A penalty with entries off its diagonal: the squares of w and of its differences."""

    is_diagonal = False

    def rows(self):
        return np.vstack([np.eye(self.d), np.diff(np.eye(self.d), axis=0)])

    def times(self, w):
        return self.rows().T @ self.rows() @ w

    def precise_times(self, w):
        return product(self.rows().T @ self.rows(), w)

    def add_to(self, lower):
        lower += self.times(np.eye(self.d))


@pytest.mark.parametrize("solver", [None, ConjugateGradient()])
@pytest.mark.parametrize("rows", [5, 30])
def test_a_penalty_can_be_a_matrix(rng, solver, rows):
    (X, y), penalty = regression(rng, rows, 8), Roughness(8, 1.0)
    solution, _ = solve_ridge(SmallDesign(as_data(X, y, None), False), penalty, solver, Controls())
    expected = np.linalg.lstsq(np.vstack([X, penalty.rows()]), np.append(y, np.zeros(15)))[0]
    assert error(solution.w, expected) < 1e-9
