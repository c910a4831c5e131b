"""Ridge regression: minimise Σ sᵢ(yᵢ − xᵢ·w − c)² + Σ λⱼwⱼ²."""

from typing import Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from quadopt.inputs.controls import Keywords
from quadopt.inputs.regression import as_data
from quadopt.inputs.stacks import as_stack, given
from quadopt.least_squares.penalty import distinct, is_shared
from quadopt.least_squares.prepare import PRODUCTS_ONLY, FirstPass
from quadopt.least_squares.primal import LeastSquares, RowWatch
from quadopt.least_squares.sparse_gram import gram_operator
from quadopt.linalg.quadratic import Quadratic
from quadopt.problem import Posed, QuadraticProblem, as_problem
from quadopt.regression.fit import RidgeFit
from quadopt.regression.many.stacked import ridge_stacked
from quadopt.regression.sources import InMemory, Model, open_source
from quadopt.solvers.auto import as_solver
from quadopt.solvers.cholesky import Cholesky
from quadopt.solvers.protocol import Solver
from quadopt.types import ConstraintsLike, MatrixLike, TableLike


@np.errstate(all="ignore")  # overflow and NaN are found, and reported, from the results
def ridge(
    X: TableLike,
    y: ArrayLike,
    lam: ArrayLike,
    *,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    standardize: bool = False,
    penalty: MatrixLike | None = None,
    prior: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    constraints: ConstraintsLike = None,
    solver: str | Solver = "auto",
    **keywords: Unpack[Keywords],
) -> RidgeFit:
    """Fit ridge regression: minimise Σ sᵢ(yᵢ − xᵢ·w − c)² + λ‖D(w − prior)‖².

    Parameters
    ----------
    X : array_like, sparse matrix, data frame or LinearOperator, of shape (n, d)
        Or a stack of m data sets, of shape (m, n, d).
    y : array_like of shape (n,) or (n, k)
        For a stack, (m, n) or (m, n, k).
    lam : float or array_like of shape (d,), (1, k) or (d, k)
        The penalty's strength, scikit-learn's ``alpha``: one for all, per feature, per target or
        for each pair. Zeros are allowed, and dependent columns then get the minimum-norm fit. A
        Series is matched to a frame's columns by name.
    fit_intercept : bool
        Fit an unpenalised constant c.
    sample_weight : array_like of shape (n,), optional
        The weights sᵢ ≥ 0. A row of weight zero is dropped, whatever it holds.
    standardize : bool
        Penalise each column in units of its (weighted) standard deviation, with divisor n.
        `coef` stays in the caller's units.
    penalty : array_like or sparse matrix, of shape (p, d) or (d,), optional
        D, which is the identity by default. It may have any rank, and its null space bears no
        penalty. Shape (d,) means a diagonal. See `differences` for a smoother's.
    prior : float or array_like of shape (d,) or (d, k), optional
        What the coefficients are shrunk towards, in place of zero.
    lower, upper : float or array_like of shape (d,) or (d, k), optional
        Bounds on the coefficients, in the caller's units. The intercept is free.
    constraints : optional
        Linear constraints on each target's coefficients, as for `QuadraticProblem`. If C is a
        frame, its columns are matched to X's by name.
    solver : {"auto", "cholesky", "cg", "gd"} or Solver
    **keywords
        Those of `QuadraticProblem.solve`: tol, max_iter, w0, callback, progress and check.

    Returns
    -------
    RidgeFit
        For a stack, a `StackedFit`.

    Examples
    --------
    >>> ridge([[0], [1], [2]], [1, 3, 5], 2.0, fit_intercept=True).coef.round(6)
    array([1.])
    """
    if getattr(X, "ndim", 0) != 2 and (stack := as_stack(X, "X")) is not None:
        options = {
            "fit_intercept": fit_intercept, "standardize": standardize,
            "sample_weight": sample_weight, "lower": lower, "upper": upper,
            "penalty": penalty, "prior": prior, "constraints": constraints,
            "solver": solver, **keywords,
        }  # fmt: skip
        return cast(RidgeFit, ridge_stacked(stack, y, lam, ridge, given(options)))  # see Returns
    chosen = as_solver(solver)
    first = FirstPass(
        direct=chosen is None or isinstance(chosen, Cholesky),
        exact=lower is not None or upper is not None or constraints is not None,
        uniform=is_shared(lam),
        one_fit=True,
    )
    model = Model(fit_intercept, standardize, penalty, prior)
    source = open_source(X, y, sample_weight, model, first)
    strength, bounds = source.penalty(lam), source.bounds(lower, upper)
    rows = None if constraints is None else source.constraints(constraints)
    return RidgeFit(*source.fit(strength, bounds, chosen, source.controls(keywords), rows))


@np.errstate(all="ignore")
def ridge_problem(
    X: TableLike,
    y: ArrayLike,
    lam: ArrayLike,
    *,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    standardize: bool = False,
    penalty: MatrixLike | None = None,
    prior: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    constraints: ConstraintsLike = None,
) -> QuadraticProblem:
    """Return ridge regression as the quadratic with A = XᵀX + λDᵀD and b = Xᵀy + λDᵀD·prior.

    A multiplies through X. Unless X was small enough to copy, changing it in place is an error.
    ``numpy.asarray(problem.A)`` forms it. With an intercept, X and y are centred first.

    Parameters
    ----------
    X, y, fit_intercept, sample_weight, standardize, penalty, prior, lower, upper, constraints
        As for `ridge`.
    lam : float or array_like of shape (d,)

    Returns
    -------
    QuadraticProblem
        Of order d, whose minimiser is `ridge`'s ``coef``.
    """
    data = as_data(X, y, sample_weight, products=True)
    source = InMemory(data, Model(fit_intercept, standardize, penalty, prior), PRODUCTS_ONLY)
    lam, *others = distinct(source.penalty(lam).lam)[0]
    if others:
        raise ValueError("lam per target gives each target its own A. Pose one for each.")
    A = gram_operator(source.given, source.unit.at(lam))
    quadratic: Quadratic = LeastSquares(A, strict=False)
    if source.setting.prior is not None:
        quadratic = Quadratic(A, quadratic.b + A.penalty.times(source.setting.prior))
        quadratic.semidefinite = True
    bounds, rows = source.bounds(lower, upper), source.constraints(constraints)
    return as_problem(Posed(quadratic, bounds, source.names, rows), RowWatch(A))
