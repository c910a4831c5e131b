"""The solvers and the loop that runs them."""

import pickle

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import quadopt
from quadopt import Cholesky, ConjugateGradient, GradientDescent, QuadraticProblem
from tests.helpers import cvxpy_minimum, error, grid, spd

SOLVERS = [
    "auto",
    "cholesky",
    Cholesky("mixed"),
    "cg",
    ConjugateGradient(None),
    "gd",
    GradientDescent(momentum=True),
    GradientDescent(preconditioner="jacobi"),
]
FORMS = [np.asarray, sparse.csr_array, aslinearoperator]


@pytest.mark.parametrize("solver", SOLVERS, ids=str)
@given(st.integers(0, 2**32), st.integers(1, 15), st.floats(1, 200), st.sampled_from(FORMS))
def test_agrees_with_cvxpy(solver, seed, order, condition, form):
    rng = np.random.default_rng(seed)
    A, b = spd(rng, order, condition), rng.standard_normal(order)
    assert error(quadopt.solve(form(A), b, solver).w, cvxpy_minimum(A, b)) < 1e-8


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("solver", SOLVERS, ids=str)
def test_columns_of_any_size_are_each_solved(rng, solver, form):
    A = spd(rng, 12)
    b = rng.standard_normal((12, 5)) * [1, 0, 1e-170, 1e150, 1]
    b[:, 4] = np.linalg.eigh(A)[1][:, 0]
    assert error(quadopt.solve(form(A), b, solver).w, np.linalg.solve(A, b)) < 1e-8


@pytest.mark.parametrize("solver", SOLVERS, ids=str)
def test_history_and_callback_follow_the_iterates(rng, solver):
    problem = QuadraticProblem(spd(rng, 10, 30), rng.standard_normal(10))
    seen = [rng.standard_normal(10)]
    solution = problem.solve(solver, w0=seen[0], callback=seen.append)
    assert len(seen) == solution.iterations + 1
    np.testing.assert_array_equal(seen[-1], solution.w)
    objectives = [0.5 * w @ problem.A @ w - problem.b @ w for w in seen]
    residuals = [np.linalg.norm(problem.gradient(w)) / np.linalg.norm(problem.b) for w in seen]
    np.testing.assert_allclose(solution.history.objective, objectives, atol=1e-10)
    np.testing.assert_allclose(solution.history.residual, residuals, atol=1e-12)
    assert solution.objective == pytest.approx(problem.objective(solution.w))


@pytest.mark.parametrize("solver", ["cg", "gd"])
def test_tol_is_a_relative_residual_for_every_column(rng, solver):
    A, b = grid(12), rng.standard_normal((144, 2)) * [1, 1e-9]
    solution = quadopt.solve(A, b, solver, tol=1e-4)
    residuals = np.linalg.norm(b - A @ solution.w, axis=0) / np.linalg.norm(b, axis=0)
    assert 1e-5 < residuals.max() == pytest.approx(solution.residual)
    assert solution.history.residual[-2] > 1e-4 >= solution.residual


def test_a_warm_start_at_the_answer_takes_no_step(rng):
    problem = QuadraticProblem(spd(rng, 20), rng.standard_normal(20))
    assert problem.solve("cg", w0=problem.solve().w).iterations == 0


def test_gradient_descent_is_the_textbook_method(rng):
    A, b = spd(rng, 5), rng.standard_normal(5)
    for step in (None, 0.01):
        w = np.zeros(5)
        for _ in range(4):
            r = b - A @ w
            w = w + (step or r @ r / (r @ A @ r)) * r
        solution = quadopt.solve(A, b, GradientDescent(step), max_iter=4, check=False)
        np.testing.assert_allclose(solution.w, w)


def test_momentum_needs_far_fewer_steps(rng):
    problem = QuadraticProblem(spd(rng, 30, 2000), rng.standard_normal(30))
    fast, slow = (problem.solve(GradientDescent(momentum=m)).iterations for m in (True, False))
    assert fast < slow / 8


@pytest.mark.parametrize("momentum", [False, True])
def test_a_diverging_step_is_reported(rng, momentum):
    with pytest.raises(quadopt.ConvergenceError, match=r"step 0\.05 diverges") as caught:
        quadopt.solve(spd(rng, 10), np.ones(10), GradientDescent(0.05, momentum))
    best = pickle.loads(pickle.dumps(caught.value)).solution
    assert not best.converged
    assert best.objective <= 0


@pytest.mark.parametrize("form", [*FORMS, lambda M: M.dot])
def test_the_users_preconditioner_is_applied(rng, form):
    A, b = spd(rng, 40, 1e4), rng.standard_normal((40, 2))
    solver = ConjugateGradient(form(np.linalg.inv(A)))
    assert quadopt.solve(A, b, solver, tol=1e-9).iterations == 1


def test_an_indefinite_preconditioner_is_refused():
    with pytest.raises(ValueError, match="preconditioner must be positive"):
        quadopt.solve(np.eye(2), [1, 2], ConjugateGradient(-np.eye(2)))


@pytest.mark.parametrize(
    ("condition", "word"), [(1e3, "refined"), (1e6, "refined"), (1e10, "float64")]
)
def test_float32_factor_gives_float64_accuracy_or_gives_way(rng, condition, word):
    A, b = spd(rng, 300, condition), rng.standard_normal(300)
    solution = quadopt.solve(A, b, Cholesky("mixed"))
    assert word in solution.reason
    assert error(solution.w, scipy.linalg.solve(A, b)) < max(1e-11, condition * 2e-16)


@pytest.mark.parametrize(
    ("order", "columns", "single"), [(1199, 1, False), (1200, 1, True), (1200, 13, False)]
)
def test_float32_is_chosen_only_where_it_pays(order, columns, single):
    solution = quadopt.solve(np.eye(order) + 0.001, np.ones((order, columns)))
    assert ("float32" in solution.reason) == single
    assert error(solution.w, np.full((order, columns), 1 / (1 + 0.001 * order))) < 1e-11


def test_with_rhs_reuses_the_factor(rng, monkeypatch):
    A, b = spd(rng, 30), rng.standard_normal((30, 2))
    problem = QuadraticProblem(A, np.ones(30))
    problem.solve()
    monkeypatch.delattr(scipy.linalg.lapack, "dpotrf")
    assert error(problem.with_rhs(b).solve().w, np.linalg.solve(A, b)) < 1e-11


@pytest.mark.parametrize("form", [np.array, np.float32, sparse.csr_array, sparse.coo_array])
@pytest.mark.parametrize("change", [1 + 1e-6, 1.3, 50, 1e-20])
def test_a_stale_factor_gives_no_false_success(rng, form, change):
    A, b = form(spd(rng, 30)), rng.standard_normal(30)
    problem = QuadraticProblem(A, b)
    problem.solve("cholesky")
    A *= change
    assert error(problem.solve("cholesky").w, np.linalg.solve(A @ np.eye(30), b)) < 1e-11


class Richardson:
    name = "richardson"

    def __init__(self, step):
        self.step = step

    def prepare(self, A):
        return self.step / np.linalg.norm(np.asarray(A), 2)

    def steps(self, A, step, b):
        w = np.zeros(b.shape)
        while True:
            w += step * (b - A @ w)
            yield w


def test_a_users_solver_is_run_and_judged(rng):
    A, b = spd(rng, 8, 10), rng.standard_normal(8)
    solution = quadopt.solve(A, b, Richardson(1.0), w0=np.ones(8))
    assert solution.solver == "richardson"
    assert error(solution.w, np.linalg.solve(A, b)) < 1e-8
    with pytest.raises(quadopt.ConvergenceError, match="diverged") as caught:
        quadopt.solve(A, b, Richardson(3.0))
    assert caught.value.solution.objective <= 0


def test_an_operator_may_overwrite_and_return_its_argument():
    def matvec(x):
        x *= np.arange(1, 6)
        return x

    A = LinearOperator((5, 5), matvec, dtype=float)
    assert error(quadopt.solve(A, np.ones((5, 2))).w[:, 1], 1 / np.arange(1, 6)) < 1e-8


def test_progress_shows_a_bar(capsys):
    quadopt.solve(grid(5), np.ones(25), "cg", progress=True)
    assert "residual" in capsys.readouterr().err


def test_a_matrix_too_large_to_form_is_refused():
    A = LinearOperator((10**6, 10**6), lambda x: x, dtype=float)
    with pytest.raises(MemoryError, match=r'GB.*solver="cg"'):
        quadopt.solve(A, np.ones(10**6), "cholesky")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"A": np.ones((2, 3))}, "A must be square"),
        ({"A": [[1, 0], [0]]}, "different lengths"),
        ({"A": [[1, np.inf], [np.inf, 1]]}, "A at row 0, column 1 is infinite"),
        ({"A": np.diag([1.0] * 99 + [np.nan])}, "A at row 99, column 99 is NaN"),
        ({"b": [1, 2, 3]}, r"b must have shape \(2,\)"),
        ({"b": [1, None]}, "b at row 1 is NaN, missing"),
        ({"solver": "lu"}, "solver must be one of"),
        ({"solver": Cholesky}, "instance"),
        ({"tol": -1}, "tol must be"),
        ({"max_iter": 1.5}, "max_iter must be an integer"),
        ({"w0": [1]}, "w0 must have"),
    ],
)
def test_bad_input_is_named(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        quadopt.solve(**{"A": np.eye(2), "b": [1, 2], **keywords})


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_any_change_in_place_is_checked_afresh(form):
    A = form([[1e30, 1], [1, 2]])
    problem = QuadraticProblem(A, [3, 3])
    problem.solve()
    A[0, 0] = 2
    assert error(problem.with_rhs([3, 3]).solve().w, np.ones(2)) < 1e-14
    A[0, 1] = 1.1
    with pytest.raises(ValueError, match="not symmetric"):
        problem.solve()


def test_an_answer_that_underflows_is_no_success():
    assert not quadopt.solve(1e200 * np.eye(2), [1e-200] * 2, check=False).converged


def test_a_wildly_large_start_is_shed(rng):
    A, b = spd(rng, 6), np.ones(6)
    assert error(quadopt.solve(A, b, "cg", w0=np.full(6, 1e100)).w, np.linalg.solve(A, b)) < 1e-8


def test_a_solver_that_yields_one_small_step_at_a_time(rng):
    class OneSweep(Richardson):
        def steps(self, A, step, b):
            return [step * b]

    A, b = spd(rng, 6, 20), np.ones(6)
    assert error(quadopt.solve(A, b, OneSweep(1.0)).w, np.linalg.solve(A, b)) < 1e-8


def test_the_users_preconditioner_follows_bounds_and_wide_ridge(rng):
    X, y = rng.standard_normal((4, 9)), rng.standard_normal(4)
    solver = ConjugateGradient(np.linalg.inv(X.T @ X + np.eye(9)))
    for lower in (None, 0):
        expected = quadopt.ridge(X, y, 1.0, lower=lower).coef
        assert error(quadopt.ridge(X, y, 1.0, lower=lower, solver=solver).coef, expected) < 1e-8
        assert (
            error(quadopt.solve(X.T @ X + np.eye(9), X.T @ y, solver, lower=lower).w, expected)
            < 1e-8
        )


def test_a_problem_pickles_after_multigrid():
    problem = QuadraticProblem(grid(9), np.ones(81))
    w = problem.solve(ConjugateGradient("amg")).w
    assert error(pickle.loads(pickle.dumps(problem)).solve().w, w) < 1e-8
