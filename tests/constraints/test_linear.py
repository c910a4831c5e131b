from itertools import product

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, sparse
from scipy.optimize import LinearConstraint, isotonic_regression, linear_sum_assignment, nnls
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import quadopt
from quadopt import QuadraticProblem
from tests.campaign import constrained
from tests.campaign.common import OUTCOMES
from tests.helpers import error, exact_solve, fractions, regression, spd
from tests.linalg.test_null_space import neumann
from tests.programs import error_of, maros_meszaros, portfolio


@pytest.fixture(params=["updating", "dense interior", "sparse interior"])
def method(request, monkeypatch):
    if request.param != "updating":
        monkeypatch.setattr("quadopt.constraints.methods.MOST_UPDATED", 0)
    if request.param == "sparse interior":
        monkeypatch.setattr("quadopt.constraints.saddle._SMALL", 0)
        monkeypatch.setattr("quadopt.constraints.saddle._FULL", 1e9)


def random_problem(seed, d, m):
    rng = np.random.default_rng(seed)
    C, inside = rng.standard_normal((m, d)), rng.random(d)
    lo, hi = C @ inside + rng.choice([0.1, 1, np.inf], (2, m)) * [[-1], [1]]
    equal = np.arange(m) < rng.integers(min(d, m + 1))
    lo[equal] = hi[equal] = (C @ inside)[equal]
    return spd(rng, d), 30 * rng.standard_normal(d), C, lo, hi


@given(seed=st.integers(0, 2**32), d=st.integers(1, 15), m=st.integers(1, 20))
def test_agrees_with_cvxpy(method, seed, d, m):
    A, b, C, lo, hi = random_problem(seed, d, m)
    solution = quadopt.solve(A, b, lower=0, constraints=(C, lo, hi))
    w = cp.Variable(d)
    limits = [w >= 0, C @ w >= lo.clip(-1e4), C @ w <= hi.clip(max=1e4)]
    model = cp.Problem(cp.Minimize(cp.quad_form(w, A) / 2 - b @ w), limits)
    model.solve(solver="CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11)
    assert abs(solution.w - w.value).max() < 1e-5
    assert solution.objective == pytest.approx(model.value, abs=1e-6)
    assert error_of(A, b, solution, lower=0, constraints=(C, lo, hi)) < 1e-14


@given(seed=st.integers(0, 2**32), d=st.integers(1, 3), m=st.integers(1, 4))
def test_agrees_with_enumeration_in_exact_arithmetic(method, seed, d, m):
    A, b, C, lo, hi = random_problem(seed, d, m)
    optima = []
    for sides in map(np.array, product([-1, 0, 1], repeat=m)):
        held, values = sides != 0, np.where(sides > 0, hi, lo)[sides != 0]
        if held.sum() <= d and np.isfinite(values).all():
            K = np.block([[A, C[held].T], [C[held], np.zeros((held.sum(),) * 2)]])
            x = exact_solve(fractions(K), fractions(np.append(b, values)))
            level = C @ x[:d]
            if np.all(held | ((lo <= level) & (level <= hi))) and np.all(sides[held] * x[d:] >= 0):
                optima.append(x[:d])
    assert error(quadopt.solve(A, b, constraints=(C, lo, hi)).w, optima[0]) < 1e-13


def test_maros_meszaros(data):
    errors = []
    for path in sorted(data.glob("qp/maros_meszaros/*.mat")):
        A, b, limits = maros_meszaros(path)
        errors.append(error_of(A, b, quadopt.solve(A, b, **limits), **limits))
    assert len(errors) == 68 and max(errors) < 1e-9 and np.median(errors) < 1e-13


def test_redundant_repeated_and_empty_rows(method):
    C = [[1, 1, 1], [2, 2, 2], [1, 1, 1], [0, 0, 0], [3, 3, 3]]
    rows = C, [1, 2, 1, -1, -np.inf], [1, np.inf, 1, 1, 3]
    assert (
        error(quadopt.solve(np.eye(3), [1, 2, 3], constraints=rows).w, [-2 / 3, 1 / 3, 4 / 3])
        < 1e-14
    )


@pytest.mark.parametrize("unit", [1e5, 1, 1e-7])
@pytest.mark.parametrize("far", [np.inf, 1e8, 1e20])
def test_a_simplex_in_any_units(method, unit, far):
    rows = [(np.ones(4), 1, 1), ([1, -1, 0, 0], -far, far)]
    b = unit * np.array([0.9, 0.5, -1, 0.1])
    solution = quadopt.solve(unit * np.eye(4), b, lower=0, upper=far, constraints=rows)
    assert solution.w == pytest.approx([0.7, 0.3, 0, 0], abs=1e-15) and not solution.w[2:].any()
    assert solution.multipliers == pytest.approx([0.2 * unit, 0])
    assert solution.bound_multipliers == pytest.approx(unit * np.array([0, 0, -1.2, -0.1]))


def test_a_far_limit_that_is_real(method):
    assert quadopt.solve([[0.0]], [1], lower=-1, upper=1e20).w == 1e20
    assert quadopt.solve([[1e-12]], [1], constraints=([1], -1, 1e9)).w == pytest.approx(1e9)


@pytest.mark.parametrize("gap", [1, 1e-6])
def test_infeasible_rows_are_named_and_proved(method, gap):
    C = np.array([[1.0, 1, 0], [1, -1, 5], [0, 1, 0]])
    rows = C, [-np.inf, -9, 0.5], [1 - gap, 9, np.inf]
    with pytest.raises(quadopt.InfeasibleError, match=r"conflict: 0, 2, with .*: 0\.") as caught:
        quadopt.solve(np.eye(3), np.ones(3), lower=[0.5, -9, -9], constraints=rows, check=False)
    assert caught.value.certificate == pytest.approx([1, 0, -1])
    assert caught.value.bound_certificate == pytest.approx([-1, 0, 0])


def test_unbounded_and_indefinite_are_told_apart(method):
    with pytest.raises(quadopt.NotPositiveDefiniteError, match="unbounded") as caught:
        quadopt.solve(neumann(6, 6), np.ones(36), lower=0)
    assert caught.value.certificate == pytest.approx(np.ones(36))
    for form in np.array, sparse.csr_array:
        with pytest.raises(quadopt.NotPositiveDefiniteError, match="indefinite"):
            quadopt.solve(
                form([[1, 1.001], [1.001, 1]]), [1, 1], lower=0, constraints=([1, 1], 1, 1)
            )


@pytest.mark.parametrize("change", ["none", "riskless", "twins"])
def test_minimum_variance_with_a_singular_covariance(rng, change):
    returns = 0.01 * (rng.standard_normal((250, 500)) + rng.standard_normal((250, 1)))
    returns[:, 0] = {"none": returns[:, 0], "riskless": 1e-4, "twins": returns[:, 1]}[change]
    A, limits = np.cov(returns.T), {"lower": 0, "constraints": (np.ones(500), 1, 1)}
    w = quadopt.solve(A, np.zeros(500), **limits).w
    assert w.min() == 0 and w.sum() == pytest.approx(1, abs=1e-15)
    assert (A @ w).min() >= w @ A @ w - 1e-18  # no asset would lower the variance


@pytest.mark.parametrize("solver", ["auto", "cholesky", "cg"])
def test_a_semidefinite_matrix_with_bounds(rng, solver):
    A, b = neumann(50, 50), np.full(2500, -1.0)
    pinned = np.where(np.arange(2500) == 7, 0, np.inf)
    for limits in {"lower": -pinned, "upper": pinned}, {"lower": np.sin(np.arange(2500) / 99)}:
        assert error_of(A, b, quadopt.solve(A, b, solver, **limits), **limits) < 1e-12
    S, y = rng.standard_normal((96, 200)) + 0.3, rng.standard_normal(96)
    w = quadopt.solve(S.T @ S, S.T @ y, solver, lower=0).w
    assert np.linalg.norm(S @ w - y) == pytest.approx(nnls(S, y)[1], rel=1e-9)


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_synthetic_control(rng, unit):
    X = unit * (5e4 + 1e3 * rng.standard_normal((19, 38)).cumsum(axis=0))
    y = X[:, :3] @ [0.5, 0.3, 0.2] + unit * 900 * rng.standard_normal(19)
    w = quadopt.ridge(X, y, 0, lower=0, constraints=(np.ones(38), 1, 1)).coef
    heavy = nnls(np.vstack([(X - y[:, None]) / unit, np.full(38, 1e4)]), np.append(0 * y, 1e4))[0]
    assert np.array_equal(w == 0, heavy == 0) and error(w, heavy / heavy.sum()) < 1e-10


def test_a_long_monotone_fit_stays_sparse(rng):
    n = 30_000
    y, steps = np.linspace(0, 3, n) + rng.standard_normal(n), sparse.eye_array(n, format="csr")
    fit = quadopt.ridge(steps, y, 0, constraints=(steps[1:] - steps[:-1], 0, np.inf))
    assert error(fit.coef, isotonic_regression(y).x) < 1e-11


def test_every_form_of_constraints(rng):
    A, b, C, lo, hi = random_problem(1, 6, 5)
    w = quadopt.solve(A, b, constraints=(C, lo, hi)).w
    forms = [
        LinearConstraint(C, lo, hi),
        (sparse.coo_array(C), list(lo), pd.Series(hi)),
        [
            LinearConstraint(sparse.csr_matrix(C[:2]), lo[:2], hi[:2]),
            (C[2:].tolist(), lo[2:], hi[2:]),
        ],
        tuple(zip(C, lo, hi)),
        [(C, lo, None), (C, None, hi)],
    ]
    for form, matrix in product(forms, [A, sparse.csr_array(A), aslinearoperator(A)]):
        assert error(quadopt.solve(matrix, b, constraints=form).w, w) < 1e-12
    assert quadopt.solve(A, b, constraints=[]).multipliers is None


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (([1, 1, 1], 0, 1), r"shape \(m, 2\)"),
        (([[1, np.nan]], 0, 1), "row 0, column 1 is NaN"),
        ((np.eye(2), [0, 2], 1), "cross at row 1"),
        ((np.eye(2), [0, np.nan], 1), "row 1 is nan"),
        ((np.eye(2), np.inf, np.inf), "use -inf"),
        ((np.eye(2), [0, 0, 0], 1), "Each limit"),
        ({"type": "eq"}, "LinearConstraint"),
    ],
)
def test_bad_constraints_are_named(rows, message):
    with pytest.raises((ValueError, TypeError), match=message):
        QuadraticProblem(np.eye(2), [1, 1], constraints=rows)


def test_the_rest_of_the_interface(method, rng):
    A, b, limits = portfolio(rng, 60)
    problem = QuadraticProblem(A, b, **limits)
    seen = []
    solution = problem.solve(callback=seen.append)
    assert len(seen) == solution.iterations == len(solution.history.residual) - 1
    assert np.array_equal(solution.active == -1, solution.w == 0)
    assert problem.objective(solution.w) == pytest.approx(solution.objective)
    assert problem.solve(w0=solution.w).iterations == 1 and problem.solve(tol=1e-4).residual <= 1e-4
    with pytest.raises(quadopt.ConvergenceError, match="max_iter=0"):
        problem.solve(max_iter=0)
    with pytest.raises(ValueError, match="need a factor"):
        problem.solve("cg")

    both = problem.with_rhs(np.column_stack([2 * b, b])).solve()
    assert error(both.w[:, 1], solution.w) < 1e-12 and both.multipliers.shape == (12, 2)
    assert error(problem.with_matrix(A / 2).solve().w, both.w[:, 0]) < 1e-12
    capped = problem.with_constraints(upper=0.03).solve()
    assert error_of(A, b, capped, upper=0.03, **limits) < 1e-14 and capped.w.max() == 0.03
    free = problem.with_constraints(None, lower=None).solve()
    assert error(free.w, np.linalg.solve(A, b)) < 1e-12

    rows = quadopt.compare(problem).rows
    assert [row.solver for row in rows] == ["auto", "scipy", "cvxpy"]
    assert rows[0].converged and all(row.error < 1e-3 for row in rows)


def test_ridge_with_constraints(rng):
    X, y = regression(rng, 50, 3, k=2)
    frame, row = pd.DataFrame(X, columns=list("abc")), pd.Series({"c": 0, "a": 1, "b": -1})
    fit = quadopt.ridge(frame, y, [[1.0, 3.0]], fit_intercept=True, constraints=(row, 0, 0))
    merged = np.column_stack([X[:, 0] + X[:, 1], X[:, 2]])
    plain = quadopt.ridge(merged, y[:, 1], [6.0, 3.0], fit_intercept=True)
    assert error(fit.coef[:, 1], plain.coef[[0, 0, 1]]) < 1e-12
    assert fit.intercept[1] == pytest.approx(plain.intercept)
    problem = quadopt.ridge_problem(frame, y, 3.0, fit_intercept=True, constraints=(row, 0, 0))
    assert error(problem.solve().w[:, 1], fit.coef[:, 1]) < 1e-12
    with pytest.raises(ValueError, match="binds"):
        fit.summary(frame, y)
    wide = quadopt.ridge(X[:2], y[:2], 0, constraints=(np.ones(3), -1e3, 1e3))
    assert error(wide.coef, np.linalg.pinv(X[:2]) @ y[:2]) < 1e-12


@pytest.mark.parametrize("seed", [0, 8, 9])
@pytest.mark.parametrize("rows", [60, 400])
def test_smooth_non_negative_fits(seed, rows):
    rng = np.random.default_rng(seed)
    X = np.exp(-np.linspace(0, 5, rows)[:, None] * np.geomspace(0.05, 50, 300))
    y = X[:, [90, 150, 210]].sum(axis=1) + 0.01 * rng.standard_normal(rows)
    fit = quadopt.ridge(X, y, 0, lower=0)
    assert error(X @ fit.coef, X @ nnls(X, y, maxiter=9999)[0]) < 1e-10
    assert fit.solution.iterations < 30


def test_matrix_free_bounds_take_few_products(rng):
    products = []

    def times(v):
        products.append(None)
        return ndimage.gaussian_filter(v.reshape(80, 80), 2.5, mode="wrap").ravel() + 0.01 * v

    b = times(1.0 * (ndimage.gaussian_filter(rng.standard_normal((80, 80)), 3) > 0).ravel())
    b += 0.003 * rng.standard_normal(6400)
    w = quadopt.solve(LinearOperator((6400, 6400), times, dtype=float), b, lower=0, upper=1).w
    assert len(products) < 400 and abs(w - (w + b - times(w)).clip(0, 1)).max() < 1e-13


def test_huge_costs_hide_no_small_ones():
    k, rng = 70, np.random.default_rng(1)
    each, every = sparse.eye_array(k), np.ones((1, k))
    C = sparse.vstack([sparse.kron(each, every), sparse.kron(every, each)])
    costs = np.where(rng.random((k, k)) < 0.5, 1e12, np.subtract.outer(range(k), range(k)) ** 2)
    w = quadopt.solve(
        sparse.csr_array((k * k, k * k)), -costs.ravel(), lower=0, constraints=(C, 1, 1)
    ).w
    assert costs.ravel() @ w == pytest.approx(costs[linear_sum_assignment(costs)].sum())


@pytest.mark.parametrize("seed", range(6))
def test_no_drift_along_an_unbounded_set_of_minimisers(seed):
    rng = np.random.default_rng(seed)
    C = 1.0 * rng.integers(-3, 4, (135, 450)) * (rng.random((135, 450)) < 0.01)
    w, held = rng.standard_normal(450) * (rng.random(450) < 0.6), rng.random(135) < 0.5
    b = C.T @ (held * rng.random(135)) - (w == 0) * rng.random(450) * (rng.random(450) < 0.6)
    rows = C, -np.inf, C @ w + ~held
    found = quadopt.solve(
        np.zeros((450, 450)), b, lower=np.where(w, -np.inf, 0), constraints=rows
    ).w
    assert b @ found == pytest.approx(b @ w, abs=1e-8) and np.all(C @ found <= rows[2] + 1e-8)


def test_a_singular_float32_covariance(rng):
    R = rng.standard_normal((20, 100)).astype(np.float32)
    solution = quadopt.solve(R.T @ R, np.zeros(100), lower=0, constraints=(np.ones(100), 1, 1))
    assert abs(R @ solution.w).max() < 1e-5 and "float32" in solution.reason


def test_limits_in_another_order_are_refused():
    C = pd.DataFrame(np.eye(2), ["r", "s"])
    with pytest.raises(ValueError, match="hi's index differs"):
        quadopt.solve(np.eye(2), [1, 1], constraints=(C, 0, pd.Series({"s": 1, "r": 2})))


@pytest.mark.parametrize(
    "seed",
    [
        125,
        495,
        1120,
        1182,
        2359,
        2777,
        2880,
        2944,
        4644,
        5870,
        7352,
        102923,
        105262,
        105701,
        301895,
        306556,
    ],
)
def test_no_optimum_is_proved_behind_dust_far_limits_and_huge_multipliers(seed):
    before = OUTCOMES.total()
    constrained.hopeless(np.random.default_rng(seed))
    assert OUTCOMES.total() > before


@pytest.mark.parametrize("seed", [2423, 3271, 4988, 10713, 13594])
def test_far_limits_and_flat_directions_do_not_hide_an_optimum(seed):
    before = OUTCOMES.total()
    constrained.solvable(np.random.default_rng(seed))
    assert OUTCOMES.total() > before


@pytest.mark.parametrize("tol", [1e-3, 1e-6])
def test_a_tol_never_passes_a_problem_with_no_minimum(tol):
    with pytest.raises(quadopt.NotPositiveDefiniteError, match="unbounded"):
        quadopt.solve(np.ones((2, 2)), [1, 1 - 10 * tol], constraints=([1, 1], 0, 5), tol=tol)
    rows = np.ones((2, 2)), [1, -np.inf], [np.inf, 1 - tol / 10]
    with pytest.raises(quadopt.InfeasibleError):
        quadopt.solve([[2, 1], [1, 2]], [1, 1], constraints=rows, tol=tol)


def test_the_reason_claims_no_request_that_was_not_made():
    assert "requested" not in quadopt.solve([[2, 1], [1, 2]], [1, -1], lower=0).reason


@pytest.mark.parametrize("huge", [1e9, 1e13, 1e18])
@pytest.mark.parametrize("seed", range(4))
def test_a_huge_independent_part_hides_nothing(method, huge, seed):
    rng = np.random.default_rng(seed)
    A, b, lower = spd(rng, 6, 10), rng.standard_normal(6), [huge, -np.inf, 0, 0, 0, 0]
    A[:2, 2:] = A[2:, :2] = 0
    budget = np.array([0, 0, 1, 1, 1, 1.0])
    alone = quadopt.solve(A[2:, 2:], b[2:], lower=0, constraints=(np.ones(4), 1, 1))
    whole = quadopt.solve(A, b, lower=lower, constraints=(budget, 1, 1))
    assert whole.w[0] == huge and error(whole.w[2:], alone.w) < 1e-11
    assert whole.multipliers == pytest.approx(alone.multipliers, rel=1e-9)
    with pytest.raises(quadopt.InfeasibleError, match="conflict: 0"):
        upper = np.where(budget, 0.2, np.inf)
        quadopt.solve(A, b, lower=lower, upper=upper, constraints=(budget, 1, 1))


def test_an_empty_row_with_a_limit_of_rounding_is_no_conflict(method):
    C, hi = np.array([[0, 0, 0], [0, 0, 1.0], [1, 1, 0]]), [-3e-17, 1e-6, 1]
    solution = quadopt.solve(np.eye(3), [1, 1, 1e-5], lower=0, constraints=(C, -np.inf, hi))
    assert solution.w == pytest.approx([0.5, 0.5, 1e-6], rel=1e-12)
