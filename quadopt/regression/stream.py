"""Exact ridge in one pass over chunks of rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quadopt.inputs.regression import as_data
from quadopt.regression.fit import RidgeFit
from quadopt.regression.sources import Summarised
from quadopt.regression.tally import Accumulated, tally


class RidgeAccumulator(Accumulated):
    """Gathers rows into a summary of about d × d numbers, from which any penalty can be fitted.

    Accumulators add, in any order, and pickle. One can stand in for X, with ``y=None``, in
    `ridge_path`, `bayesian_ridge` and ``fit.summary``.

    Attributes
    ----------
    rows : int
        How many rows of positive weight it has seen.

    Examples
    --------
    >>> stream = RidgeAccumulator().update([[0], [1]], [1, 3]).update([[2]], [5])
    >>> stream.fit(2.0, fit_intercept=True).coef.round(6)
    array([1.])
    """

    @property
    def rows(self) -> int:
        return self._tally.summary.rows if self._tally.summary else 0

    def update(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "RidgeAccumulator":
        """Add a chunk of rows. If the chunk is rejected, nothing changes.

        Parameters
        ----------
        X : array_like, sparse matrix or data frame, of shape (m, d)
            A frame's columns are matched by name to the first chunk's.
        y : array_like of shape (m,) or (m, k)
        sample_weight : array_like of shape (m,), optional

        Returns
        -------
        RidgeAccumulator
            Itself.
        """
        data = as_data(X, y, sample_weight, chunk=True)
        self._tally = self._tally.joined(tally(data, self.rows + len(data.y)))
        return self

    def __add__(self, other: Any) -> "RidgeAccumulator":
        if isinstance(other, int) and not other:  # where sum() starts
            other = RidgeAccumulator()
        if not isinstance(other, RidgeAccumulator):
            return NotImplemented
        both = RidgeAccumulator()
        both._tally = self._tally.joined(other._tally)
        return both

    __radd__ = __add__

    @np.errstate(all="ignore")
    def fit(
        self,
        lam: ArrayLike,
        *,
        fit_intercept: bool = False,
        standardize: bool = False,
        **keywords: Any,
    ) -> RidgeFit:
        """Fit all the rows so far. More may be added afterwards.

        Parameters
        ----------
        lam, fit_intercept, standardize, **keywords
            As for `ridge`.

        Returns
        -------
        RidgeFit

        Raises
        ------
        ConvergenceError
            If X is so ill-conditioned that only its rows could give a right answer.
        """
        source = Summarised(self._tally, fit_intercept, standardize)
        return RidgeFit(*source.fit(lam, **keywords))

    def __repr__(self) -> str:
        return f"<RidgeAccumulator: {self.rows:,} rows>"
