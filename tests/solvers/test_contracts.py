"""What every solver must do, and what the loop owes to any solver."""

from itertools import islice

import numpy as np
import pytest
import scipy.linalg
from scipy.sparse.linalg import LinearOperator, aslinearoperator, splu

import quadopt
from quadopt import Cholesky, ConjugateGradient, ConvergenceError, GradientDescent
from quadopt.linalg.given import as_operator
from tests.helpers import error, grid, spd

SOLVERS = [
    Cholesky(),
    Cholesky("mixed"),
    ConjugateGradient(),
    GradientDescent(),
    GradientDescent(momentum=True),
]


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
@pytest.mark.parametrize("shape", [(), (2,)])
def test_steps_approach_the_answer_through_the_public_protocol(rng, solver, shape):
    matrix, w = spd(rng, 20, 10), rng.standard_normal((20, *shape))
    A, b = as_operator(matrix), matrix @ w
    b.flags.writeable = False
    assert isinstance(solver, quadopt.Solver)
    for step in islice(solver.steps(A, solver.prepare(A), b), 80):
        assert isinstance(step, np.ndarray | quadopt.Step)
        if isinstance(step, quadopt.Step):
            np.testing.assert_allclose(step.r, b - matrix @ step.w, atol=1e-12)
        last = np.asarray(step)
    assert error(last, w) < 1e-5


class SuperLU:
    name = "cg"  # which must earn it nothing

    def prepare(self, A):
        return splu(A.tosparse().tocsc())

    def steps(self, A, prepared, b):
        yield prepared.solve(b)


def test_a_users_solver_reads_a_large_sparse_matrix():
    A = grid(300)
    assert error(quadopt.solve(A, A @ np.ones(90_000), SuperLU()).w, np.ones(90_000)) < 1e-10


def test_a_name_earns_no_step_budget():
    class Creeping(SuperLU):
        def steps(self, A, prepared, b):
            w = 0 * b
            while True:
                yield (w := w + 0.005 * (b - A @ w))

    assert quadopt.solve([[1.0]], [1.0], Creeping(), tol=1e-8).iterations > 2000


@pytest.mark.parametrize("order", [5, 300])
def test_a_subclass_is_run_as_itself(rng, order):
    calls = []

    class Counting(Cholesky):
        def __init__(self):
            super().__init__("auto")

        def prepare(self, A):
            calls.append(self.precision)
            return super().prepare(A)

    quadopt.solve(spd(rng, order), np.ones(order), Counting())
    assert calls == ["double"]


def test_check_changes_only_whether_a_failure_is_raised(rng):
    A, (X, y) = spd(rng, 8, 1e7), np.hsplit(rng.standard_normal((400, 8)), [3])
    for call in (
        lambda **k: quadopt.solve(A, np.ones(8), **k),
        lambda **k: quadopt.ridge(X, y, 0, **k).solution,
        lambda **k: quadopt.ridge(X, y, [[1, 2, 3, 4, 5]], **k).solution,
    ):
        one, other = call(), call(check=False)
        assert (one.solver, one.reason, one.w.tobytes()) == (
            other.solver,
            other.reason,
            other.w.tobytes(),
        )


@pytest.mark.parametrize(
    ("step", "momentum", "limit"), [(1.5, True, 4 / 3), (2.5, True, 4 / 3), (2.5, False, 2)]
)
def test_a_diverging_step_is_told_the_true_limit(rng, step, momentum, limit):
    with pytest.raises(ConvergenceError, match="at most") as caught:
        quadopt.solve(spd(rng, 30, 1e3) / 1e3, np.ones(30), GradientDescent(step, momentum))
    assert limit - 0.01 < float(str(caught.value).split("at most ")[1].split(". ")[0]) < step


def test_the_tol_said_to_be_attainable_is(rng):
    A, b = spd(rng, 20, 1e10), rng.standard_normal(20)
    reached = quadopt.solve(A, b, tol=0, check=False)
    said = float(reached.reason.split("tol of ")[1].split()[0])
    assert reached.residual < said <= 4 * reached.residual
    assert quadopt.solve(A, b, tol=said).converged


def test_a_float32_operator_is_named():
    A = grid(50).astype(np.float32)
    single = LinearOperator(A.shape, lambda v: A @ v.astype(np.float32), dtype=float)
    with pytest.raises(ConvergenceError, match="only float32's digits"):
        quadopt.solve(single, np.ones(2500))


def test_a_preconditioner_that_is_not_symmetric_is_named(rng):
    skew = np.triu(rng.standard_normal((100, 100)), 1)
    with pytest.raises(ConvergenceError, match="preconditioner is not symmetric"):
        quadopt.solve(
            spd(rng, 100, 1e4), np.ones(100), ConjugateGradient(np.eye(100) + skew - skew.T)
        )


def test_auto_forms_a_matrix_free_operator_that_defeats_cg(rng):
    units = 10 ** rng.uniform(-6, 6, 80)
    A, w = spd(rng, 80) * np.outer(units, units), rng.standard_normal(80) / units
    solution = quadopt.solve(aslinearoperator(A), A @ w)
    assert solution.solver == "cholesky" and error(solution.w, w, units) < 1e-11


@pytest.mark.parametrize("bounds", [{}, {"lower": 0}])
def test_a_solver_may_overwrite_b(rng, bounds):
    class Overwriting(SuperLU):
        def steps(self, A, prepared, b):
            yield scipy.linalg.lu_solve(scipy.linalg.lu_factor(np.asarray(A)), b, overwrite_b=True)

    A, b = spd(rng, 80), rng.standard_normal(80)
    assert (
        error(quadopt.solve(A, b, Overwriting(), **bounds).w, quadopt.solve(A, b, **bounds).w)
        < 1e-10
    )


def test_a_solver_that_gets_nowhere_is_neither_excused_nor_helped(rng):
    class Idle(SuperLU):
        def steps(self, A, prepared, b):
            yield 1e-9 * b

    with pytest.raises(ConvergenceError, match="far from the answer"):
        quadopt.solve(spd(rng, 10), np.ones(10), Idle())
