"""A mergeable summary of rows, which serves folds, streams and clusters."""

from collections.abc import Sequence
from functools import reduce
from math import inf
from typing import NamedTuple

import numpy as np

from quadopt.inputs.regression import Data
from quadopt.least_squares.compress import WELL_CONDITIONED, compress
from quadopt.least_squares.design import Behind, Original, shown_weight
from quadopt.least_squares.moments import Moments, moments_of
from quadopt.least_squares.plan import STACKED_QR_UP_TO
from quadopt.least_squares.prepare import FirstPass, make_design
from quadopt.least_squares.stored import SmallDesign, StoredDesign
from quadopt.linalg.blas import matmul
from quadopt.linalg.compensated import Doubled, product, two_sum
from quadopt.types import Array, Index

# Rows in memory can be read again to refine a fit, so their summary may be a little rougher.
SELECTION_LIMIT = 1e-5
_FEW_ROWS = 250_000  # rows × columns², up to which exact moments take under a millisecond
_FADED = 1e-200  # a weight below which the moments would soon underflow
_COPIED_AT_ONCE = 2**21  # entries of X


class Summary(NamedTuple):
    """A few rows that stand for many: ‖T − Zw‖² = ‖U − Rw‖² + rest, about the means.

    Attributes
    ----------
    rows : int
        How many there were.
    weight, log_weight : float
        The sum of their weights, and of those weights' logarithms.
    shift, offset : ndarray of shape (d + k,)
        The means of X and then y, in two parts.
    R : ndarray of shape (m, d), with m ≤ d
    U : ndarray of shape (m, k)
    rest : ndarray of shape (k,)
    moments : Moments or None
        Kept where the rows cannot be read again.
    top_weight : float
        That of the heaviest row.
    """

    rows: int
    weight: float
    log_weight: float
    shift: Array
    offset: Array
    R: Array
    U: Array
    rest: Array
    moments: Moments | None
    top_weight: float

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

    def design(self, centre: bool, ndim: int, original: Original | None = None) -> SmallDesign:
        """Return a design with the same coefficients, for targets of `ndim` dimensions."""
        R, U = self.system(centre)
        # Rows of zeros keep a summary on the primal route, which its moments can refine.
        wide = 2 * len(R) < R.shape[1] > STACKED_QR_UP_TO
        spare = int(not len(R)) if wide else R.shape[1] + 1 - len(R)
        R, U = (np.vstack([M, np.zeros((spare, M.shape[1]))]) for M in (R, U))
        U, rest = (U, self.rest) if ndim == 2 else (U[:, 0], self.rest[0])
        original = original or (self.moments and self.moments._replace(centre=centre))
        return SmallDesign.of(R, U, Behind(self.rows, self.baseline(centre), rest, original))

    def baseline(self, centre: bool) -> Array:
        """As `Design.baseline`."""
        return np.sqrt(shown_weight(self.weight, self.top_weight)) * self.mean() * centre

    def reordered(self, columns: Array, targets: Array) -> "Summary":
        """Return the summary with its columns and its targets in another order."""
        both = np.append(columns, len(columns) + targets)
        return self._replace(
            shift=self.shift[both], offset=self.offset[both], R=self.R[:, columns],
            U=self.U[:, targets], rest=self.rest[targets],
            moments=self.moments and self.moments.reordered(columns, targets),
        )  # fmt: skip

    def faded(self, factor: float) -> "Summary | None":
        """Return the summary with every weight multiplied by a factor; None if all underflow."""
        if factor < 1 and not self.top_weight * factor > _FADED:
            return None
        root, moments = factor**0.5, self.moments and self.moments.faded(factor)
        return self._replace(
            weight=factor * self.weight, log_weight=self.log_weight + self.rows * np.log(factor),
            R=root * self.R, U=root * self.U, rest=factor * self.rest,
            top_weight=factor * self.top_weight,
            moments=moments if moments and moments.in_range() else None,
        )  # fmt: skip

    def less(self, prior: Array) -> "Summary":
        """Return the summary with X·prior taken from the targets."""
        d, prior = len(prior), prior.reshape(len(prior), -1)
        shift = np.append(self.shift[:d], self.mean_error(prior))
        offset = np.append(self.offset[:d], np.zeros(prior.shape[1]))
        return self._replace(shift=shift, offset=offset, U=self.U - self.R @ prior, moments=None)

    def about(self, origin: "Summary") -> Array:
        """Return the means less another summary's, without cancellation."""
        return (self.shift - origin.shift) + (self.offset - origin.offset)


def summarise(design: StoredDesign, limit: float = WELL_CONDITIONED, last: bool = False) -> Summary:
    """Summarise a centred design, with its moments if this is the `last` sight of its rows."""
    n, d, weights, sound, dependent = design.n, design.d, design.weights, False, False
    if n > d + 1:
        R, U, rest, sound, dependent = compress(design, limit)
    else:
        # Reflect the intercept's direction onto the heaviest row, which centring has emptied.
        order = np.arange(n) if weights is None else np.argsort(-weights, kind="stable")
        both = np.column_stack([design.part(order), design.targets(order)])
        root = np.ones(n) if weights is None else np.sqrt(weights[order])
        both = both[1:] - np.outer(root[1:] / (root[0] + np.sqrt(design.total)), both[0])
        R, U, rest = both[:, :d].copy(), both[:, d:].copy(), np.zeros(design.y[0].size)
    shift = np.append(design.shift, design.y_shift)
    offset = np.append(design.offset, design.y_offset)
    moments = None
    if last and sound and n * len(shift) ** 2 > _FEW_ROWS:  # R has lost no digit that is promised
        whole = np.hstack([R, U])
        products = product(R.T, whole) if dependent else Doubled.of(matmul(R.T, whole))
        moments = Moments(Doubled.of(design.total), two_sum(shift, offset), products)
    elif last:
        moments = moments_of(design)
    logs, top = (0.0, 1.0) if weights is None else (np.log(weights).sum(), weights.max())
    moments = moments if moments and moments.in_range() else None
    return Summary(n, design.total, logs, shift, offset, R, U, rest, moments, top)


def summary_of(data: Data, rows: Index, last: bool = False) -> Summary | None:
    """Summarise some rows, copying only a few at a time. None if there are none."""
    (n, d), limit = data.table.values.shape, WELL_CONDITIONED if last else SELECTION_LIMIT
    chosen = range(n)[rows] if isinstance(rows, slice) else rows
    if not len(chosen):
        return None
    if isinstance(rows, slice) and (len(chosen) == n or isinstance(data.table.values, np.ndarray)):
        parts = iter([data if len(chosen) == n else data.take(rows)])
    else:
        positions, step = np.arange(n)[rows], max(4 * d, _COPIED_AT_ONCE // d)
        parts = (data.take(positions[i : i + step]) for i in range(0, len(positions), step))
    first = FirstPass(exact=True, uniform=False)
    summaries = (summarise(make_design(part, True, first), limit, last) for part in parts)
    return reduce(lambda a, b: merge([a, b], inf if last else limit), summaries)


def merge(parts: Sequence[Summary], limit: float = SELECTION_LIMIT) -> Summary:
    """Return the summary of all the parts' rows together."""
    if len(parts) == 1:
        return parts[0]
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
        R, U, more, *_ = compress(SmallDesign.of(R, U), limit)
        rest = rest + more
    # Moving the shift keeps the offset small, however far a stream drifts.
    shift = first.shift + (first.offset + drift)
    offset = ((first.shift - shift) + first.offset) + drift
    rows, logs = sum(part.rows for part in parts), sum(part.log_weight for part in parts)
    top = max(part.top_weight for part in parts)
    each = [part.moments for part in parts if part.moments]
    moments = reduce(Moments.merged, each) if len(each) == len(parts) else None
    return Summary(rows, weight, logs, shift, offset, R, U, np.asarray(rest), moments, top)
