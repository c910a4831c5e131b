"""A mergeable summary of rows, which serves folds, streams and clusters."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from quadopt.inputs.regression import Data
from quadopt.inputs.tables import Table
from quadopt.linalg.blas import matmul
from quadopt.linalg.least_squares.compress import WELL_CONDITIONED, compress
from quadopt.linalg.least_squares.design import Design, SmallDesign
from quadopt.linalg.least_squares.extended import LONG, affordable, triangular
from quadopt.types import Array


class Summary(NamedTuple):
    """A few rows that stand for many: ‖T − Zw‖² = ‖U − Rw‖² + rest, about the means.

    Attributes
    ----------
    rows : int
        How many rows of positive weight there were.
    weight, log_weight : float
        The sum of their weights, and of those weights' logarithms.
    shift, offset : ndarray of shape (d + k,)
        The means of X and then y, in two parts.
    R : ndarray of shape (m, d), with m ≤ d
    U : ndarray of shape (m, k)
    rest : ndarray of shape (k,)
        The arrays may be in long double, which only `merge` and `design` take: see `rounded`.
    """

    rows: int
    weight: float
    log_weight: float
    shift: Array
    offset: Array
    R: Array
    U: Array
    rest: Array

    def rounded(self) -> "Summary":
        """Return the summary in float64."""
        if self.R.dtype == np.float64:
            return self
        shift = self.shift.astype(np.float64)
        offset = (self.shift - shift) + self.offset
        arrays = (part.astype(np.float64) for part in (offset, self.R, self.U, self.rest))
        return Summary(self.rows, float(self.weight), self.log_weight, shift, *arrays)

    def mean(self) -> Array:
        """Return the means of X."""
        return (self.shift + self.offset)[: self.R.shape[1]]

    def mean_error(self, w: Array) -> Array:
        """Return the mean of y − Xw, for w of shape (d, k): the intercept that goes with w."""
        d = len(w)
        coarse, fine = (part[d:] - matmul(w.T, part[:d]) for part in (self.shift, self.offset))
        return coarse + fine

    def system(self, centre: bool) -> tuple[Array, Array]:
        """Return R and U, with the means as a further row if there is no intercept."""
        if centre:
            return self.R, self.U
        x, y = np.split(np.sqrt(self.weight) * (self.shift + self.offset), [self.R.shape[1]])
        return np.vstack([x, self.R]), np.vstack([y, self.U])

    def design(self, centre: bool, ndim: int) -> SmallDesign:
        """Return a design with the same coefficients, for targets of `ndim` dimensions."""
        R, U = self.system(centre)
        if R.dtype != np.float64:  # a triangle loses least by rounding
            triangular(both := np.hstack([R, U]), R.shape[1])
            R, U = np.hsplit(both.astype(np.float64), [R.shape[1]])
        # Rows of zeros keep a summary that is nearly square on the primal route.
        spare = R.shape[1] + 1 - len(R) if 2 * len(R) >= R.shape[1] or not len(R) else 0
        R, U = (np.vstack([M, np.zeros((spare, M.shape[1]))]) for M in (R, U))
        design = SmallDesign(Data(Table(R), U if ndim == 2 else U[:, 0], None), False)
        design.rows_behind, design.baseline = self.rows, self.rounded().baseline(centre)
        return design

    def baseline(self, centre: bool) -> Any:
        """Return the length that centring took off each column."""
        return np.sqrt(self.weight) * self.mean() * centre

    def about(self, origin: "Summary") -> Array:
        """Return the means less another summary's, without cancellation."""
        return (self.shift - origin.shift) + (self.offset - origin.offset)


def summarise(design: Design, limit: float = WELL_CONDITIONED) -> Summary:
    """Summarise a centred design."""
    weights, k = design.weights, design.y[0].size
    kept = None if weights is None else np.flatnonzero(weights)
    rows = design.n if kept is None else len(kept)
    logs = 0.0 if weights is None else float(np.log(weights[kept]).sum())
    if rows > design.d + 1:
        R, U, rest = compress(design, limit)
    else:
        # Reflect the intercept's direction onto the heaviest row, which centring has emptied.
        which = np.arange(rows) if weights is None else np.argsort(-weights, kind="stable")[:rows]
        both = np.column_stack([design.part(which), design.targets(which)])
        root = np.ones(rows) if weights is None else np.sqrt(weights[which])
        both = both[1:] - np.outer(root[1:] / (root[0] + np.sqrt(design.total)), both[0])
        R, U, rest = both[:, : design.d].copy(), both[:, design.d :].copy(), np.zeros(k)
    shift, offset = (
        np.append(design.shift, design.y_shift),
        np.append(design.offset, design.y_offset),
    )
    return Summary(rows, design.total, logs, shift, offset, R, U, rest)


def summarise_finely(data: Data) -> Summary:
    """Summarise a few rows in long double."""
    X, weights = data.table.values, np.ones(len(data.y)) if data.weights is None else data.weights
    kept = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    X = X.toarray() if sparse.issparse(X) else X[:].astype(np.float64)
    s = weights[kept].astype(LONG)
    M = np.column_stack([np.zeros(len(X)), X, data.y])[kept].astype(LONG)
    shift = M[0, 1:].copy()  # which makes a constant column exactly zero
    M -= M[0].copy()
    M[:, 0] = 1  # the intercept's column, whose reflection centres the others
    M *= np.sqrt(s)[:, None]
    R, U, rest = triangular(M, 1 + X.shape[1])
    offset = np.append(R[0, 1:], U[0]) / R[0, 0]
    logs = float(np.log(weights[kept]).sum())
    return Summary(len(kept), s.sum(), logs, shift, offset, R[1:, 1:], U[1:], rest)


def merge(parts: Sequence[Summary], limit: float = WELL_CONDITIONED) -> Summary:
    """Return the summary of all the parts' rows together."""
    if len(parts) == 1:
        return parts[0]
    height, width = sum(len(part.R) + 1 for part in parts), len(parts[0].shift)
    fine = affordable(height, width) and all(part.R.dtype != np.float64 for part in parts)
    parts = [part if fine else part.rounded() for part in parts]
    first, *others = parts = sorted(parts, key=lambda part: -part.weight)
    d, weight, drift, links = first.R.shape[1], first.weight, 0.0 * first.offset, []
    for part in others:  # each gap between means is one more row
        gap, share = part.about(first) - drift, part.weight / (weight + part.weight)
        links.append(np.sqrt(weight * share) * gap)
        drift, weight = drift + share * gap, weight + part.weight
    R = np.vstack([*(part.R for part in parts), np.array(links)[:, :d]])
    U = np.vstack([*(part.U for part in parts), np.array(links)[:, d:]])
    rest = sum(part.rest for part in parts)
    if len(R) > d:
        if fine:
            R, U, more = triangular(np.hstack([R, U]), d)
        else:
            R, U, more = compress(SmallDesign(Data(Table(R), U, None), False), limit)
        rest = rest + more
    # Moving the shift keeps the offset small, however far a stream drifts.
    shift = first.shift + (first.offset + drift)
    offset = ((first.shift - shift) + first.offset) + drift
    rows, logs = sum(part.rows for part in parts), sum(part.log_weight for part in parts)
    return Summary(rows, weight, logs, shift, offset, R, U, np.asarray(rest))
