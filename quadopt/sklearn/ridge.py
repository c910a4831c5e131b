"""Ridge and RidgeClassifier."""

import warnings
from copy import copy, deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning

from quadopt.regression.fit import RidgeFit
from quadopt.regression.ridge import ridge
from quadopt.regression.stream import RidgeAccumulator
from quadopt.sklearn.base import Classifier, Linear, Regressor, by_position, per_target_alpha

_SOLVERS = {"auto": "auto", "cholesky": "cholesky", "svd": "cholesky"}
_SOLVERS |= dict.fromkeys(["sparse_cg", "lsqr", "sag", "saga", "lbfgs"], "cg")
_KEPT_UP_TO = 10_000  # entries of X, below which `fit` keeps a copy for `partial_fit`


class _Ridge(Linear):
    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha, self.fit_intercept, self.copy_X = alpha, fit_intercept, copy_X
        self.max_iter, self.tol, self.solver = max_iter, tol, solver
        self.positive, self.random_state = positive, random_state

    def _keywords(self) -> dict[str, Any]:
        if self.solver not in _SOLVERS:
            raise ValueError(f"solver must be one of {list(_SOLVERS)}, but is {self.solver!r}.")
        solver = _SOLVERS[self.solver]
        keywords = {"lam": per_target_alpha(self.alpha), "fit_intercept": self.fit_intercept}
        keywords |= {"solver": solver, "lower": 0 if self.positive else None}
        if solver == "cg":  # scikit-learn's direct solvers ignore these too
            keywords |= {"tol": self.tol, "max_iter": self.max_iter, "check": self.max_iter is None}
        return keywords

    def _take(self, fit: RidgeFit) -> None:
        solution, iterative = fit.solution, fit.solution.solver == "cg"
        if not solution.converged:
            warnings.warn(f"The fit did not converge: {solution.reason}.", ConvergenceWarning, 3)
        self._keep(fit.coef, fit.intercept)
        self.n_iter_ = np.full(fit.coef[0].size, max(solution.iterations, 1))
        self.solver_ = (
            self.solver if self.solver != "auto" else "sparse_cg" if iterative else "cholesky"
        )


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
    """

    _stream: tuple[Any, ...] | RidgeAccumulator | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit X of shape (n, d) to y of shape (n,) or (n, k), forgetting earlier rows."""
        data = self._features(X, reset=True), by_position(y)
        weights = by_position(sample_weight)
        n, d = data[0].shape
        if not isinstance(self.alpha, float) and np.size(self.alpha) not in (1, np.size(y) // n):
            raise ValueError("alpha must be one number, or one for each target.")
        self._take(ridge(*data, sample_weight=weights, **self._keywords()))
        self._stream = deepcopy((*data, weights)) if d < n and n * d <= _KEPT_UP_TO else None
        return self

    def _summarised(self) -> RidgeAccumulator | None:
        """Summarise the rows that `fit` kept, which would have cost more than the fit itself."""
        seen = getattr(self, "_stream", RidgeAccumulator())
        try:
            return RidgeAccumulator().update(*seen) if isinstance(seen, tuple) else seen
        except ValueError:  # its squares overflow, though the fit's did not
            return None

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()  # a pickle holds no training rows
        return state | {"_stream": self._summarised()} if "_stream" in state else state

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows, X of shape (m, d), and fit all the rows so far exactly."""
        X, stream = self._features(X, reset=not hasattr(self, "_stream")), self._summarised()
        if stream is None:
            raise ValueError(
                "fit kept no summary of its rows, so partial_fit cannot add to them. "
                "Use partial_fit from the first chunk on."
            )
        stream = copy(stream).update(X, by_position(y), by_position(sample_weight))
        self._take(stream.fit(**self._keywords()))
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
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        class_weight: Any = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            alpha, fit_intercept=fit_intercept, copy_X=copy_X, max_iter=max_iter, tol=tol,
            solver=solver, positive=positive, random_state=random_state,
        )  # fmt: skip
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit X of shape (n, d) to labels of shape (n,) or (n, labels)."""
        X = self._features(X, reset=True)
        _, codes, weights = self._encode(y, sample_weight)
        self._take(ridge(X, codes, sample_weight=weights, **self._keywords()))
        return self
