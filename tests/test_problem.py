"""Quadratics that are easy to get silently wrong, dense and sparse."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import quadopt
from quadopt import Cholesky, ConjugateGradient, ConvergenceError, NotPositiveDefiniteError
from tests.helpers import error, grid, spd


@pytest.fixture(params=[np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def form(request):
    return request.param


@pytest.mark.parametrize("A", [[[4, 1], [3, 5]], [[4, 1], [0, 5]], [[4, 0], [1e-7, 5]]])
def test_asymmetry_names_the_pair(form, A):
    with pytest.raises(ValueError, match=r"A\[0, 1\] = .* but A\[1, 0\] = "):
        quadopt.solve(form(np.array(A)), [1, 1])


def test_an_asymmetric_operator_is_refused():
    with pytest.raises(ValueError, match="not symmetric"):
        quadopt.solve(aslinearoperator(np.array([[4.0, 1], [3, 5]])), [1, 1])


def test_rounding_asymmetry_is_averaged(rng, form):
    G = rng.standard_normal((600, 250)).astype(np.float32)
    product = (G.T * rng.uniform(1, 2, 600).astype(np.float32)) @ G
    for A in np.linalg.inv(spd(rng, 250, 1e4)), product, product.astype(float):
        assert (A != A.T).any()
        symmetric, b = (A.astype(float) + A.T) / 2, np.ones(250)
        assert error(quadopt.solve(form(A), b, "cholesky").w, np.linalg.solve(symmetric, b)) < 1e-11


def laplacian(side):
    A = grid(side).toarray()
    return A - np.diag(A.sum(axis=1))


@pytest.mark.parametrize(
    "solver", ["auto", "cholesky", Cholesky("mixed"), "cg", ConjugateGradient(None), "gd"], ids=str
)
@pytest.mark.parametrize(
    "A",
    [np.diag([2.0, -1]), grid(8).toarray() - np.eye(64), laplacian(7), 0.1 * laplacian(20)],
    ids=["diagonal", "shifted", "laplacian", "rounded laplacian"],
)
def test_no_minimum_is_refused(form, A, solver):
    with pytest.raises(NotPositiveDefiniteError):
        quadopt.solve(form(A), np.ones(len(A)), solver)


@pytest.mark.parametrize("seed", range(20))
def test_cholesky_refuses_a_singular_matrix_even_for_a_consistent_b(form, seed):
    G = np.random.default_rng(seed).standard_normal((11, 12))
    with pytest.raises(NotPositiveDefiniteError):
        quadopt.solve(form(G.T @ G), G[0], "cholesky")


@pytest.mark.parametrize("penalty", [1e12, 1e20, 1e30])
@pytest.mark.parametrize("solver", ["auto", "cg", "cholesky"])
def test_boundary_penalty_does_not_hide_the_free_unknowns(form, solver, penalty):
    x, y = np.divmod(np.arange(2500), 50)
    edge = (x % 49 == 0) | (y % 49 == 0)
    harmonic = 1.0 + x + 2 * y + x * y / 10  # which the five-point stencil reproduces exactly
    A = grid(50).toarray() + np.diag(penalty * edge)
    w = quadopt.solve(form(A), penalty * edge * harmonic, solver).w
    assert error(w[~edge], harmonic[~edge]) < 1e-8


@pytest.mark.parametrize("solver", ["auto", "cg", "cholesky"])
def test_float32_input_gets_float64_accuracy(form, solver):
    A, i = grid(1000, 1).toarray().astype(np.float32), np.arange(1, 1001)
    w = quadopt.solve(form(A), np.ones(1000, np.float32), solver).w
    assert w.dtype == np.float64
    assert error(w, i * (1001 - i) / 2) < 1e-10


@pytest.mark.parametrize("solver", ["cg", "cholesky"])
def test_an_unattainable_tol_says_what_is_attainable(rng, form, solver):
    with pytest.raises(ConvergenceError, match=r"tol of \de-0[6-9] is attainable"):
        quadopt.solve(form(spd(rng, 20, 1e10)), rng.standard_normal(20), solver, tol=1e-10)


@pytest.mark.parametrize("solver", ["auto", "cholesky", Cholesky("mixed"), "cg", "gd"], ids=str)
@pytest.mark.parametrize(
    ("a", "size"), [(1, 0), (1, 1e-170), (1e150, 1), (1e-150, 1), (1e150, 1e170)]
)
def test_extreme_sizes(rng, form, solver, a, size):
    A, b = spd(rng, 10), rng.standard_normal(10)
    w = quadopt.solve(form(a * A), size * b, solver).w
    assert error(w, np.linalg.solve(A, b) * (size / a)) < 1e-10


@pytest.mark.parametrize("solver", ["auto", "cholesky", Cholesky("mixed"), "cg"], ids=str)
def test_badly_scaled_rows_and_columns(rng, form, solver):
    A, b, s = spd(rng, 30), rng.standard_normal(30), np.geomspace(1e-8, 1e8, 30)
    w = quadopt.solve(form(A * np.outer(s, s)), s * b, solver).w
    assert error(w, np.linalg.solve(A, b) / s, s) < 1e-11


@pytest.mark.parametrize("tol", [None, 1e-10])
def test_the_last_allowed_step_counts(form, tol):
    A, solver = form(np.diag([1.0, 2, 3])), ConjugateGradient(None)
    assert quadopt.solve(A, np.ones(3), solver, tol=tol, max_iter=3).converged
    for max_iter in (0, 2):
        with pytest.raises(ConvergenceError, match=f"max_iter={max_iter}") as caught:
            quadopt.solve(A, np.ones(3), solver, tol=tol, max_iter=max_iter)
        assert caught.value.solution.iterations == max_iter


def test_labels_in_another_order_are_refused():
    A = pd.DataFrame([[4, 1], [1, 3]], ["a", "b"], ["a", "b"])
    b = pd.Series([1, 2], ["a", "b"])
    problem = quadopt.QuadraticProblem(A, b)
    assert error(quadopt.solve(A, pd.Series([1, 2])).w, np.array([1, 7]) / 11) < 1e-14
    for call in (
        lambda: quadopt.solve(A, b[::-1]),
        lambda: quadopt.solve(A, [1, 2], lower=b[::-1]),
        lambda: problem.with_rhs([0, 1]).with_rhs(b[::-1]),
        lambda: problem.with_matrix(A.iloc[::-1, ::-1]),
    ):
        with pytest.raises(ValueError, match="index differs"):
            call()


def test_a_point_load_solved_on_the_last_allowed_step_succeeds():
    A, b = grid(100, 1) + 2 * sparse.eye_array(100), np.eye(100)[50]
    whole = quadopt.solve(A, b, "cg")
    assert quadopt.solve(A, b, "cg", max_iter=whole.iterations).converged
    assert quadopt.solve(A, b, "cg", w0=whole.w, max_iter=0).converged


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_remedy_for_asymmetry_fits_its_cause(form):
    A = grid(5, 1).toarray()
    fixed = np.vstack([np.eye(5)[0], A[1:]])
    for matrix, advice in (fixed, "Row 0 holds only its diagonal"), (np.tril(A), "one triangle"):
        with pytest.raises(ValueError, match=advice) as caught:
            quadopt.solve(form(matrix), np.ones(5))
        assert "A.T" not in str(caught.value)
