"""Exact kernel ridge: minimise Σ sᵢ(yᵢ − f(xᵢ) − c)² + λ‖f‖²."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.arrays import check_finite
from quadopt.inputs.controls import Controls, as_controls, as_flag
from quadopt.inputs.matrices import as_symmetric
from quadopt.inputs.regression import Data, as_data, as_penalty, by_target
from quadopt.inputs.tables import Table
from quadopt.linalg.threads import over_blocks
from quadopt.linalg.tiled import TILE, TiledOperator
from quadopt.linalg.vectors import scaled
from quadopt.problem import QuadraticProblem
from quadopt.regression.kernel.functions import NamedKernel, as_kernel
from quadopt.regression.kernel.system import KernelSystem
from quadopt.regression.penalties import per_target
from quadopt.regression.predict import features, linear_map
from quadopt.regression.prepare import Plan
from quadopt.regression.sources import InMemory
from quadopt.solution import Solution
from quadopt.solvers.cg import ConjugateGradient
from quadopt.solvers.driver import checked
from quadopt.solvers.preconditioners import restricted
from quadopt.solvers.protocol import Solver
from quadopt.types import Array


@dataclass(eq=False, repr=False)
class KernelFit:
    """The model f(x) = Σ dual_coefᵢ·k(x, xᵢ) + intercept. It keeps a copy of the rows xᵢ.

    Attributes
    ----------
    dual_coef : ndarray of shape (n,) or (n, k)
    intercept : float or ndarray of shape (k,)
    lam : float or ndarray of shape (1, k)
    feature_names : list or None
    solution : Solution
        Of the quadratic that was solved.
    """

    dual_coef: Array
    intercept: Any
    lam: Any
    feature_names: list[Any] | None
    solution: Solution
    _kernel: Any  # None where predictions are linear in the rows passed, with weights `_rows`
    _rows: Any

    def predict(self, X: Any) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : array_like, sparse matrix or data frame, of shape (m, d)
            For a precomputed kernel, its values against the training rows, of shape (m, n).

        Returns
        -------
        ndarray of shape (m,) or (m, k)
        """
        if self._kernel is None:
            table = features(X, self.feature_names, len(self._rows))
            return linear_map(table, self._rows, self.intercept)
        new = _held(features(X, self.feature_names, self._rows.shape[1]))
        m, alpha = new.shape[0], self.dual_coef
        out, step = np.zeros((m, *alpha.shape[1:])), TILE**2 // max(min(m, TILE), 1)

        def work(blocks: Iterator[slice]) -> None:
            for rows in blocks:
                for start in range(0, len(alpha), step):
                    part = slice(start, start + step)
                    out[rows] += self._kernel(new[rows], self._rows[part]).dot(alpha[part])

        if m > TILE and isinstance(self._kernel, NamedKernel):
            over_blocks(work, m, TILE)
        else:
            with np.errstate(all="ignore"):
                work(slice(start, start + TILE) for start in range(0, m, TILE))
        return out + self.intercept

    def __repr__(self) -> str:
        return f"<KernelFit: dual_coef of shape {self.dual_coef.shape}, by {self.solution.solver}>"


def _held(table: Table) -> Any:
    """Return a finite float64 copy."""
    if sparse.issparse(table.values):
        return table.values.copy()
    values = np.array(table.values[:], dtype=np.float64, order="C")
    check_finite(values, "X", table.names)
    return values


@np.errstate(all="ignore")
def kernel_ridge(
    X: Any,
    y: ArrayLike,
    lam: ArrayLike,
    *,
    kernel: Any = "rbf",
    gamma: float | None = None,
    degree: float = 3,
    coef0: float = 1.0,
    nu: float = 1.5,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    solver: str | Solver = "auto",
    progress: bool | None = None,
    **keywords: Any,
) -> KernelFit:
    """Fit exact kernel ridge regression.

    Parameters
    ----------
    X : array_like, sparse matrix or data frame, of shape (n, d)
        For a precomputed kernel, the kernel matrix, of shape (n, n).
    y : array_like of shape (n,) or (n, k)
    lam : float or array_like of shape (1, k)
    kernel : {"rbf", "laplacian", "matern", "polynomial", "linear", "precomputed"} or callable
        A callable takes two blocks of rows, (p, d) and (q, d), and returns (p, q); one that takes
        two rows and returns a number works too, slowly.
    gamma : float, optional
        As in scikit-learn, 1/d by default: exp(−γ‖x − x′‖²), exp(−γ‖x − x′‖₁) and
        (γx·x′ + coef0)^degree. For Matérn it is the inverse of the length scale.
    degree, coef0 : float
        Of the polynomial kernel.
    nu : float
        The smoothness of the Matérn kernel.
    fit_intercept, sample_weight, solver
        As for `ridge`.
    progress : bool, optional
        By default there is a bar only where the kernel matrix is too large to store.
    **keywords
        Those of `QuadraticProblem.solve`. `w0` and the callback's iterates are dual coefficients.

    Returns
    -------
    KernelFit
    """
    data = as_data(X, y, sample_weight)
    (n, d), names = data.table.values.shape, data.table.names
    centre = as_flag(fit_intercept, "fit_intercept")
    if np.ndim(lam) == 1:
        raise ValueError(f"lam must be a number or have shape (1, k), not {np.shape(lam)}.")
    lam = as_penalty(by_target(lam, data.targets, "lam"), n, data.y.shape, None)
    controls = as_controls(data.y.shape, progress=bool(progress), **keywords)
    weights = np.ones(n) if data.weights is None else data.weights
    if kernel == "linear" and np.all(lam) and np.count_nonzero(weights) > d + centre:
        return _by_ridge(data, weights, lam, centre, solver, controls)

    rows = data.table.values if kernel == "precomputed" else _held(data.table)
    origin = np.zeros(d)
    if kernel == "linear" and centre and not sparse.issparse(rows):
        origin = rows.mean(axis=0)  # the intercept absorbs it, and it would swamp the products
        rows -= origin
    function = as_kernel(kernel, rows, gamma, degree, coef0, nu)
    if function is None:
        if n != d:
            raise ValueError(f"A precomputed kernel X must have shape {n, n}, but has {n, d}.")
        rows, names = as_symmetric(rows.toarray() if sparse.issparse(rows) else rows[:], "X"), None
    else:
        as_symmetric(function(rows[:32], rows[:32]), "kernel(X, X)")
    kept = np.flatnonzero(weights)
    root, used = np.sqrt(weights[kept]), rows
    if len(kept) < n:
        used = rows[np.ix_(kept, kept)] if function is None else rows[kept]

    def block(i: Any, j: Any) -> Array:
        if function is not None:
            tile = function(used[i], used[j])
        else:
            tile = used[(i, j) if isinstance(j, slice) else np.ix_(i, j)].copy()
        return tile if data.weights is None else tile * root[i, None] * root[j]

    def solve(value: float, targets: Any, controls: Controls) -> tuple[Solution, Any]:
        threaded = function is None or isinstance(function, NamedKernel)
        A = TiledOperator(block, len(kept), value, threaded, progress is not False)
        system = KernelSystem(A, data.y[kept][..., targets], root, kept, n, centre)
        if controls.w0 is not None:
            controls = controls._replace(w0=system.start(controls.w0))
        method = (
            ConjugateGradient(A.preconditioner()) if solver == "cg" else restricted(solver, kept, n)
        )
        try:
            solution = QuadraticProblem._of(system)._minimise(method, controls)
        except NotPositiveDefiniteError as error:
            raise NotPositiveDefiniteError(
                "The kernel matrix plus the penalty is not positive definite in float64. Raise "
                "the penalty or scale X, and check that the kernel is positive semi-definite."
            ) from error
        return solution, system.intercept

    solution, intercept = per_target(solve, lam, data.y.shape, controls)
    alpha = checked(solution, controls).w
    if kernel == "linear":
        coef = rows.T @ alpha
        return KernelFit(alpha, intercept - origin @ coef, lam, names, solution, None, coef)
    return KernelFit(alpha, intercept, lam, names, solution, function, rows if function else alpha)


def _by_ridge(
    data: Data, weights: Array, lam: Any, centre: bool, solver: Any, controls: Controls
) -> KernelFit:
    """Fit the linear kernel on tall X as plain ridge, which does not square its condition."""
    source, callback = InMemory(data, centre, False, Plan()), controls.callback

    def dual(coef: Array) -> Array:
        fitted = linear_map(data.table, coef, source.intercept(coef))
        return scaled(weights, data.y - fitted) / np.ravel(lam)

    controls = controls._replace(
        w0=None if controls.w0 is None else data.table.values[:].T @ controls.w0,
        callback=None if callback is None else lambda coef: callback(dual(coef)),
    )
    coef, intercept, _, names, solution, _ = source.fit(lam, solver, **controls._asdict())
    return KernelFit(dual(coef), intercept, lam, names, solution, None, coef)
