"""Ridge and RidgeClassifier."""

import warnings
from collections.abc import Callable
from copy import copy, deepcopy
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning

from quadopt.inputs.controls import as_number
from quadopt.regression.fit import RidgeFit
from quadopt.regression.ridge import ridge
from quadopt.regression.stream import RidgeAccumulator
from quadopt.sklearn.base import (
    Classifier,
    ClassWeight,
    Linear,
    Regressor,
    by_position,
    per_target_alpha,
)
from quadopt.types import TableLike

_SOLVERS = {"auto": "auto", "cholesky": "cholesky", "svd": "cholesky"}
_SOLVERS |= dict.fromkeys(["sparse_cg", "lsqr", "sag", "saga", "lbfgs"], "cg")
_FINEST_TOL = 1e-14  # below this, a tol can only mean "as well as possible"
_KEPT_UP_TO = 10_000  # entries of X, below which `fit` keeps a copy for `partial_fit`


class _Ridge(Linear):
    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: object = None,
    ) -> None:
        self.alpha, self.fit_intercept, self.copy_X = alpha, fit_intercept, copy_X
        self.max_iter, self.tol, self.solver = max_iter, tol, solver
        self.positive, self.random_state = positive, random_state

    def _fit_by(self, function: Callable[..., RidgeFit]) -> None:
        """Translate the parameters for a function that takes `ridge`'s, and its fit back."""
        if self.solver not in _SOLVERS:
            raise ValueError(f"solver must be one of {list(_SOLVERS)}, but is {self.solver!r}.")
        solver, lower = _SOLVERS[self.solver], 0 if self.positive else None
        lam = per_target_alpha(self.alpha)
        run = partial(function, lam, fit_intercept=self.fit_intercept, solver=solver, lower=lower)
        if solver != "cg":  # scikit-learn's direct solvers ignore tol and max_iter too
            fit = run()
        else:
            # Here tol is a wish. Where rounding denies it, the default accuracy stands in.
            wish = self.tol is not None and as_number(self.tol, "tol") >= _FINEST_TOL
            fit = run(tol=self.tol if wish else None, max_iter=self.max_iter, check=False)
            if not (fit.solution.converged or fit.solution.iterations == self.max_iter):
                fit = run(max_iter=self.max_iter, check=self.max_iter is None)
        solution = fit.solution
        if not solution.converged:
            warnings.warn(f"The fit did not converge: {solution.reason}.", ConvergenceWarning, 3)
        self._keep(fit.coef, fit.intercept)
        self.n_iter_ = np.full(fit.coef[0].size, max(solution.iterations, 1))
        ran = {"cg": "sparse_cg"}.get(solution.solver, solution.solver)
        self.solver_ = self.solver if solution.solver == solver else ran


class Ridge(MultiOutputMixin, RegressorMixin, _Ridge, Regressor):
    """Ridge regression, as ``sklearn.linear_model.Ridge``, with an exact `partial_fit`.

    Parameters
    ----------
    alpha : float or array_like of shape (k,)
    fit_intercept, positive : bool
    solver : str
        scikit-learn's names: "svd" and "cholesky" run Cholesky, and the iterative ones run CG.
    max_iter, tol : optional
        For the iterative names. By default the fit meets quadopt's accuracy promise.
    copy_X, random_state
        Accepted and unused: X is never changed, and nothing is random.

    Attributes
    ----------
    coef_ : ndarray of shape (d,) or (k, d)
    intercept_ : float or ndarray of shape (k,)
    n_iter_ : ndarray of shape (k,)
        For a direct solver, the first solve and its refinements.
    solver_ : str
        What ran: the name asked for, or else "cholesky", "sparse_cg", "qr" or "spectral".
    """

    _stream: tuple[object, ...] | RidgeAccumulator | None

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit X of shape (n, d) to y of shape (n,) or (n, k), forgetting earlier rows."""
        data = self._features(X, reset=True), by_position(y)
        weights = by_position(sample_weight)
        n, d = data[0].shape
        if not isinstance(self.alpha, float) and np.size(self.alpha) not in (1, np.size(y) // n):
            raise ValueError("alpha must be one number, or one for each target.")
        self._fit_by(partial(ridge, *data, sample_weight=weights))
        self._stream = deepcopy((*data, weights)) if d < n and n * d <= _KEPT_UP_TO else None
        return self

    def _summarised(self) -> RidgeAccumulator | None:
        """Summarise the rows that `fit` kept, which would have cost more than the fit itself."""
        seen = getattr(self, "_stream", RidgeAccumulator())
        try:
            return RidgeAccumulator().update(*seen) if isinstance(seen, tuple) else seen
        except ValueError:  # its squares overflow, though the fit's did not
            return None

    def __getstate__(self) -> dict[str, object]:
        state = super().__getstate__()  # a pickle holds no training rows
        return state | {"_stream": self._summarised()} if "_stream" in state else state

    def partial_fit(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add rows, X of shape (m, d), and fit all the rows so far exactly."""
        X, stream = self._features(X, reset=not hasattr(self, "_stream")), self._summarised()
        if stream is None:
            raise ValueError(
                "fit kept no summary of its rows, so partial_fit cannot add to them. "
                "Use partial_fit from the first chunk on."
            )
        stream = copy(stream).update(X, by_position(y), by_position(sample_weight))
        self._fit_by(stream.fit)
        self._stream = stream
        return self


class RidgeClassifier(_Ridge, Classifier):
    """Ridge regression on labels coded as ±1, as ``sklearn.linear_model.RidgeClassifier``.

    Parameters
    ----------
    alpha, fit_intercept, copy_X, max_iter, tol, solver, positive, random_state
        As for `Ridge`.
    class_weight : dict or "balanced", optional

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    coef_ : ndarray of shape (d,) for two classes, and otherwise (classes, d)
    intercept_, n_iter_, solver_
        As for `Ridge`.
    """

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        class_weight: ClassWeight = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: object = None,
    ) -> None:
        super().__init__(
            alpha, fit_intercept=fit_intercept, copy_X=copy_X, max_iter=max_iter, tol=tol,
            solver=solver, positive=positive, random_state=random_state,
        )  # fmt: skip
        self.class_weight = class_weight

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit X of shape (n, d) to labels of shape (n,) or (n, labels)."""
        X = self._features(X, reset=True)
        _, codes, weights = self._encode(y, sample_weight)
        self._fit_by(partial(ridge, X, codes, sample_weight=weights))
        return self
