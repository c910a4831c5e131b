"""Other libraries' solvers, at their own defaults, as rows of a comparison."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from inspect import signature
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, cg, spsolve

from quadopt.errors import optional
from quadopt.inputs.arrays import dense
from quadopt.inputs.constraints import Constraints
from quadopt.inputs.controls import Controls
from quadopt.linalg.operators import DenseOperator, HeldOperator
from quadopt.linalg.sparse.operator import SparseOperator
from quadopt.problem import Posed
from quadopt.solution import Solution
from quadopt.types import Array, Callback, Matrix, Unchecked


class Answer(NamedTuple):
    """What a back end found, and in how many steps if it says."""

    w: Unchecked
    steps: int | None = None
    solution: Solution | None = None  # if the solver is ours


class Backend(NamedTuple):
    """A contender. `prepare` does any work that should not be timed, and returns the rest."""

    prepare: Callable[[Posed, Controls], Callable[[], Answer]]
    takes_w0: bool


def _watching(problem: Posed, controls: Controls) -> Callback | None:
    """Return the callback, unless the columns will be solved in turn."""
    return controls.callback if problem.quadratic.b.ndim == 1 else None


def _matrix(problem: Posed) -> Matrix:
    A = problem.quadratic.A
    return A.matrix if isinstance(A, DenseOperator | SparseOperator) else np.asarray(A)


def _by_column(b: Array, solve: Callable[[int, Array], Array]) -> Array:
    columns = b.reshape(len(b), -1).T
    return np.column_stack([solve(*pair) for pair in enumerate(columns)]).reshape(b.shape)


def _limits(problem: Posed, j: int) -> list[Array]:
    return [side.reshape(len(side), -1)[:, j] for side in problem.bounds or ()]


def _scipy_limited(
    A: Matrix, b: Array, limits: list[Array], rows: Constraints | None, callback: Callback | None
) -> Array:
    from scipy import optimize  # slow to import

    if not (rows or sparse.issparse(A) or np.equal(*limits).any()):
        R = scipy.linalg.cholesky(A)
        return optimize.lsq_linear(R, scipy.linalg.solve_triangular(R, b, "T"), limits, "bvls").x
    method: dict[str, object] = {"method": "L-BFGS-B", "options": {"ftol": 0, "gtol": 0}}
    if rows:
        C, lo, hi = dense(rows.C), rows.lower, rows.upper
        # SLSQP wants the equalities apart.
        parts = [
            optimize.LinearConstraint(C[k], lo[k], hi[k]) for k in (lo == hi, lo < hi) if k.any()
        ]
        method = {
            "method": "SLSQP",
            "options": {"ftol": 1e-16, "maxiter": 1000},
            "constraints": parts,
        }
    return optimize.minimize(
        lambda w: (w @ (0.5 * (Aw := A @ w) - b), Aw - b),
        np.clip(0.0, *limits) if limits else np.zeros(len(b)),
        jac=True,
        bounds=optimize.Bounds(*limits) if limits else None,
        callback=callback,
        **method,
    ).x


def _scipy_direct(problem: Posed, controls: Controls) -> Answer:
    """``scipy.linalg.solve`` or ``spsolve``; with limits, ``lsq_linear``, L-BFGS-B or SLSQP."""
    A, b, callback = _matrix(problem), problem.quadratic.b, _watching(problem, controls)

    def limited(j: int, column: Array) -> Array:
        return _scipy_limited(A, column, _limits(problem, j), problem.constraints, callback)

    if problem.limited:
        return Answer(_by_column(b, limited))
    if sparse.issparse(A):
        return Answer(spsolve(A, b).reshape(b.shape))
    return Answer(scipy.linalg.solve(A, b, assume_a="pos"))


def _scipy_cg(problem: Posed, controls: Controls) -> Answer:
    """``scipy.sparse.linalg.cg``, with no preconditioner."""
    A, b = problem.quadratic.A, problem.quadratic.b
    if problem.limited:
        raise ValueError("SciPy's cg takes no bounds or constraints")
    matrix = A.matrix if isinstance(A, DenseOperator | SparseOperator) else aslinearoperator(A)
    steps, W = (
        np.zeros(b[0].size, int),
        np.zeros(b.shape) if controls.w0 is None else controls.w0.copy(),
    )
    columns = W.reshape(len(b), -1)

    def solve(j: int, column: Array) -> Array:
        def count(w: Array) -> None:
            steps[j] += 1
            if controls.callback is not None:
                columns[:, j] = w
                controls.callback(W)

        # SciPy's default of 1e-5 would fail any judgement of accuracy.
        rtol, start = 1e-12 if controls.tol is None else controls.tol, columns[:, j].copy()
        return cg(matrix, column, start, rtol=rtol, maxiter=controls.max_iter, callback=count)[0]

    return Answer(_by_column(b, solve), int(steps.max()))


def _cvxpy(name: str, problem: Posed, controls: Controls) -> Answer:
    cp = optional("cvxpy", "cvxpy")
    A, steps = cp.psd_wrap(_matrix(problem)), [0]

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
        if name == "SCS" and not limits:  # which refuses a problem with none
            limits = [0 * w[0] <= 1]
        model = cp.Problem(cp.Minimize(0.5 * cp.quad_form(w, A) - b @ w), limits)
        model.solve(solver=name)
        if w.value is None:
            raise RuntimeError(f"cvxpy found the problem {model.status}")
        steps.append(model.solver_stats.num_iters or 0)
        return w.value

    return Answer(_by_column(problem.quadratic.b, solve), max(steps) or None)


NAMES = "scipy", "scipy-cg", "cvxpy"


def named_backend(name: str) -> Backend | None:
    """Return the back end that has this name, if any."""
    library, _, choice = name.partition(":")
    if library == "cvxpy":
        if choice and choice.upper() not in (
            known := optional("cvxpy", "cvxpy").installed_solvers()
        ):
            raise ValueError(f"cvxpy has no solver {choice!r} installed. It has {known}.")
        solve: Callable[[Posed, Controls], Answer] | None = partial(
            _cvxpy, choice.upper() or "CLARABEL"
        )
    else:
        solve = {"scipy": _scipy_direct, "scipy-cg": _scipy_cg}.get(name)
    return solve and Backend(partial(partial, solve), solve is _scipy_cg)


def function_backend(function: Callable[..., Unchecked]) -> Backend:
    """Wrap the caller's f(A, b), which gets the limits and a callback if it names them."""
    names: set[str] = set()
    with suppress(ValueError):  # a compiled function may have no signature
        names = set(signature(function).parameters)

    def prepare(problem: Posed, controls: Controls) -> Callable[[], Answer]:
        given, (quadratic, bounds, _, rows) = problem.quadratic.given, problem
        # Copies, as the function may overwrite its arguments.
        keywords: dict[str, object] = {} if bounds is None else deepcopy(bounds._asdict())
        keywords |= {} if rows is None else {"constraints": deepcopy(tuple(rows))}
        if missing := [name for name in keywords if name not in names]:
            raise TypeError(f"the function needs the keywords {missing} for this problem")
        if "callback" in names:
            keywords["callback"] = controls.callback or (lambda *_: None)
        held = given.matrix if isinstance(given, HeldOperator) else None
        held, b = held if given.opaque or held is None else held.copy(), quadratic.b.copy()

        def run() -> Answer:
            formed = np.asarray if given.dense or given.has_entries else aslinearoperator
            found = function(formed(given) if held is None else held, b, **keywords)
            found = found[0] if isinstance(found, tuple) and np.ndim(found[0]) else found
            return Answer(found.x if hasattr(found, "x") else found)

        return run

    return Backend(prepare, takes_w0=False)
