"""A fitted linear model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from quadopt.inputs.tables import Table, as_table
from quadopt.linalg.threads import over_blocks
from quadopt.regression.sources import Setting
from quadopt.regression.summary import FitSummary, describe
from quadopt.solution import Solution
from quadopt.types import Array


@dataclass(eq=False, repr=False)
class RidgeFit:
    """A linear model. It holds no training data.

    Attributes
    ----------
    coef : ndarray of shape (d,) or (d, k)
        In the units of X and y.
    intercept : float or ndarray of shape (k,)
        Zero unless one was fitted.
    lam : float or ndarray of shape (d,) or (1, k)
    feature_names : list or None
        X's column names, if it was a data frame.
    solution : Solution
        How the coefficients were found.
    """

    coef: Array
    intercept: Any
    lam: Any
    feature_names: list[Any] | None
    solution: Solution
    _setting: Setting

    def predict(self, X: Any) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : array_like, sparse matrix or data frame, of shape (m, d)
            A frame's columns are matched by name; further columns are ignored.

        Returns
        -------
        ndarray of shape (m,) or (m, k)
        """
        table = features(X, self.feature_names, len(self.coef))
        return linear_map(table, self.coef, self.intercept)

    def summary(self, X: Any, y: Any = None, sample_weight: Any = None) -> FitSummary:
        """Return the coefficients with their standard errors, the degrees of freedom and R².

        Parameters
        ----------
        X, y, sample_weight
            The data that the fit was made from, since it keeps none.

        Returns
        -------
        FitSummary
            It prints as a table, and renders as one in notebooks.
        """
        return describe(self, X, y, sample_weight, posterior=None)

    def __repr__(self) -> str:
        lam = f"{self.lam:.4g}" if np.ndim(self.lam) == 0 else f"of shape {self.lam.shape}"
        return (
            f"<{type(self).__name__}: coef of shape {self.coef.shape}, lam {lam}, "
            f"by {self.solution.solver}>"
        )


def features(X: Any, names: list[Any] | None, d: int) -> Table:
    """Check that new rows have the columns of a fit."""
    table = as_table(X, "X", names)
    if table.values.shape[1] != d:
        raise ValueError(f"X has {table.values.shape[1]} columns, but the fit has {d}.")
    return table


def linear_map(table: Table, coef: Array, intercept: Any) -> Array:
    """Return X·coef + intercept, and refuse an X that is not finite."""
    X = table.values
    n, d = X.shape
    if sparse.issparse(X):
        return X @ coef + intercept
    out = np.empty((n, *coef.shape[1:]))

    def work(blocks: Any) -> bool:
        finite = True
        for rows in blocks:
            block = np.matmul(X[rows].astype(np.float64, copy=False), coef, out=out[rows])
            finite &= np.isfinite(block.sum())  # a NaN or infinity in X always shows here
            block += intercept
        return finite

    if n * d <= 9000:
        with np.errstate(all="ignore"):
            finite = work([slice(None)])
    else:
        finite = all(over_blocks(work, n, max(256, 2**18 // d)))
    if not finite:
        table.check_finite()
    return out
