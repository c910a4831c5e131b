"""Exact ridge in one pass over chunks of rows."""

from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from quadopt.inputs.controls import Keywords, as_number
from quadopt.inputs.regression import as_data
from quadopt.regression.fit import RidgeFit
from quadopt.regression.labelled import Accumulated, LabelledSummary
from quadopt.regression.migrations import accumulator_state
from quadopt.regression.sources import Model, Summarised
from quadopt.regression.storable import Storable
from quadopt.solvers.auto import as_solver
from quadopt.solvers.protocol import Solver
from quadopt.types import ConstraintsLike, MatrixLike, TableLike


class RidgeAccumulator(Accumulated, Storable):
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
        return self._seen.summary.rows if self._seen.summary else 0

    def update(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None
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
        self._seen = self._seen.joined(LabelledSummary.of(data))
        return self

    def forget(self, factor: float) -> "RidgeAccumulator":
        """Multiply the weight of every row so far by a factor from 0 to 1, and return itself."""
        if (factor := as_number(factor, "factor")) > 1:
            raise ValueError(f"factor must be between 0 and 1, but is {factor}.")
        summary = self._seen.summary
        self._seen = self._seen._replace(summary=summary and summary.faded(factor))
        return self

    def __add__(self, other: object) -> "RidgeAccumulator":
        if isinstance(other, int) and not other:  # where sum() starts
            other = RidgeAccumulator()
        if not isinstance(other, RidgeAccumulator):
            return NotImplemented
        both = RidgeAccumulator()
        both._seen = self._seen.joined(other._seen)
        return both

    __radd__ = __add__

    @np.errstate(all="ignore")
    def fit(
        self,
        lam: ArrayLike,
        *,
        fit_intercept: bool = False,
        standardize: bool = False,
        penalty: MatrixLike | None = None,
        prior: ArrayLike | None = None,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        constraints: ConstraintsLike = None,
        solver: str | Solver = "auto",
        **keywords: Unpack[Keywords],
    ) -> RidgeFit:
        """Fit all the rows so far. More may be added afterwards.

        Parameters
        ----------
        lam, fit_intercept, standardize, penalty, prior, lower, upper, constraints
            As for `ridge`.
        solver, **keywords
            As for `ridge`.

        Returns
        -------
        RidgeFit
        """
        source = Summarised(self._seen, Model(fit_intercept, standardize, penalty, prior))
        strength, bounds = source.penalty(lam), source.bounds(lower, upper)
        rows, controls = source.constraints(constraints), source.controls(keywords)
        return RidgeFit(*source.fit(strength, bounds, as_solver(solver), controls, rows))

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(accumulator_state(state))

    def __repr__(self) -> str:
        return f"<RidgeAccumulator: {self.rows:,} rows>"
