"""Ridge regression: minimise Σ sᵢ(yᵢ − xᵢ·w − c)² + Σ λⱼwⱼ²."""

from typing import Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from quadopt.inputs.controls import Keywords
from quadopt.inputs.regression import as_data
from quadopt.inputs.stacks import as_stack, given
from quadopt.least_squares.prepare import PRODUCTS_ONLY, FirstPass
from quadopt.least_squares.primal import LeastSquares, RowWatch
from quadopt.least_squares.sparse_gram import gram_operator
from quadopt.problem import Posed, QuadraticProblem, as_problem
from quadopt.regression.fit import RidgeFit
from quadopt.regression.many.stacked import ridge_stacked
from quadopt.regression.sources import InMemory, open_source
from quadopt.solvers.auto import as_solver
from quadopt.solvers.cholesky import Cholesky
from quadopt.solvers.protocol import Solver
from quadopt.types import ConstraintsLike, TableLike


@np.errstate(all="ignore")  # overflow and NaN are found, and reported, from the results
def ridge(
    X: TableLike,
    y: ArrayLike,
    lam: ArrayLike,
    *,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    standardize: bool = False,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    constraints: ConstraintsLike = None,
    solver: str | Solver = "auto",
    **keywords: Unpack[Keywords],
) -> RidgeFit:
    """Fit ridge regression: minimise Σ sᵢ(yᵢ − xᵢ·w − c)² + Σ λⱼwⱼ².

    Parameters
    ----------
    X : array_like, sparse matrix or data frame, of shape (n, d)
        Or a stack of m data sets, of shape (m, n, d).
    y : array_like of shape (n,) or (n, k)
        For a stack, (m, n) or (m, n, k).
    lam : float or array_like of shape (d,) or (1, k)
        The penalty, scikit-learn's ``alpha``: one for all, per feature or per target. Zeros are
        allowed, and dependent columns then get the minimum-norm fit. A Series is matched to a
        frame's columns by name.
    fit_intercept : bool
        Fit an unpenalised constant c.
    sample_weight : array_like of shape (n,), optional
        The weights sᵢ ≥ 0. A row of weight zero is dropped, whatever it holds.
    standardize : bool
        Penalise each column in units of its (weighted) standard deviation, with divisor n.
        `coef` stays in the caller's units.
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
            "constraints": constraints, "solver": solver, **keywords,
        }  # fmt: skip
        return cast(RidgeFit, ridge_stacked(stack, y, lam, ridge, given(options)))  # see Returns
    chosen = as_solver(solver)
    first = FirstPass(
        direct=chosen is None or isinstance(chosen, Cholesky),
        exact=lower is not None or upper is not None or constraints is not None,
        uniform=isinstance(lam, float | int) or np.ndim(lam) != 1,
    )
    source = open_source(X, y, sample_weight, fit_intercept, standardize, first)
    penalty, bounds = source.penalty(lam), source.bounds(lower, upper)
    rows = None if constraints is None else source.constraints(constraints)
    return RidgeFit(*source.fit(penalty, bounds, chosen, source.controls(keywords), rows))


@np.errstate(all="ignore")
def ridge_problem(
    X: TableLike,
    y: ArrayLike,
    lam: ArrayLike,
    *,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    standardize: bool = False,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    constraints: ConstraintsLike = None,
) -> QuadraticProblem:
    """Return ridge regression as the quadratic with A = XᵀX + λI and b = Xᵀy.

    A multiplies through X. Unless X was small enough to copy, changing it in place is an error.
    ``numpy.asarray(problem.A)`` forms it. With an intercept, X and y are centred first.

    Parameters
    ----------
    X, y, fit_intercept, sample_weight, standardize, lower, upper, constraints
        As for `ridge`.
    lam : float or array_like of shape (d,)

    Returns
    -------
    QuadraticProblem
        Of order d, whose minimiser is `ridge`'s ``coef``.
    """
    source = InMemory(as_data(X, y, sample_weight), fit_intercept, standardize, PRODUCTS_ONLY)
    penalty = source.penalty(lam)
    if penalty.per_target:
        if np.ptp(penalty.lam):
            raise ValueError("lam per target gives each target its own A. Pose one for each.")
        penalty = penalty.at(float(np.min(penalty.lam)))
    A = gram_operator(source.design, penalty)
    bounds, rows = source.bounds(lower, upper), source.constraints(constraints)
    held = Posed(LeastSquares(A, strict=False), bounds, source.names, rows)
    return as_problem(held, RowWatch(A))
