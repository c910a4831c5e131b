"""A fitted linear model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from quadopt.regression.distributed import is_dask, lazily
from quadopt.regression.inference import describe
from quadopt.regression.labelled import Accumulated
from quadopt.regression.posterior import Posterior
from quadopt.regression.predict import features, linear_map
from quadopt.regression.sources import Setting
from quadopt.regression.storable import Storable
from quadopt.regression.summary import FitSummary
from quadopt.solution import Solution
from quadopt.types import Array, Names, PerColumn, TableLike


@dataclass(eq=False, repr=False)
class RidgeFit(Storable):
    """A linear model. It holds no training data.

    Attributes
    ----------
    coef : ndarray of shape (d,) or (d, k)
        In the units of X and y.
    intercept : float or ndarray of shape (k,)
        Zero unless one was fitted.
    lam : float or ndarray of shape (d,), (1, k) or (d, k)
    feature_names : list or None
        X's column names, if it was a data frame.
    solution : Solution
        How the coefficients were found.
    """

    coef: Array
    intercept: PerColumn
    lam: float | Array
    feature_names: Names | None
    solution: Solution
    _setting: Setting

    def predict(self, X: TableLike) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : array_like, sparse matrix, data frame or LinearOperator, of shape (m, d)
            A frame's columns are matched by name; further columns are ignored.

        Returns
        -------
        ndarray of shape (m,) or (m, k)
            A lazy Dask array, for Dask input.
        """
        if is_dask(X):
            return lazily(self.predict, X)
        table = features(X, self.feature_names, len(self.coef), products=True)
        return linear_map(table, self.coef, self.intercept)

    def summary(
        self,
        X: TableLike | Accumulated,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        errors: str = "classical",
        clusters: ArrayLike | None = None,
    ) -> FitSummary:
        """Return the coefficients with their standard errors, the degrees of freedom and R².

        Parameters
        ----------
        X, y, sample_weight
            The data that the fit was made from, since it keeps none; or its accumulator alone.
        errors : {"classical", "HC0", "HC1", "HC2", "HC3"}
            Classical errors take the noise variance to be σ² over the weight; for a Bayesian fit
            they are the posterior's. The others let each row have its own variance, and need the
            rows in memory. HC3 is the safest with few rows.
        clusters : array_like of shape (n,), optional
            Labels of any type, within which the noise may be correlated. The usual correction for
            few clusters is made, unless `errors` is "HC0".

        Returns
        -------
        FitSummary
            It prints as a table, and renders as one in notebooks.
        """
        return describe(self, X, y, sample_weight, errors, clusters, self._belief())

    def _belief(self) -> tuple[Posterior, Array] | None:
        """Return a Bayesian fit's posterior and noise variances."""
        return None

    def __repr__(self) -> str:
        lam = f"{self.lam:.4g}" if np.ndim(self.lam) == 0 else f"of shape {np.shape(self.lam)}"
        return (
            f"<{type(self).__name__}: coef of shape {self.coef.shape}, lam {lam}, "
            f"by {self.solution.solver}>"
        )
