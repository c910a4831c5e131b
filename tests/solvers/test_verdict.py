"""Input on which a backward error at rounding level is not enough, against exact answers."""

import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator

import quadopt
from tests import exact
from tests.helpers import error, exact_ridge, exact_solve, fractions, spd

EPS = 2.0**-52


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
    whole, w = quadopt.solve(A, b, solver), exact.solve(A, b)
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
    A = np.exp(-60 * (X - X.T) ** 2) + 1e-6 * np.eye(60)
    fit = quadopt.kernel_ridge(X, y, 1e-6, gamma=60)
    assert error(fit.dual_coef, exact.solve(A, y)) < EPS * np.linalg.cond(A)


def test_nearly_singular_pairs_in_uneven_units_keep_the_promise(rng):
    for _ in range(1500):
        units = rng.uniform(0.5, 1, 2) * [0.1, 30]
        A = np.array([[1, 1 - 1e-10], [1 - 1e-10, 1]]) * np.outer(units, units)
        b = A @ rng.standard_normal(2)
        assert error(quadopt.solve(A, b).w, exact.solve(A, b), units) < 2e10 * EPS


def test_an_outlier_under_decaying_weights(rng):
    n, d = 7600, 60
    X = rng.standard_normal((n, d)) * 10 ** rng.uniform(-4, 4, d)
    X[n // 2] *= 1e6
    y, s = X @ rng.standard_normal(d) + rng.standard_normal(n), np.logspace(-12, 0, n)
    w, options = exact.Regression(X, y, s, True).fit(0).astype(float), {"fit_intercept": True}
    stream = (
        quadopt.RidgeAccumulator()
        .update(X[:999], y[:999], s[:999])
        .update(X[999:], y[999:], s[999:])
    )
    for coef in (
        quadopt.ridge_path(X, y, [1e-30], sample_weight=s, **options).coefs[0],
        quadopt.ridge(X, y, 0, sample_weight=s, lower=-1e9, **options).coef,
        stream.fit(0, **options).coef,
    ):
        assert error(coef, w) < 1e-11


def test_shortening_a_fit_never_spoils_it(rng):
    for _ in range(150):
        X = rng.standard_normal((100, 9)) @ spd(rng, 9, 1e9) * 10 ** rng.uniform(-6, 6, 9)
        X[:, 1], y = X[:, 0], 1e4 + rng.standard_normal(100)
        assert np.linalg.norm(y - quadopt.ridge(X, y, 0).predict(X)) <= np.linalg.norm(y)


def test_a_small_saddle_is_refused_even_if_cg_never_meets_its_curvature():
    with pytest.raises(quadopt.NotPositiveDefiniteError):
        quadopt.solve(aslinearoperator(np.array([[1.0, 2], [2, 1]])), [1, 1])


def test_a_solution_names_its_evidence(rng):
    X = rng.standard_normal((50, 3))
    assert "correction" in quadopt.solve(X.T @ X, X[0]).evidence
    assert "residual" in quadopt.solve(X.T @ X, X[0], tol=1e-3).evidence
    assert "penalty" in quadopt.ridge(X, X[:, 0], 1, solver="cg").solution.evidence
    assert not quadopt.solve(X.T @ X, X[0], "gd", max_iter=1, check=False).evidence


@pytest.mark.parametrize("condition", [1e2, 1e6, 1e10])
def test_far_more_columns_than_unknowns(rng, condition):
    A, W = spd(rng, 30, condition), rng.standard_normal((30, 300))
    errors = np.linalg.norm(quadopt.solve(A, A @ W).w - W, axis=0) / np.linalg.norm(W, axis=0)
    assert errors.max() < 2e-15 * condition
