import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import nnls
from scipy.sparse.linalg import aslinearoperator

import quadopt
from quadopt import QuadraticProblem
from quadopt.constraints import active_set
from tests import exact
from tests.helpers import cvxpy_minimum, error, grid, regression, spd


def planted(rng, A, degenerate):
    """Choose the answer and its multipliers first, and derive b from them."""
    d = len(A)
    w, side = rng.standard_normal(d), rng.integers(-1, 2, d)
    gaps = rng.choice([0.5, 3, np.inf], (2, d))
    lower, upper = np.where(side < 0, w, w - gaps[0]), np.where(side > 0, w, w + gaps[1])
    pinned = (side != 0) & (rng.random(d) < 0.15)
    lower[pinned] = upper[pinned] = w[pinned]
    force = side * rng.uniform(0, 2, d) * (rng.random(d) > 0.6 * degenerate)
    return A @ w + force, lower, upper, w


@pytest.mark.parametrize("solver", ["auto", "cholesky", "cg", "gd"])
@given(
    st.integers(0, 2**32),
    st.integers(1, 12),
    st.sampled_from([np.asarray, sparse.csr_array, aslinearoperator]),
)
def test_agrees_with_cvxpy(solver, seed, d, form):
    rng = np.random.default_rng(seed)
    A = spd(rng, d, 50)
    _, lower, upper, _ = planted(rng, A, False)
    b = 10 * rng.standard_normal(d)
    solution = quadopt.solve(form(A), b, solver, lower=lower, upper=upper)
    assert np.all((lower <= solution.w) & (solution.w <= upper))
    assert error(solution.w, cvxpy_minimum(A, b, lower, upper)) < 1e-6
    np.testing.assert_array_equal(
        solution.active != 0, (solution.w == lower) | (solution.w == upper)
    )


@pytest.mark.parametrize("patience", [4, 1], ids=["pivoting", "safeguard"])
@settings(max_examples=150)
@given(
    st.integers(0, 2**32), st.integers(1, 60), st.sampled_from([1, 1e3, 1e7, 1e11]), st.booleans()
)
def test_degenerate_and_ill_conditioned(patience, seed, d, condition, degenerate):
    rng = np.random.default_rng(seed)
    A = spd(rng, d, condition) / np.sqrt(condition)
    b, lower, upper, w = planted(rng, A, degenerate)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(active_set, "PATIENCE", patience)
        problem = QuadraticProblem(A, b, lower=lower, upper=upper)
        solution = problem.solve()
    assert error(solution.w, w) < max(1e-11, 1e-14 * condition)
    A_exactly, b_exactly = exact.entries(exact.wide(A)), exact.entries(exact.wide(b))[:, 0]
    best = exact.minimum_within(A_exactly, b_exactly, lower, upper, w)[0]
    assert error(solution.w, best) < max(1e-11, 1e-15 * condition)


@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_an_obstacle_with_no_load(solver):
    x = np.linspace(-1, 1, 60)
    A, obstacle = grid(60), 0.3 - np.add.outer(x**2, x**2).ravel()
    solution = quadopt.solve(A, np.zeros(3600), solver, lower=obstacle)
    force, touching = A @ solution.w, solution.active == -1
    assert 50 < touching.sum() < 1000
    assert force[touching].min() >= 0
    assert np.abs(force[~touching]).max() < 1e-13
    assert solution.residual < 1e-10


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(60, 12), (15, 40), (30_000, 12), (200, 1400)])
@pytest.mark.parametrize("size", [1, 1e-4])
def test_non_negative_ridge_is_nnls_at_any_scale(rng, form, shape, size):
    X, y = regression(rng, *shape, k=2)
    s = rng.uniform(0.5, 2, len(X))
    fit = quadopt.ridge(
        form(X), size * y, [[3.0, 2.0]], lower=0, fit_intercept=True, sample_weight=s
    )
    Z, T = (np.sqrt(s)[:, None] * (M - np.average(M, 0, s)) for M in (X, y))
    coef = nnls(
        np.vstack([Z, np.sqrt(2) * np.eye(shape[1])]), np.append(T[:, 1], np.zeros(shape[1]))
    )[0]
    assert error(fit.coef[:, 1], size * coef) < 1e-10
    assert abs(np.average(size * y - fit.predict(X), 0, s)).max() < 1e-10


@pytest.mark.parametrize("shape", [(40, 10), (10, 40)])
def test_no_penalty_with_dependent_columns_finds_a_minimum(rng, shape):
    X, y = regression(rng, *shape)
    X[:, 1], X[:, 2] = X[:, 0], 0
    fit = quadopt.ridge(X, y, 0, lower=0)
    assert fit.coef.min() == 0
    assert np.linalg.norm(y - fit.predict(X)) == pytest.approx(nnls(X, y)[1], abs=1e-9)


def test_the_rest_of_the_interface(rng):
    X, y = regression(rng, 50, 4, spread=0.1)
    frame, upper = (
        pd.DataFrame(X, columns=list("abcd")),
        pd.Series({"d": 9, "c": 9, "b": 9, "a": -2}),
    )
    fit = quadopt.ridge(frame, y, 1.0, upper=upper)
    assert fit.coef[0] == -2
    rest = quadopt.ridge(X[:, 1:], y + 2 * X[:, 0], 1.0).summary(X[:, 1:], y + 2 * X[:, 0])
    np.testing.assert_allclose(fit.summary(frame, y).std_error, [np.nan, *rest.std_error])

    problem = quadopt.ridge_problem(frame, y, 1.0, upper=upper)
    assert error(problem.with_rhs(np.outer(problem.b, [1, 1])).solve().w[:, 1], fit.coef) < 1e-10
    assert problem.solve(w0=fit.coef, tol=1e-9).iterations == 1
    rows = quadopt.compare(problem).rows
    assert all(row.error < 1e-6 for row in rows)
    assert all(row.converged for row in rows if row.solver != "cvxpy")
    with pytest.raises(quadopt.ConvergenceError, match="max_iter=0"):
        problem.solve(max_iter=0)


def test_bounds_do_not_excuse_an_indefinite_matrix():
    with pytest.raises(quadopt.NotPositiveDefiniteError):
        quadopt.solve([[1, 2], [2, 1]], [1, -1], lower=0)


@pytest.mark.parametrize(
    ("lower", "upper", "message"),
    [
        ([0, 2], 1, "cross at index 1"),
        ([0, np.nan], None, "lower at row 1 is nan"),
        (np.inf, None, "use -inf"),
        ([0] * 3, 1, "shape"),
    ],
)
def test_bad_bounds_are_named(lower, upper, message):
    with pytest.raises(ValueError, match=message):
        QuadraticProblem(np.eye(2), [1, 1], lower=lower, upper=upper)


@pytest.mark.parametrize("heavy", [1e10, 1e13])
def test_a_heavy_row_hides_no_multiplier(rng, heavy):
    X = 5e4 + 1e3 * rng.standard_normal((19, 38)).cumsum(axis=0)
    y = X[:, :3] @ [0.5, 0.3, 0.2] + 200 * rng.standard_normal(19)
    Z, t = np.vstack([X, np.full(38, heavy)]), np.append(y, heavy)
    truth, limits = (
        exact.Regression(Z, t, np.ones(20), False),
        np.array([[0], [np.inf]]) + np.zeros(38),
    )
    w = exact.minimum_within(truth.gram, truth.cross, *limits, nnls(Z, t)[0])[0]
    assert error(quadopt.ridge(Z, t, 0, lower=0).coef, w) < 1e-10


def test_a_floor_only_pushes_a_beam():
    n = 8000
    A = sparse.diags_array([1.0, -4, 6, -4, 1], offsets=range(-2, 3), shape=(n, n))
    solution = quadopt.solve(A, np.full(n, -2000 / n**4), lower=-1)
    held = np.flatnonzero(solution.active)
    assert (A @ solution.w + 2000 / n**4)[held].min() > 0
    assert abs(len(held) - n * (1 - 2 * (72 / 2000) ** 0.25)) < 5  # the contact of beam theory


def test_an_exact_fit_to_zero_targets_meets_a_tol():
    fit = quadopt.ridge([[1, -0.3, -0.7001]], [0.0], 0.0, lower=0.1, tol=1e-8)
    assert abs(fit.predict([[1, -0.3, -0.7001]])) < 1e-12


@pytest.mark.parametrize("solver", ["cg", "cholesky", quadopt.ConjugateGradient("elimination")])
def test_fixed_values_make_a_singular_mesh_an_ordinary_solve(solver):
    step = quadopt.differences(20, 1)
    A, fixed = sparse.kronsum(step.T @ step, step.T @ step, "csr"), np.arange(400) < 20
    limits = {"lower": np.where(fixed, 5, -np.inf), "upper": np.where(fixed, 5, np.inf)}
    problem = quadopt.QuadraticProblem(A, np.ones(400), **limits)
    for b in np.ones(400), np.arange(400.0):
        solution = problem.with_rhs(b).solve(solver)
        assert solution.solver == getattr(solver, "name", solver)
        assert error(solution.w[20:], np.linalg.solve(A[20:, 20:].toarray(), b[20:]) + 5) < 1e-9
    assert "cg gave way" in quadopt.solve(A, -np.ones(400), "cg", lower=0).reason
