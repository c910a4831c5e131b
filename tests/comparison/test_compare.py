import numpy as np
import pytest
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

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
