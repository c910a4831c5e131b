import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

import quadopt
from quadopt.linalg import tiled
from tests.helpers import error


def sample(rng, n, d=3):
    X = rng.standard_normal((n, d))
    return X, np.column_stack([np.sin(X.sum(axis=1)), X[:, 0] ** 2]) + 0.1 * rng.standard_normal(
        (n, 2)
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, pd.DataFrame])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "polynomial", "linear"])
@pytest.mark.parametrize("gamma", [None, 0.7])
def test_agrees_with_scikit_learn(rng, form, kernel, gamma):
    (X, y), new, s = sample(rng, 400), rng.standard_normal((330, 3)), rng.uniform(0, 2, 400)
    s[:5] = 0
    fit = quadopt.kernel_ridge(form(X), y, [[0.3, 2]], kernel=kernel, gamma=gamma, sample_weight=s)
    peer = KernelRidge(alpha=np.array([0.3, 2]), kernel=kernel, gamma=gamma).fit(X, y, s)
    assert error(fit.dual_coef, peer.dual_coef_) < 1e-9
    assert error(fit.predict(form(new)), peer.predict(new)) < 1e-9


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5, 0.8])
def test_matern_precomputed_and_callable_kernels(rng, nu):
    (X, y), new, k = sample(rng, 30), rng.standard_normal((4, 3)), Matern(2.0, nu=nu)
    expected = k(new, X) @ np.linalg.solve(k(X) + 0.1 * np.eye(30), y)
    for keywords in (
        {"kernel": "matern", "gamma": 0.5, "nu": nu},
        {"kernel": k},
        {"kernel": lambda a, b: k([a], [b]).item()},
    ):
        assert error(quadopt.kernel_ridge(X, y, 0.1, **keywords).predict(new), expected) < 1e-8
    fit = quadopt.kernel_ridge(k(X), y, 0.1, kernel="precomputed")
    assert error(fit.predict(k(new, X)), expected) < 1e-11


@pytest.mark.parametrize("solver", ["auto", "cg", "gd"])
def test_the_intercept_is_unpenalised(rng, solver):
    (X, y), s = sample(rng, 40), rng.uniform(0.5, 2, 40)
    ones = np.ones((40, 1))
    bordered = np.block([[rbf_kernel(X) + np.diag(0.5 / s), ones], [ones.T, 0]])
    expected = np.linalg.solve(bordered, np.append(y[:, 0], 0))
    fit = quadopt.kernel_ridge(X, y[:, 0], 0.5, fit_intercept=True, sample_weight=s, solver=solver)
    assert error(np.append(fit.dual_coef, fit.intercept), expected) < 1e-8


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "matern", "linear"])
def test_shifts_do_not_change_the_model(rng, kernel):
    X, y = sample(rng, 200)
    X = (X + 1e7) - 1e7
    plain = quadopt.kernel_ridge(X, y, 0.1, kernel=kernel, fit_intercept=True).predict(X)
    moved = quadopt.kernel_ridge(X + 1e7, y + 100, 0.1, kernel=kernel, fit_intercept=True)
    assert error(moved.predict(X + 1e7) - 100, plain) < (1e-7 if kernel == "linear" else 1e-11)


def test_far_apart_clusters_are_fitted_as_if_alone(rng):
    X, y = sample(rng, 50)
    X = (X + 1e7) - 1e7
    both = quadopt.kernel_ridge(np.vstack([X, X + 1e7]), np.vstack([y, y]), 0.1)
    assert error(both.dual_coef[50:], quadopt.kernel_ridge(X, y, 0.1).dual_coef) < 1e-11


@pytest.mark.parametrize(("gamma", "lam", "solver"), [(0.02, 0.1, "cg"), (0.3, 1e-4, "cholesky")])
def test_large_n_takes_the_cheaper_method(rng, gamma, lam, solver):
    X, y = sample(rng, 4500, 8)
    fit = quadopt.kernel_ridge(X, y, lam, gamma=gamma)
    assert fit.solution.solver == solver
    assert (
        error(fit.dual_coef, KernelRidge(alpha=lam, kernel="rbf", gamma=gamma).fit(X, y).dual_coef_)
        < 1e-8
    )


def test_a_matrix_too_large_to_store_is_recomputed_with_a_bar(rng, monkeypatch, capsys):
    X, y = sample(rng, 1000)
    stored = quadopt.kernel_ridge(X, y, 0.1)
    assert not capsys.readouterr().err
    monkeypatch.setattr(tiled, "_STORE_ALL_UP_TO", 0)
    monkeypatch.setattr(tiled, "_STORE_OTHERWISE", 1e5)
    assert error(quadopt.kernel_ridge(X, y, 0.1, solver="cg").dual_coef, stored.dual_coef) < 1e-8
    assert "tile" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"kernel": "cubic"}, "kernel must be one of"),
        ({"gamma": -1}, "gamma must be"),
        ({"X": [[0.0], [np.nan]]}, "row 1, column 0 is NaN"),
        ({"kernel": "precomputed"}, "precomputed kernel X must have shape"),
        ({"kernel": lambda A, B: A + 0 * B.T}, "not symmetric"),
        ({"kernel": lambda A, B: -5 * A @ B.T}, "Raise the penalty"),
    ],
)
def test_bad_input_is_named(keywords, message):
    with pytest.raises(ValueError, match=message):
        quadopt.kernel_ridge(**{"X": [[0.0], [1.0]], "y": [1, 2], "lam": 1, **keywords})


def test_the_linear_kernel_on_wide_x_with_a_tiny_penalty(rng):
    X, y = rng.standard_normal((10, 40)), rng.standard_normal(10)
    fit = quadopt.kernel_ridge(X, y, 1e-14, kernel="linear")
    assert error(fit.dual_coef, np.linalg.solve(X @ X.T, y)) < 1e-11
    moved = quadopt.kernel_ridge(X + 1e6, y, 1.0, kernel="linear", fit_intercept=True)
    assert (
        error(moved.predict(X + 1e6), quadopt.ridge(X, y, 1.0, fit_intercept=True).predict(X))
        < 1e-7
    )


def test_a_smooth_function_on_many_rows():
    x = np.linspace(0, 1, 2000)
    K = np.exp(-0.5 * np.subtract.outer(x, x) ** 2) + 0.01 * np.eye(2000)
    fit = quadopt.kernel_ridge(x[:, None], np.sin(6 * x), 0.01, gamma=0.5)
    assert error(fit.dual_coef, np.linalg.solve(K, np.sin(6 * x))) < 1e-9


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("intercept", [False, True])
def test_no_penalty_on_a_singular_kernel_is_the_limit_of_small_ones(rng, kernel, intercept):
    X, y = np.tile(rng.standard_normal((6, 3)), (2, 1)), rng.standard_normal((12, 2))
    options = {"kernel": kernel, "fit_intercept": intercept, "sample_weight": rng.uniform(1, 2, 12)}
    fits = [quadopt.kernel_ridge(X, y, lam, **options).predict(X + 0.1) for lam in (0, 1e-7)]
    assert error(*fits) < 1e-4
    with pytest.raises(quadopt.NotPositiveDefiniteError):
        quadopt.kernel_ridge([[1, 2], [2, 1]], [1, 0], 0, kernel="precomputed")
