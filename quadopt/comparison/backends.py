"""Other libraries' solvers, at their own defaults, as rows of a comparison."""

from collections.abc import Callable

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, cg, spsolve

from quadopt.errors import optional
from quadopt.inputs.arrays import dense
from quadopt.inputs.constraints import Constraints
from quadopt.inputs.controls import Controls
from quadopt.linalg.operators import DenseOperator
from quadopt.linalg.sparse.operator import SparseOperator
from quadopt.problem import Posed
from quadopt.types import Array, Matrix

# Each returns its answer and, if it iterates, how many steps it took.
Backend = Callable[[Posed, Controls], tuple[Array, int | None]]


def _matrix(problem: Posed) -> Matrix:
    A = problem.quadratic.A
    return A.matrix if isinstance(A, DenseOperator | SparseOperator) else np.asarray(A)


def _by_column(b: Array, solve: Callable[[int, Array], Array]) -> Array:
    columns = b.reshape(len(b), -1).T
    return np.column_stack([solve(*pair) for pair in enumerate(columns)]).reshape(b.shape)


def _limits(problem: Posed, j: int) -> list[Array]:
    return [side.reshape(len(side), -1)[:, j] for side in problem.bounds or ()]


def _scipy_bounded(A: Matrix, b: Array, lower: Array, upper: Array) -> Array:
    from scipy import optimize  # slow to import

    if sparse.issparse(A) or (lower == upper).any():
        return optimize.minimize(
            lambda w: (w @ (0.5 * (Aw := A @ w) - b), Aw - b),
            np.clip(0.0, lower, upper),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(lower, upper),
            options={"ftol": 0, "gtol": 0},
        ).x
    R = scipy.linalg.cholesky(A)
    return optimize.lsq_linear(
        R, scipy.linalg.solve_triangular(R, b, "T"), (lower, upper), "bvls"
    ).x


def _scipy_constrained(A: Matrix, b: Array, limits: list[Array], rows: Constraints) -> Array:
    from scipy import optimize  # slow to import

    C, lower, upper = dense(rows.C), rows.lower, rows.upper
    kinds = [
        kind for kind in (lower == upper, lower < upper) if kind.any()
    ]  # which SLSQP wants apart
    return optimize.minimize(
        lambda w: (w @ (0.5 * (Aw := A @ w) - b), Aw - b),
        np.zeros(len(b)),
        jac=True,
        method="SLSQP",
        bounds=optimize.Bounds(*limits) if limits else None,
        constraints=[
            optimize.LinearConstraint(C[kind], lower[kind], upper[kind]) for kind in kinds
        ],
        options={"ftol": 1e-16, "maxiter": 1000},
    ).x


def scipy_direct(problem: Posed, controls: Controls) -> tuple[Array, None]:
    """``scipy.linalg.solve`` or ``spsolve``; with bounds, ``lsq_linear`` or L-BFGS-B.

    With constraints, it is SLSQP.
    """
    A, b = _matrix(problem), problem.quadratic.b
    if rows := problem.constraints:
        return _by_column(
            b, lambda j, one: _scipy_constrained(A, one, _limits(problem, j), rows)
        ), None
    if problem.bounds is not None:
        return _by_column(
            b, lambda j, column: _scipy_bounded(A, column, *_limits(problem, j))
        ), None
    if sparse.issparse(A):
        return spsolve(A, b).reshape(b.shape), None
    return scipy.linalg.solve(A, b, assume_a="pos"), None


def scipy_cg(problem: Posed, controls: Controls) -> tuple[Array, int]:
    """``scipy.sparse.linalg.cg``, with no preconditioner."""
    A, b = problem.quadratic.A, problem.quadratic.b
    if problem.limited:
        raise ValueError("SciPy's cg takes no bounds or constraints")
    matrix = A.matrix if isinstance(A, DenseOperator | SparseOperator) else aslinearoperator(A)
    steps = np.zeros(b[0].size, int)

    def solve(j: int, column: Array) -> Array:
        def count(_: Array) -> None:
            steps[j] += 1

        start = None if controls.w0 is None else controls.w0.reshape(len(b), -1)[:, j].copy()
        # SciPy's default of 1e-5 would fail any judgement of accuracy.
        rtol = 1e-12 if controls.tol is None else controls.tol
        return cg(matrix, column, start, rtol=rtol, maxiter=controls.max_iter, callback=count)[0]

    return _by_column(b, solve), int(steps.max())


def cvxpy(problem: Posed, controls: Controls) -> tuple[Array, None]:
    """cvxpy with Clarabel."""
    cp = optional("cvxpy", "cvxpy")
    A = cp.psd_wrap(_matrix(problem))

    def solve(j: int, b: Array) -> Array:
        w = cp.Variable(len(b))
        sides = [(w, *side) for side in zip((1, -1), _limits(problem, j))]
        if rows := problem.constraints:
            sides += [(rows.C @ w, 1, rows.lower), (rows.C @ w, -1, rows.upper)]
        limits = [
            sign * level[held] >= sign * side[held]
            for level, sign, side in sides
            if len(held := np.flatnonzero(np.isfinite(side)))
        ]
        model = cp.Problem(cp.Minimize(0.5 * cp.quad_form(w, A) - b @ w), limits)
        model.solve(solver="CLARABEL")
        if w.value is None:
            raise RuntimeError(f"cvxpy found the problem {model.status}")
        return w.value

    return _by_column(problem.quadratic.b, solve), None


BACKENDS: dict[str, Backend] = {"scipy": scipy_direct, "scipy-cg": scipy_cg, "cvxpy": cvxpy}
