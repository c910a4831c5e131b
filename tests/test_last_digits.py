"""Input on which a backward error at rounding level is not enough, against exact answers."""

import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator

import quadopt
from tests import stress
from tests.helpers import error, exact_ridge, exact_solve, fractions, spd
from tests.long_double import long_solve

EPS = 2.0**-52
pytestmark = pytest.mark.skipif(np.finfo(np.longdouble).eps == EPS, reason="needs long double")


@pytest.mark.parametrize("solver", ["cg", quadopt.ConjugateGradient(None)])
def test_a_small_iterative_answer_is_within_kappa_epsilon(rng, solver):
    for _ in range(400):
        link, units = rng.uniform(1, 2), rng.uniform(1, 5, 2)
        A = (link * np.array([[1, -1], [-1, 1]]) + 1e-9 * np.eye(2)) * np.outer(units, units)
        b = A @ rng.standard_normal(2)
        scale = np.sqrt(A.diagonal())
        found = error(quadopt.solve(A, b, solver).w, exact_solve(*map(fractions, (A, b))), scale)
        assert found <= max(1e-8, EPS * np.linalg.cond(A / np.outer(scale, scale)) / 3)


def test_a_last_refinement_cut_short_is_no_success(rng):
    units = np.array([1e-6, 1e6])
    A = np.array([[1, 0.99], [0.99, 1]]) * np.outer(units, units)
    b, solver = A @ [-0.7, 1], quadopt.GradientDescent(momentum=True, preconditioner="jacobi")
    whole, w = quadopt.solve(A, b, solver), long_solve(A, b)
    for steps in range(20, whole.iterations, 20):
        cut = quadopt.solve(A, b, solver, max_iter=steps, check=False)
        assert not cut.converged or error(cut.w, w) < 1e-3


def test_a_huge_matrix_free_operator_is_not_taken_for_indefinite():
    diagonal = np.geomspace(1, 1e4, 80) * 1e120
    w = quadopt.solve(aslinearoperator(np.diag(diagonal)), diagonal).w
    assert error(w, np.ones(80)) < 1e-8


@pytest.mark.parametrize("intercept", [False, True])
def test_a_short_stream_loses_nothing_to_its_summary(rng, intercept):
    for _ in range(20):
        X = rng.standard_normal((30, 1)) + [0, 1e-4] * rng.standard_normal((30, 2))
        y, stream = 1e4 + rng.standard_normal(30), quadopt.RidgeAccumulator()
        for rows in np.split(np.arange(30), 3):
            stream.update(X[rows], y[rows])
        fit = stream.fit(0, fit_intercept=intercept)
        assert fit.coef.dtype == np.float64
        assert error(fit.coef, exact_ridge(X, y, 0, intercept)) < 3e-13


def test_a_narrow_kernel_is_exact_between_close_rows(rng):
    X, y = rng.standard_normal((60, 1)), rng.standard_normal(60)
    A = np.exp(-60 * (X.astype(np.longdouble) - X.T) ** 2) + 1e-6 * np.eye(60)
    fit = quadopt.kernel_ridge(X, y, 1e-6, gamma=60)
    assert error(fit.dual_coef, long_solve(A, y)) < EPS * np.linalg.cond(A.astype(float))


@pytest.mark.parametrize("number", [21076, 27286, 34840])
def test_leave_one_out_where_the_weakest_direction_is_rounding(number):
    rng = np.random.default_rng(number)
    with stress.large_paths(rng):
        stress.selection(rng)


def test_shortening_a_fit_never_spoils_it(rng):
    for _ in range(150):
        X = rng.standard_normal((100, 9)) @ spd(rng, 9, 1e9) * 10 ** rng.uniform(-6, 6, 9)
        X[:, 1], y = X[:, 0], 1e4 + rng.standard_normal(100)
        assert np.linalg.norm(y - quadopt.ridge(X, y, 0).predict(X)) <= np.linalg.norm(y)
