from functools import partial

import numpy as np
import pytest
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, cg, gmres

import quadopt
from quadopt import GradientDescent, QuadraticProblem, compare
from tests import exact
from tests.helpers import error, grid, regression, spd
from tests.solvers.test_methods import Richardson


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, aslinearoperator])
def test_every_default_row_is_judged_against_the_true_answer(rng, form):
    A, b = spd(rng, 12), rng.standard_normal((12, 2))
    rows = compare(QuadraticProblem(form(A), b)).rows
    assert [row.solver for row in rows] == [
        "cholesky", "cg", "cg, no Jacobi", "gd", "scipy", "scipy-cg", "cvxpy",
    ]  # fmt: skip
    for row in rows:
        assert row.converged, row.message
        assert error(row.solution.w, np.linalg.solve(A, b)) < 1e-8


def test_a_ridge_problem_compares(rng):
    problem = quadopt.ridge_problem(*regression(rng, 40, 4, spread=0.2), 1.0, fit_intercept=True)
    assert all(row.converged for row in compare(problem, tol=1e-7).rows)


def test_a_false_success_is_caught():
    penalty = 1e30 * (np.arange(100) < 10)
    problem = QuadraticProblem(grid(10) + sparse.diags_array(penalty), penalty)
    ours, theirs = compare(problem, ["cg", "scipy-cg"]).rows
    assert ours.converged
    assert not theirs.converged
    assert theirs.residual < 1e-12 < 0.1 < theirs.error


def test_failures_are_rows():
    report = compare(QuadraticProblem(np.diag([2.0, -1]), [1, 1]))
    assert not any(row.converged for row in report.rows)
    assert "NotPositiveDefiniteError" in report.rows[0].message
    broken = Richardson("not a number")
    rows = compare(QuadraticProblem(grid(3), np.ones(9)), [GradientDescent(9.0), broken, "cg"]).rows
    assert [row.converged for row in rows] == [False, False, True]
    assert rows[0].solver == "gd(step=9.0)"
    assert "diverges" in rows[0].message


def test_no_run_reuses_a_factor(rng, monkeypatch):
    problem = QuadraticProblem(spd(rng, 5), np.ones(5))
    problem.solve()
    calls, factorise = [], scipy.linalg.lapack.dpotrf
    monkeypatch.setattr(scipy.linalg.lapack, "dpotrf", lambda *a: calls.append(1) or factorise(*a))
    compare(problem, ["cholesky", "auto"])
    assert len(calls) >= 5  # the reference, and at least two runs a row


def test_labels_stay_text():
    label = r"_<b>$\oops$"
    report = compare(QuadraticProblem(grid(3), np.ones(9)), {label: "cg"})
    assert label in str(report)
    assert "<b>" not in report._repr_html_()
    ax = report.plot()
    ax.figure.canvas.draw()
    assert ax.get_legend().get_texts()[0].get_text() == label


def test_cholesky_is_not_its_own_reference(rng):
    A = spd(rng, 100, 1e10)
    (row,) = quadopt.compare(quadopt.QuadraticProblem(A, np.ones(100)), ["cholesky"]).rows
    true = error(row.solution.w, exact.solve(A, np.ones(100)), np.sqrt(A.diagonal()))
    assert row.error == pytest.approx(true, rel=0.01, abs=1e-16) and row.error > 0


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # gmres wants a callback_type
def test_functions_are_back_ends(rng):
    A, b = spd(rng, 20), rng.standard_normal(20)

    def vandal(A, b):
        w = np.linalg.solve(A, b)
        A[:], b[:] = 0, 0
        return w[:, None]

    solvers = [vandal, partial(cg, rtol=1e-13), cg, gmres, lambda A, b: b[:3], lambda A, b: b]
    rows = compare(QuadraticProblem(A, b), solvers).rows
    assert [row.solver for row in rows] == [
        "vandal",
        "cg",
        "cg (2)",
        "gmres",
        "<lambda>",
        "<lambda> (2)",
    ]
    assert [row.converged for row in rows] == [True, True, False, True, False, False]
    assert A.any() and "shape (3,)" in rows[4].message and "error is above" in rows[5].message
    assert len(rows[0].curve.steps) == 2 and len(rows[1].curve.steps) == rows[1].iterations + 1


def test_a_function_is_given_the_limits_that_it_names():
    def clipped(A, b, lower, upper):
        return np.clip(b / A.diagonal(), lower, upper)

    problem = QuadraticProblem(sparse.diags_array([1.0, 2.0]), [-1, 4], lower=0)
    knows, blind = compare(problem, [clipped, np.linalg.solve]).rows
    assert knows.converged and "['lower', 'upper']" in blind.message


def test_any_of_cvxpys_solvers(rng):
    problem = QuadraticProblem(spd(rng, 5), np.ones(5))
    rows = compare(problem, ["cvxpy:OSQP", "cvxpy:scs"], tol=1e-3).rows
    assert all(row.converged and row.iterations > 1 for row in rows)
    with pytest.raises(ValueError, match="CLARABEL"):
        compare(problem, ["cvxpy:nothing"])


def test_curves_hold_true_values(rng):
    A, b, iterates = spd(rng, 30, 1e9), rng.standard_normal(30), [np.zeros(30)]
    problem, solver, w = QuadraticProblem(A, b), quadopt.ConjugateGradient(None), exact.solve(A, b)
    problem.solve(solver, tol=1e-15, callback=iterates.append, check=False)
    curve = compare(problem, [solver], tol=1e-15).rows[0].curve
    assert len(curve.steps) > 60 and np.all(np.diff(curve.seconds) >= 0)
    for step, _, residual, distance, excess in list(zip(*curve[:5]))[:-1]:
        gap = iterates[step] - w
        assert residual == pytest.approx(
            np.linalg.norm(b - A @ iterates[step]) / np.linalg.norm(b), 1e-3, 1e-8
        )
        assert distance == pytest.approx(error(iterates[step], w, np.sqrt(A.diagonal())), 1e-3)
        assert excess == pytest.approx(gap @ A @ gap / 2, 1e-3)


def test_an_accurate_answer_is_never_told_to_raise_max_iter(rng):
    problem = QuadraticProblem(spd(rng, 80, 10), np.ones(80))
    steps = problem.solve("cg").iterations
    (row,) = compare(problem, ["cg"], max_iter=int(0.7 * steps)).rows
    assert row.converged and not row.solution.converged and "max_iter" not in row.message
    assert "Raise max_iter" in compare(problem, ["cg"], max_iter=3).rows[0].message


def test_a_time_limit_keeps_the_row(rng):
    def forever(A, b, callback=print):
        while True:
            callback(b / 2)

    problem = QuadraticProblem(spd(rng, 50, 1e8), np.ones(50))
    for row in compare(problem, ["gd", forever], time_limit=0.02, max_iter=10**9).rows:
        assert not row.converged and "time_limit" in row.message
        assert row.iterations == row.curve.steps[-1] and np.isfinite(row.error)


@pytest.mark.parametrize("form", [sparse.csr_array, aslinearoperator, "singular"])
@pytest.mark.parametrize("side", [6, 46])
def test_the_condition_number(form, side):
    if form == "singular":
        step = quadopt.differences(side, 1)
        A = sparse.kronsum(step.T @ step, step.T @ step)
        problem = QuadraticProblem(A, A @ np.arange(side**2.0), null_space=np.ones(side**2))
        expected = 2 / np.tan(np.pi / (2 * side)) ** 2
    else:
        problem = QuadraticProblem(form(grid(side)), np.ones(side**2))
        expected = 1 / np.tan(np.pi / (2 * side + 2)) ** 2
    report = compare(problem, ["cg", "scipy-cg"])
    assert report.condition == pytest.approx(expected, 0.1) and "Condition" in str(report)
    assert all(row.converged for row in report.rows)


def test_a_suite_and_its_profile(capsys):
    problems = {f"$side {side}": QuadraticProblem(grid(side), np.ones(side**2)) for side in (3, 20)}
    problems["<saddle>"] = QuadraticProblem(np.diag([1.0, -1]), [1, 1])
    suite = compare(problems, ["cholesky", "cg"], max_iter=10, progress=True)
    frame = suite.to_frame()
    assert frame["converged"].tolist() == [True, True, True, False, False, False]
    assert frame.loc[("$side 3", "cg"), "seconds"] == suite["$side 3"].rows[1].seconds
    assert "2 of 3" in str(suite) and "<saddle>" not in suite._repr_html_()
    assert "solver" in capsys.readouterr().err
    direct, iterative = suite.plot(by="iterations").lines
    assert direct.get_ydata()[[0, -1]].tolist() == [2 / 3, 2 / 3]
    assert iterative.get_xydata()[:2].tolist() == [
        [1, 0],
        [suite["$side 3"].rows[1].iterations, 1 / 3],
    ]


def test_the_rates_bound_the_objective(rng):
    report = compare(
        QuadraticProblem(spd(rng, 60), np.ones(60)),
        ["gd", quadopt.ConjugateGradient(None)],
        tol=1e-6,
    )
    slow, fast, *rates = report.plot(y="objective", rates=True).lines
    for line, rate in zip((slow, fast), rates):
        bound = np.exp(np.interp(line.get_xdata(), rate.get_xdata(), np.log(rate.get_ydata())))
        assert np.all(line.get_ydata() <= 1.1 * bound)
    assert report.plot(y="error", x="seconds").get_xlabel() == "seconds"
    with pytest.raises(ValueError, match="two unknowns"):
        report.plot_path()


def test_paths_start_at_w0_and_end_at_the_minimum():
    problem = QuadraticProblem([[5, 3], [3, 2.6]], [2, 0.4], constraints=([1, -1], -np.inf, 1))
    ax = compare(problem, ["auto", "scipy"], w0=[-1, 2]).plot_path()
    for line in ax.lines[:2]:
        assert error(line.get_xydata()[-1], problem.solve().w) < 1e-8
    assert ax.lines[0].get_xydata()[0].tolist() == [-1, 2]


def test_a_function_starts_from_zero_and_may_require_its_callback():
    def halving(A, b, callback):
        for k in range(1, 60):
            callback(w := (1 - 0.5**k) * b)
        return w

    (row,) = compare(QuadraticProblem(np.eye(2), [2, 4]), [halving], w0=[9, 9]).rows
    assert row.converged and row.curve.iterates[:2].tolist() == [[0, 0], [1, 2]]
