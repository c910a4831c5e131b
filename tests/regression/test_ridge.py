"""Ridge against cvxpy, scikit-learn and QR, in every form that X takes."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import quadopt
from quadopt import GradientDescent
from tests.helpers import error, qr_ridge, regression
from tests.solvers.test_methods import Richardson


@pytest.mark.parametrize("solver", ["auto", "cholesky", "cg", "gd"])
@given(st.integers(0, 2**32), st.integers(2, 20), st.integers(1, 12), st.booleans(), st.booleans())
def test_agrees_with_cvxpy(solver, seed, n, d, intercept, weighted):
    rng = np.random.default_rng(seed)
    X, y = regression(rng, n, d, spread=0.2)
    lam, s = rng.uniform(1, 5, d), rng.uniform(0.1, 2, n) if weighted else np.ones(n)
    w, c = cp.Variable(d), cp.Variable()
    loss = s @ cp.square(y - X @ w - c * intercept) + lam @ cp.square(w) + (not intercept) * c**2
    cp.Problem(cp.Minimize(loss)).solve(solver="CLARABEL")
    fit = quadopt.ridge(
        X, y, lam, fit_intercept=intercept, sample_weight=s if weighted else None, solver=solver
    )
    assert error(np.append(fit.coef, fit.intercept), np.append(w.value, c.value)) < 1e-6


@pytest.mark.parametrize("shape", [(50, 6), (6, 50), (9000, 40), (40, 9000)])
@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_agrees_with_scikit_learn_per_target(rng, shape, solver):
    X, y = regression(rng, *shape, k=7)
    s, lam = rng.uniform(0, 2, len(X)), np.array([[0.5, 20, 0.5, 3, 4, 5, 6]])
    fit = quadopt.ridge(X, y, lam, fit_intercept=True, sample_weight=s, solver=solver)
    peer = Ridge(lam[0], solver="svd").fit(X, y, s)
    assert error(fit.coef, peer.coef_.T) < (1e-10 if solver == "auto" else 1e-8)
    np.testing.assert_allclose(fit.predict(X), peer.predict(X), atol=1e-5)
    assert ("dual" in fit.solution.reason) == (shape[0] < shape[1])


def mixed_frame(X):
    return pd.DataFrame({j: X[:, j].astype("f4" if j % 2 else "f8") for j in range(X.shape[1])})


FORMS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "float32": lambda X: X.astype(np.float32),
    "big-endian": lambda X: X.astype(">f8"),
    "list": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "pandas, mixed": mixed_frame,
    "pandas, nullable": lambda X: pd.DataFrame(X, dtype="Float64"),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(40, 5), (20_000, 30), (500, 1100)])
@pytest.mark.parametrize("intercept", [False, True])
def test_every_form_of_x_gives_the_same_fit(rng, form, shape, intercept):
    X, y = regression(rng, *shape)
    X = X.astype(np.float32).astype(float)
    X.flags.writeable = y.flags.writeable = False
    fit = quadopt.ridge(FORMS[form](X), y, 2.0, fit_intercept=intercept)
    coef, constant = qr_ridge(X, y, 2.0, intercept)
    assert fit.solution.solver == "cholesky"
    assert error(fit.coef, coef) < 1e-11
    assert error(fit.predict(FORMS[form](X)), X @ coef + constant) < 1e-10


@pytest.mark.parametrize("shape", [(14_000, 400), (1100, 1700)])
def test_a_float32_product_costs_no_accuracy(rng, shape):
    X, y = regression(rng, *shape, spread=0.3)
    fit = quadopt.ridge(X + 1000, y, 1.0, fit_intercept=True)
    assert "float32 factor" in fit.solution.reason
    assert error(fit.coef, qr_ridge(X + 1000, y, 1.0, True)[0]) < 1e-11


@pytest.mark.parametrize("shape", [(60, 8), (12, 40), (8000, 40), (300, 900)])
@pytest.mark.parametrize("intercept", [False, True])
def test_standardising_with_weights_and_unpenalised_columns(rng, shape, intercept):
    X, y = regression(rng, *shape, k=2, spread=3)
    s, lam = rng.uniform(0, 3, len(X)), rng.uniform(1, 2, shape[1])
    s[::5] = lam[1:4] = 0
    variances = np.average((X - np.average(X, 0, s)) ** 2, 0, s)
    fit = quadopt.ridge(X, y, lam, fit_intercept=intercept, sample_weight=s, standardize=True)
    coef, constant = qr_ridge(X, y, lam * variances, intercept, s)
    assert error(fit.coef, coef, np.sqrt(variances)) < 1e-10
    np.testing.assert_allclose(fit.intercept, constant, rtol=1e-8)


@pytest.mark.parametrize("n", [30, 100_000])
def test_a_constant_column_gets_no_weight(rng, n):
    X, y = regression(rng, n, 4)
    X[:, 2] = 0.1
    for lam in (0.0, 1.0):
        assert quadopt.ridge(X, y, lam, fit_intercept=True, standardize=True).coef[2] == 0


@pytest.mark.parametrize("shape", [(30, 5), (5, 30)])
@pytest.mark.parametrize("solver", [GradientDescent(momentum=True), Richardson(1.0), "cg"])
def test_the_keywords_of_solve_speak_of_coefficients(rng, shape, solver):
    X, y = regression(rng, *shape, spread=0.1)
    seen = []
    fit = quadopt.ridge(
        X, y, 5.0, solver=solver, tol=1e-7, w0=np.ones(shape[1]), callback=seen.append
    )
    np.testing.assert_allclose(seen[-1], fit.coef)
    residual = X.T @ (y - X @ fit.coef) - 5 * fit.coef
    assert np.linalg.norm(residual) <= 1e-7 * np.linalg.norm(X.T @ y)
    with pytest.raises(quadopt.ConvergenceError) as caught:
        quadopt.ridge(X, y, 5.0, solver=solver, max_iter=1)
    assert caught.value.solution.w.shape == fit.coef.shape


@pytest.mark.parametrize("shape", [(30, 5), (5, 30), (9000, 40)])
def test_ridge_problem_is_the_normal_equations(rng, shape):
    X, y = regression(rng, *shape)
    problem = quadopt.ridge_problem(X, y, 2.0)
    A = X.T @ X + 2 * np.eye(shape[1])
    assert error(np.asarray(problem.A), A) < 1e-13
    assert error(problem.b, X.T @ y) < 1e-13
    assert error(problem.solve().w, qr_ridge(X, y, 2.0)[0]) < 1e-10
    assert error(problem.with_rhs(A[0]).solve().w, np.eye(shape[1])[0]) < 1e-9


@pytest.mark.parametrize("form", ["C", "F", "float32", "pandas", "pandas, mixed", "polars"])
def test_x_is_never_copied_whole(rng, form):
    X, y = regression(rng, 400_000, 40)
    held = FORMS[form](X)
    tracemalloc.start()
    quadopt.ridge(held, y, 1.0, fit_intercept=True, sample_weight=np.abs(y), standardize=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 6


def test_names_are_matched(rng):
    X, y = regression(rng, 20, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    fit = quadopt.ridge(frame, pd.Series(y), pd.Series({"c": 3.0, "a": 1.0, "b": 0.0}))
    assert fit.feature_names == ["a", "b", "c"]
    assert error(fit.coef, qr_ridge(X, y, [1, 0, 3])[0]) < 1e-11
    for other in (
        frame[["c", "a", "b"]].assign(note="x"),
        pl.DataFrame({k: frame[k].values for k in "bca"}),
    ):
        np.testing.assert_allclose(fit.predict(other), X @ fit.coef)
    with pytest.raises(ValueError, match=r"lacks the columns \['b'\]"):
        fit.predict(frame[["a", "c"]])
    with pytest.raises(ValueError, match="X and y have different row indexes"):
        quadopt.ridge(frame, pd.Series(y)[::-1], 1.0)
    with pytest.raises(ValueError, match=r"lam .* differs at \['c'\]"):
        quadopt.ridge(frame, y, pd.Series({"a": 1, "b": 1, "d": 1}))


@pytest.mark.parametrize("names", [[False, True], [1.0, np.nan], ["a", None]])
def test_odd_column_names_are_matched(rng, names):
    X, y = regression(rng, 6, 2)
    fit = quadopt.ridge(pd.DataFrame(X, columns=names), y, 1)
    new = pd.DataFrame(X[:2, ::-1], columns=names[::-1])
    assert fit.predict(new) == pytest.approx(X[:2] @ fit.coef)
    extra = pd.DataFrame(np.ones((2, 2)), columns=["z", "z"])
    assert fit.predict(pd.concat([extra, new], axis=1)) == pytest.approx(X[:2] @ fit.coef)


def test_a_zero_hides_no_nan():
    with pytest.raises(ValueError, match=r"(?i)nan"):
        quadopt.ridge([[1], [2]], [-1, -2], 1, lower=0).predict([[np.nan], [1]])
    for centre in False, True:
        with pytest.raises(ValueError, match=r"(?i)nan"):
            quadopt.ridge([[np.nan, 1]], [0], 1, fit_intercept=centre)


@pytest.mark.parametrize("shape", [(9000, 70), (50_000, 40), (300, 3000)])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_large_frames_fit_and_predict_as_arrays_do(rng, shape, frame):
    X, y = regression(rng, *shape)
    X[:, 1], X[:, 2] = X[:, 1].round(), X[:, 2] + 1e6
    table = frame({f"x{j}": x.astype(int) if j == 1 else x.copy() for j, x in enumerate(X.T)})
    fit = quadopt.ridge(table, y, 1, fit_intercept=True)
    assert error(fit.coef, qr_ridge(X, y, 1, True)[0]) < 1e-9
    assert error(fit.predict(table) - fit.intercept, X @ fit.coef) < 1e-13
