"""A ridge fit at each row, to the rows up to it."""

from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from quadopt.inputs.arrays import dense
from quadopt.inputs.controls import as_count, as_number
from quadopt.inputs.tables import Labels, as_table
from quadopt.regression.fit import RidgeFit
from quadopt.regression.many.labelled import Columns, grouped
from quadopt.regression.many.rows import Window
from quadopt.regression.many.runs import Runs
from quadopt.regression.storable import Storable
from quadopt.types import Array, Names, TableLike

if TYPE_CHECKING:
    import pandas

_HALVINGS = 1075  # after which a weight is zero in float64


@dataclass(eq=False, repr=False)
class RollingFit(Storable):
    """A linear model for each of n rows, in the order given.

    Attributes
    ----------
    coefs : ndarray of shape (n, d) or (n, d, k)
        NaN where there are too few rows yet, or none of positive weight.
    intercepts : ndarray of shape (n,) or (n, k)
    forecasts : ndarray of shape (n,) or (n, k)
        Each row's prediction by the fit of the row before it in its group, which has not seen it.
    converged : ndarray of shape (n,)
        Whether the row has a fit.
    feature_names : list or None
    """

    coefs: Array
    intercepts: Array
    forecasts: Array
    converged: Array
    feature_names: Names | None
    _columns: Columns
    _index: Labels

    def to_frame(self) -> "pandas.DataFrame":
        """Return a pandas frame on X's index: the coefficients, any intercept, and the forecast."""
        extra = {"intercept": self.intercepts, "forecast": self.forecasts}
        return self._columns.frame(self._index, self.coefs, **extra)

    def __repr__(self) -> str:
        return f"<RollingFit: coefs of shape {self.coefs.shape}>"


def rolling_ridge(
    X: TableLike,
    y: ArrayLike,
    lam: ArrayLike,
    window: int | None = None,
    *,
    halflife: float | None = None,
    min_rows: int | None = None,
    groups: ArrayLike | None = None,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    standardize: bool = False,
    check: bool = True,
) -> RollingFit:
    """Fit `ridge` at each row i, to rows i − window + 1 to i.

    Parameters
    ----------
    X, y, lam, fit_intercept, sample_weight, standardize
        As for `ridge`, with the rows in time order. A row of weight zero still takes its turn.
    window : int, optional
        By default, all the rows so far.
    halflife : float, optional
        Multiplies each row's weight by ½^(age/halflife), with its age counted in rows.
    min_rows : int, optional
        The first fit is at this many rows. By default the window, or else d + 1.
    groups : array_like of shape (n,), optional
        Labels of separate series, which may be interleaved. Rows are counted within each.
    check : bool
        If False, a window that cannot be fitted gets NaN in place of an error.

    Returns
    -------
    RollingFit

    Examples
    --------
    >>> rolling_ridge([[1], [1], [1]], [2, 4, 8], 0, window=2).coefs.ravel().tolist()
    [nan, 3.0, 6.0]
    """
    many, _, places, columns, index = grouped(
        X, y, lam, groups, sample_weight, fit_intercept, standardize
    )
    n, order, starts = len(places), many.order, many.starts
    length = n if window is None else as_count(window, "window", 1)
    least = (
        (many.d + 1 if window is None else length)
        if min_rows is None
        else as_count(min_rows, "min_rows")
    )
    if window is not None and least > length:
        raise ValueError(f"min_rows={least} is more than the window holds, {length}.")
    fading = inf if halflife is None else as_number(halflife, "halflife", positive=True)
    many.windows(places, Window(min(length, n), fading, min(least, n + 1)))
    members = many.members

    # Positions, in `order`, of the windows that the kernel has left, and of their first rows.
    left = np.flatnonzero(~members.converged.take(places))
    born = starts[np.searchsorted(starts, left, "right") - 1]
    first = np.maximum(born, left + 1 - int(min(length, n, _HALVINGS * fading + 1)))
    weighted = np.append(0, np.cumsum(order >= 0)) if many.weights is not None else np.arange(n + 1)
    wanted = (left - born + 1 >= least) & (weighted[left + 1] > weighted[first])
    members.W[places[left]], many.intercepts[places[left]] = np.nan, np.nan
    spans = dict(zip(places[left[wanted]].tolist(), zip(first[wanted], left[wanted])))

    runs = Runs(many, fading)

    def fit(i: int) -> RidgeFit:
        return runs.fit(spans[i][0], spans[i][1] + 1)

    many.one_by_one(spans, fit, "the window that ends at row {}".format, check)
    whole = (
        many.X if many.X.shape[0] == n else as_table(X).values[:]
    )  # a dropped row is forecast too
    forecasts = _forecasts(dense(whole), members.W, many.intercepts, places, starts)
    coefs, intercepts, forecasts = map(many.shaped, (members.W, many.intercepts, forecasts))
    return RollingFit(
        coefs, intercepts, forecasts, members.converged, columns.features, columns, index
    )


@np.errstate(all="ignore")
def _forecasts(X: Array, W: Array, intercepts: Array, places: Array, starts: Array) -> Array:
    out, step = np.empty(intercepts.shape), max(1, 2**16 // W[0].size)
    for low in range(1, len(X), step):
        now, before = (
            slice(low, min(low + step, len(X))),
            slice(low - 1, min(low + step, len(X)) - 1),
        )
        rows, fits = (now, before) if len(starts) == 2 else (places[now], places[before])
        out[rows] = np.einsum("ij,ijk->ik", X[rows], W[fits]) + intercepts[fits]
    out[places[starts[:-1]]] = np.nan
    return out
