"""Exact kernel ridge: minimise Σ sᵢ(yᵢ − f(xᵢ) − c)² + λ‖f‖²."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.arrays import check_finite, dense
from quadopt.inputs.columns import View
from quadopt.inputs.controls import Controls, SteeringKeywords, as_controls, as_flag
from quadopt.inputs.matrices import as_symmetric
from quadopt.inputs.regression import Data, as_data, as_penalty, by_target, shared_labels
from quadopt.inputs.tables import Table, row_labels
from quadopt.least_squares.penalty import Penalty, is_shared
from quadopt.least_squares.prepare import FirstPass
from quadopt.least_squares.routes import Fitted, per_target, solve_ridge
from quadopt.least_squares.stored import SmallDesign
from quadopt.linalg.operators import factor_of
from quadopt.linalg.threads import over_blocks
from quadopt.linalg.tiled import TILE, TiledOperator
from quadopt.linalg.vectors import scaled
from quadopt.regression.kernel.functions import KernelFunction, NamedKernel, UserKernel, as_kernel
from quadopt.regression.kernel.system import KernelQuadratic
from quadopt.regression.predict import features, linear_map
from quadopt.regression.sources import InMemory, Model
from quadopt.regression.storable import Storable
from quadopt.solution import Solution
from quadopt.solvers.auto import as_solver
from quadopt.solvers.cg import ConjugateGradient
from quadopt.solvers.driver import checked, minimise
from quadopt.solvers.protocol import Solver, restricted
from quadopt.types import Array, Index, Matrix, Names, PerColumn, TableLike

_SEMIDEFINITE = 1e-10  # a negative eigenvalue within this share of the trace is rounding


@dataclass(eq=False, repr=False)
class KernelFit(Storable):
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
    intercept: PerColumn
    lam: float | Array
    feature_names: Names | None
    solution: Solution
    # None where predictions are linear in the rows passed, with weights `_rows`.
    _kernel: NamedKernel | UserKernel | None
    _rows: Matrix

    def predict(self, X: TableLike) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : array_like, sparse matrix or data frame, of shape (m, d)
            For a precomputed kernel, its values against the training rows, of shape (m, n).

        Returns
        -------
        ndarray of shape (m,) or (m, k)
        """
        if (kernel := self._kernel) is None:
            table = features(X, self.feature_names, len(self._rows))
            return linear_map(table, self._rows, self.intercept)
        new = _held(features(X, self.feature_names, self._rows.shape[1]))
        m, alpha = new.shape[0], self.dual_coef
        out, step = np.zeros((m, *alpha.shape[1:])), TILE**2 // max(min(m, TILE), 1)

        def work(blocks: Iterator[slice]) -> None:
            for rows in blocks:
                for start in range(0, len(alpha), step):
                    part = slice(start, start + step)
                    out[rows] += kernel(new[rows], self._rows[part]).dot(alpha[part])

        if m > TILE and isinstance(self._kernel, NamedKernel):
            over_blocks(work, m, TILE)
        else:
            with np.errstate(all="ignore"):
                work(slice(start, start + TILE) for start in range(0, m, TILE))
        return out + self.intercept

    def __repr__(self) -> str:
        return f"<KernelFit: dual_coef of shape {self.dual_coef.shape}, by {self.solution.solver}>"


def _held(table: Table) -> Matrix:
    """Return a finite float64 copy."""
    if not isinstance(table.values, np.ndarray | View):
        table.check_finite()
        return table.values.copy()
    values = np.array(table.values[:], dtype=np.float64, order="C")
    check_finite(values, "X", table.names, table.rows)
    return values


@np.errstate(all="ignore")
def kernel_ridge(
    X: TableLike,
    y: ArrayLike,
    lam: ArrayLike,
    *,
    kernel: str | KernelFunction = "rbf",
    gamma: float | None = None,
    degree: float = 3,
    coef0: float = 1.0,
    nu: float = 1.5,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    solver: str | Solver = "auto",
    progress: bool | None = None,
    **keywords: Unpack[SteeringKeywords],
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
    (m, d), names = data.table.values.shape, data.table.names
    # Rows of weight zero get dual coefficients of zero.
    kept = np.arange(m) if data.table.rows is None else data.table.rows
    n = m if data.table.rows is None else len(np.asarray(sample_weight))
    centre, shape = as_flag(fit_intercept, "fit_intercept"), (n, *data.y.shape[1:])
    if not is_shared(lam):
        raise ValueError(f"lam must be a number or have shape (1, k), not {np.shape(lam)}.")
    lams = as_penalty(by_target(lam, data.targets, "lam"), n, shape, None)
    shared_labels(row_labels(X), w0=keywords.get("w0"))
    controls = as_controls(shape, progress=bool(progress), **keywords)
    weights = np.ones(m) if data.weights is None else data.weights
    if kernel == "linear" and np.all(lams) and m > d + centre:
        return _by_ridge(data, weights, kept, n, lams, centre, as_solver(solver), controls)

    rows = dense(data.table.values[:]) if kernel == "precomputed" else _held(data.table)
    origin = np.zeros(d)
    if kernel == "linear" and centre and not sparse.issparse(rows):
        origin = np.average(
            rows, 0, weights
        )  # the intercept absorbs it; it would swamp the products
        rows -= origin
    function = as_kernel(kernel, rows, gamma, degree, coef0, nu)
    if function is None:
        if n != d:
            raise ValueError(f"A precomputed kernel X must have shape {n, n}, but has {n, d}.")
        rows, names = as_symmetric(rows if m == n else rows[:, kept], "X"), None
    else:
        as_symmetric(function(rows[:32], rows[:32]), "kernel(X, X)")
    root = np.sqrt(weights)

    def block(i: Index, j: Index) -> Array:
        if function is not None:
            tile = function(rows[i], rows[j])
        else:
            tile = (rows[i, j] if isinstance(j, slice) else rows[i][:, j]).copy()
        return tile if data.weights is None else tile * root[i, None] * root[j]

    def operator(shift: float) -> TiledOperator:
        return TiledOperator(
            block, m, shift, not isinstance(function, UserKernel), progress is not False
        )

    def solve(value: float | Array, targets: Index, controls: Controls) -> Fitted:
        A = operator(float(value))
        quadratic = KernelQuadratic(A, data.y[..., targets], root, kept, n, centre)
        method = restricted(as_solver(solver), kept, n)
        if solver == "cg":
            method = ConjugateGradient(A.preconditioner())
        start = None if controls.w0 is None else quadratic.start(controls.w0)
        try:
            try:
                outcome = minimise(quadratic, method, controls._replace(w0=start))
            except NotPositiveDefiniteError:
                if value:
                    raise
                return _least_squares(operator, quadratic, controls)
        except NotPositiveDefiniteError as error:
            raise NotPositiveDefiniteError(
                "The kernel matrix plus the penalty is not positive definite in float64. Raise "
                "the penalty or scale X, and check that the kernel is positive semi-definite."
            ) from error
        return Fitted(outcome.solution, quadratic.intercept(outcome.point))

    solution, intercept = per_target(solve, lams, shape, controls)
    alpha = checked(solution, controls).w
    if kernel == "linear":
        coef = rows.T @ alpha[kept]
        return KernelFit(alpha, intercept - origin @ coef, lams, names, solution, None, coef)
    if function is None:
        return KernelFit(alpha, intercept, lams, names, solution, None, alpha)
    # A kept row takes each dropped one's place, where its coefficient of zero leaves no trace.
    held = rows if m == n else rows[np.minimum(np.searchsorted(kept, np.arange(n)), m - 1)]
    return KernelFit(alpha, intercept, lams, names, solution, function, held)


def _least_squares(
    operator: Callable[[float], TiledOperator], quadratic: KernelQuadratic, controls: Controls
) -> Fitted:
    """With no penalty and a singular kernel, return the limit of small penalties."""
    K, root, centre = np.asarray(quadratic.A), quadratic.root, quadratic.centre
    factor_of(operator(_SEMIDEFINITE * K.trace() or 1.0))  # which refuses an indefinite kernel
    if centre:  # the shortest β is then orthogonal to √S·1, so that Σα is zero
        K -= np.outer(K @ root, root / (root @ root))
    targets = quadratic.b[:, :-1].reshape(-1, *quadratic.shape[1:]) if centre else quadratic.b
    data = Data(Table(scaled(1 / root, K)), scaled(1 / root, targets), root**2)
    solution, rise = solve_ridge(
        SmallDesign(data, centre), Penalty(len(K), 0.0), None, Controls(controls.tol)
    )
    alpha = np.zeros(quadratic.shape)
    alpha[quadratic.kept] = scaled(root, solution.w)
    solution.w = alpha
    return Fitted(solution, quadratic.level + rise)


def _by_ridge(
    data: Data,
    weights: Array,
    kept: Array,
    n: int,
    lam: float | Array,
    centre: bool,
    solver: Solver | None,
    controls: Controls,
) -> KernelFit:
    """Fit the linear kernel on tall X as plain ridge, which does not square its condition."""
    source, callback = InMemory(data, Model(centre), FirstPass()), controls.callback

    def dual(coef: Array) -> Array:
        alpha = np.zeros((n, *coef.shape[1:]))
        fitted = linear_map(data.table, coef, source.intercept(coef))
        alpha[kept] = scaled(weights, data.y - fitted) / np.ravel(lam)
        return alpha

    controls = controls._replace(
        w0=None if controls.w0 is None else _held(data.table).T @ controls.w0[kept],
        callback=None if callback is None else lambda coef: callback(dual(coef)),
    )
    coef, intercept, _, names, solution, _ = source.fit(source.penalty(lam), None, solver, controls)
    return KernelFit(dual(coef), intercept, lam, names, solution, None, coef)
