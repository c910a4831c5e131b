"""A ridge fit for each group of rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from quadopt.inputs.regression import check_labels
from quadopt.inputs.stacks import as_groups
from quadopt.inputs.tables import row_labels
from quadopt.regression.fit import RidgeFit
from quadopt.regression.many.labelled import Columns, grouped, label_of
from quadopt.regression.predict import features
from quadopt.regression.ridge import ridge
from quadopt.regression.storable import Storable
from quadopt.types import Array, Names, TableLike

if TYPE_CHECKING:
    import pandas


@dataclass(eq=False, repr=False)
class GroupedFit(Storable):
    """A linear model for each of g groups.

    Attributes
    ----------
    groups : ndarray of shape (g,)
        The labels, sorted. A group whose rows all have weight zero is left out.
    coefs : ndarray of shape (g, d) or (g, d, k)
    intercepts : ndarray of shape (g,) or (g, k)
        Zero unless they were fitted.
    converged : ndarray of shape (g,)
        False only under ``check=False``, where that group's fit is NaN.
    feature_names : list or None
    """

    groups: Array
    coefs: Array
    intercepts: Array
    converged: Array
    feature_names: Names | None
    _columns: Columns
    _label_name: object

    def predict(self, X: TableLike, groups: ArrayLike) -> Array:
        """Predict each row by its own group's model.

        Parameters
        ----------
        X : array_like, sparse matrix or data frame, of shape (n, d)
        groups : array_like of shape (n,)
            Each must be a label that was fitted.

        Returns
        -------
        ndarray of shape (n,) or (n, k)
        """
        table = features(X, self.feature_names, self.coefs.shape[1])
        check_labels(X=table.labels, groups=row_labels(groups))
        table.check_finite()
        n, d = table.values.shape
        asked, known = as_groups(groups, n), {label: i for i, label in enumerate(self.groups)}
        fitted = np.array([known.get(label, -1) for label in asked.labels], np.intp)[asked.codes]
        if n and fitted.min() < 0:
            row = fitted.argmin()
            raise ValueError(
                f"groups at row {row} is {label_of(asked, asked.codes[row])}, which was not fitted."
            )
        out, step = self.intercepts[fitted], max(1, 2**17 // self.coefs[0].size)
        if sparse.issparse(table.values):
            entries = sparse.coo_array(table.values)
            spread = entries.data, (entries.row, d * fitted[entries.row] + entries.col)
            stacked = self.coefs.reshape(-1, *self.coefs.shape[2:])
            return out + sparse.csr_array(spread, shape=(n, len(stacked))) @ stacked
        for start in range(0, n, step):
            rows = slice(start, start + step)
            out[rows] += np.einsum("ij,ij...->i...", table.values[rows], self.coefs[fitted[rows]])
        return out

    def to_frame(self) -> "pandas.DataFrame":
        """Return a pandas frame with a row for each group: its coefficients, and any intercept."""
        frame = self._columns.frame(self.groups, self.coefs, intercept=self.intercepts)
        return frame.rename_axis(index=[self._label_name])

    def __repr__(self) -> str:
        return f"<GroupedFit: coefs of shape {self.coefs.shape}>"


def ridge_by_group(
    X: TableLike,
    y: ArrayLike,
    lam: ArrayLike,
    groups: ArrayLike,
    *,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    standardize: bool = False,
    check: bool = True,
) -> GroupedFit:
    """Fit `ridge` to each group's own rows.

    Parameters
    ----------
    X, y, lam, fit_intercept, sample_weight, standardize
        As for `ridge`. Each group is standardised by its own deviations.
    groups : array_like of shape (n,)
        Labels of any type, in any order. A group may have as few as one row.
    check : bool
        If False, a group that cannot be fitted gets NaN in place of an error.

    Returns
    -------
    GroupedFit

    Examples
    --------
    >>> fit = ridge_by_group([[1], [1], [2]], [5, 2, 10], 0, ["b", "a", "b"])
    >>> fit.groups.tolist(), fit.coefs.ravel().tolist()
    (['a', 'b'], [2.0, 5.0])
    """
    if groups is None:
        raise ValueError("groups is None. For one fit to all the rows, use ridge.")
    many, found, _, columns, _ = grouped(
        X, y, lam, groups, sample_weight, fit_intercept, standardize
    )
    present = np.logical_or.reduceat(many.order >= 0, many.starts[:-1])

    def fit(i: int) -> RidgeFit:
        rows = many.order[many.starts[i] : many.starts[i + 1]]
        return many.single(ridge, rows[rows >= 0])

    many.groups(together=True)
    members = many.members
    left = np.flatnonzero(present & ~members.converged)
    many.one_by_one(left, fit, lambda i: f"group {label_of(found, i)}", check)
    return GroupedFit(
        found.labels[present], many.shaped(members.W[present]),
        many.shaped(many.intercepts[present]), members.converged[present],
        columns.features, columns, getattr(groups, "name", None),
    )  # fmt: skip
