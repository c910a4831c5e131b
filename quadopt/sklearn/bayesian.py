"""BayesianRidge."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d

from quadopt.regression.bayesian import bayesian_ridge
from quadopt.sklearn.base import Regressor, by_position
from quadopt.types import Array, TableLike


class BayesianRidge(RegressorMixin, Regressor):
    """Bayesian ridge regression, as ``sklearn.linear_model.BayesianRidge``.

    Parameters
    ----------
    alpha_1, alpha_2, lambda_1, lambda_2 : float
        Gamma hyperpriors. They default to zero, so that the fit does not depend on units.
    compute_score, fit_intercept : bool
    max_iter, tol, alpha_init, lambda_init, copy_X, verbose
        Accepted and unused: the evidence is searched directly.

    Attributes
    ----------
    coef_, X_offset_, X_scale_ : ndarray of shape (d,)
    intercept_ : float
    alpha_, lambda_ : float
        The precisions of the noise and of the coefficients.
    sigma_ : ndarray of shape (d, d)
    scores_ : ndarray of shape (1,)
        With `compute_score`, the log marginal likelihood at the fit.
    n_iter_ : int
        Always 1.
    """

    def __init__(
        self,
        *,
        max_iter: int = 300,
        tol: float | None = None,
        alpha_1: float = 0.0,
        alpha_2: float = 0.0,
        lambda_1: float = 0.0,
        lambda_2: float = 0.0,
        alpha_init: float | None = None,
        lambda_init: float | None = None,
        compute_score: bool = False,
        fit_intercept: bool = True,
        copy_X: bool = True,
        verbose: bool = False,
    ) -> None:
        self.max_iter, self.tol, self.copy_X, self.verbose = max_iter, tol, copy_X, verbose
        self.alpha_1, self.alpha_2, self.alpha_init = alpha_1, alpha_2, alpha_init
        self.lambda_1, self.lambda_2, self.lambda_init = lambda_1, lambda_2, lambda_init
        self.compute_score, self.fit_intercept = compute_score, fit_intercept

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit X of shape (n, d) to y of shape (n,)."""
        X, y = self._features(X, reset=True), by_position(y)
        if y is not None and np.asarray(y).ndim != 1:
            y = column_or_1d(y, warn=True)
        # scikit-learn spends no degree of freedom on the intercept, which this half gives back.
        half = 0.5 * bool(self.fit_intercept)
        self._posterior = fit = bayesian_ridge(
            X, y, fit_intercept=self.fit_intercept, sample_weight=by_position(sample_weight),
            weights_are_counts=True,
            hyperprior=(self.alpha_1 + half, self.alpha_2, self.lambda_1, self.lambda_2),
        )  # fmt: skip
        self._keep(fit.coef, fit.intercept)
        noise = float(fit.noise_variance)
        self.alpha_, self.lambda_ = 1 / noise, min(float(fit.lam) / noise, 1e300)
        self.X_offset_, self.X_scale_, self.n_iter_ = fit.feature_means, np.ones(len(fit.coef)), 1
        self.scores_: Array | list[float] = []
        if self.compute_score:
            score = fit.log_evidence + half * np.log(fit.total_weight * self.alpha_ / (2 * np.pi))
            score += self.alpha_1 * np.log(self.alpha_) - self.alpha_2 * self.alpha_
            score += self.lambda_1 * np.log(self.lambda_) - self.lambda_2 * self.lambda_
            self.scores_ = np.array([score])
        return self

    @property
    def sigma_(self) -> Array:
        return self._posterior.covariance

    def predict(self, X: TableLike, return_std: bool = False) -> Array | tuple[Array, Array]:  # type: ignore[override]
        """Predict for X of shape (m, d): means of shape (m,), and perhaps their deviations."""
        if not return_std:
            return self._decision(X)
        X = self._new_features(X)
        return self._posterior.predict(X, return_std=True)
