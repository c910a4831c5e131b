import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import quadopt
from tests.helpers import error, qr_ridge, zipf


@pytest.mark.parametrize(("solver", "floor"), [("auto", 1e-11), ("cg", 1e-8)])
@pytest.mark.parametrize(("mean", "spread"), [(5e4, 2e4), (1.7e12, 1e3)])
@pytest.mark.parametrize("lam", [1e-3, 1.0])
def test_one_hot_columns_beside_a_large_one(rng, solver, floor, mean, spread, lam):
    X = np.column_stack([np.eye(20)[rng.integers(20, size=2000)], rng.normal(mean, spread, 2000)])
    y = X[:, :20] @ rng.standard_normal(20) + (X[:, 20] - mean) / spread
    fit = quadopt.ridge(sparse.csr_matrix(X), y, lam, fit_intercept=True, solver=solver)
    assert error(fit.coef, qr_ridge(X, y, lam, True)[0], X.std(axis=0)) < floor


@pytest.mark.parametrize("shape", [(300, 40), (40, 300)])
@pytest.mark.parametrize(
    "solver", ["auto", "cholesky", "cg", quadopt.GradientDescent(momentum=True)]
)
@pytest.mark.parametrize("intercept", [False, True])
def test_every_option_gives_the_dense_fit(rng, shape, solver, intercept):
    X = sparse.random_array(shape, density=0.3, rng=rng, format="coo")
    y, s = rng.standard_normal((shape[0], 2)), rng.uniform(0, 2, shape[0])
    lam = rng.uniform(1, 2, shape[1])
    s[:3] = lam[:2] = 0
    dense = X.toarray()
    variances = np.average((dense - np.average(dense, 0, s)) ** 2, 0, s)
    fit = quadopt.ridge(
        X, y, lam, fit_intercept=intercept, sample_weight=s, standardize=True, solver=solver
    )
    coef, constant = qr_ridge(dense, y, lam * variances, intercept, s)
    assert error(fit.coef, coef) < 1e-8
    assert error(fit.predict(X), dense @ coef + constant) < 1e-7


def test_dependent_dummies_get_the_minimum_norm_fit(rng):
    X, y = np.eye(8)[rng.integers(8, size=99)], rng.standard_normal(99)
    expected = np.linalg.pinv(X - X.mean(axis=0), rcond=1e-10) @ y
    frame = pd.get_dummies(X.argmax(axis=1), sparse=True)
    for held in sparse.csc_array(X.astype(bool)), frame:
        assert error(quadopt.ridge(held, y, 0, fit_intercept=True).coef, expected) < 1e-11


@pytest.mark.parametrize("shape", [(40_000, 10_000), (10_000, 40_000)])
def test_large_x_is_never_made_dense(rng, shape):
    X, y = zipf(rng, *shape)
    tracemalloc.start()
    fit = quadopt.ridge(X, y, 1.0, fit_intercept=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * X.data.nbytes
    residual = y - fit.predict(X)
    assert abs(residual.mean()) < 1e-12
    assert error(X.T @ residual, fit.coef) < 1e-6  # the gradient is zero


@pytest.mark.parametrize("start", [None, 1.0])
def test_plain_cg_finds_the_minimum_norm_fit_from_any_start(rng, monkeypatch, start):
    monkeypatch.setattr("quadopt.least_squares.plan.DENSE_FACTOR_UP_TO", 0)
    monkeypatch.setattr("quadopt.least_squares.primal.LeastSquares.judged_up_to", 0)
    X, y = zipf(rng, 3000, 300, 25)  # each row sums to 25, as the intercept does
    fit = quadopt.ridge(X, y, 0, fit_intercept=True, w0=start and np.full(300, start))
    Z = X.toarray() - X.mean(axis=0)
    assert fit.solution.solver == "cg" and error(fit.coef, np.linalg.lstsq(Z, y, 1e-10)[0]) < 1e-8


def test_long_rows_with_a_sparse_product_are_factored():
    rng, d = np.random.default_rng(0), 20_000
    blur = np.exp(-(np.linspace(-3, 3, 25) ** 2))
    X = sparse.diags_array(list(blur), offsets=range(25), shape=(d + 50, d), format="csr")
    y = X @ rng.standard_normal(d)
    fit = quadopt.ridge(X, y, 1e-4)
    expected = sparse.linalg.spsolve((X.T @ X + 1e-4 * sparse.eye_array(d)).tocsc(), X.T @ y)
    assert fit.solution.solver == "cholesky" and error(fit.coef, expected) < 1e-8
