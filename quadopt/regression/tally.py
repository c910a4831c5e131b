"""Summaries of a caller's rows, with the names and shapes that must agree for them to merge."""

from functools import reduce
from math import inf, isfinite, prod
from typing import Any, NamedTuple

import numpy as np

from quadopt.inputs.regression import Data
from quadopt.linalg import memory
from quadopt.linalg.least_squares.compress import WELL_CONDITIONED
from quadopt.linalg.least_squares.extended import affordable
from quadopt.linalg.least_squares.summary import Summary, merge, summarise, summarise_finely
from quadopt.linalg.threads import calm_blas
from quadopt.regression.prepare import FOR_SUMMARY, make_design

# Rows in memory can be read again for the final fit, so their summary may be a little rougher.
SELECTION_LIMIT = 1e-5


def summary_of(data: Data, rows: Any, limit: float = SELECTION_LIMIT) -> Summary | None:
    """Summarise some rows, copying only a few at a time. None if they have no weight."""
    n, d = data.table.values.shape
    if isinstance(rows, slice) and rows.indices(n) == (0, n, 1):
        parts: Any = [data]
    elif isinstance(rows, slice) and isinstance(data.table.values, np.ndarray):
        parts = [data.take(rows)]
    else:
        rows, step = np.arange(n)[rows], max(4 * d, 2**21 // d)
        parts = (data.take(rows[start : start + step]) for start in range(0, len(rows), step))
    summaries = (
        summarise(make_design(part, True, FOR_SUMMARY._replace(uniform=False)), limit)
        for part in parts
        if _has_weight(part)
    )
    first = next(summaries, None)
    return first and reduce(lambda a, b: merge([a, b], limit), summaries, first)


def _has_weight(data: Data) -> bool:
    return len(data.y) > 0 and (data.weights is None or bool(data.weights.any()))


class Tally(NamedTuple):
    """A summary, or None before any row has weight, and what its columns are called."""

    summary: Summary | None = None
    names: list[Any] | None = None
    targets: list[Any] | None = None
    y_shape: tuple[int, ...] = ()  # of one row's targets

    @np.errstate(all="ignore")
    def joined(self, other: "Tally") -> "Tally":
        """Return the tally of both, with the other's columns matched by name."""
        ours, theirs = self.summary, other.summary
        if ours is None or theirs is None:
            return other if ours is None else self
        d, k = ours.R.shape[1], len(ours.rest)
        columns = _order(self.names, other.names, d, "X")
        targets = _order(self.targets, other.targets, k, "y")
        if (theirs.R.shape[1], other.y_shape) != (d, self.y_shape):
            raise ValueError(
                f"Every chunk must have rows of shape ({d},) in X and {self.y_shape} in y, "
                f"as the first did, but one has ({theirs.R.shape[1]},) and {other.y_shape}."
            )
        both = np.append(columns, d + targets)
        theirs = theirs._replace(
            shift=theirs.shift[both], offset=theirs.offset[both], R=theirs.R[:, columns],
            U=theirs.U[:, targets], rest=theirs.rest[targets],
        )  # fmt: skip
        with calm_blas(d):  # always by QR, as the rounding of many merges would add up
            summary = _finite(merge([ours, theirs], inf))
        return Tally(
            summary, self.names or other.names, self.targets or other.targets, self.y_shape
        )


class Accumulated:
    """Something that can stand in for X and y, as it holds their tally."""

    _tally = Tally()


@np.errstate(all="ignore")
def tally(data: Data, total: int, rows: Any = slice(None)) -> Tally:
    """Summarise rows that will not be read again, out of `total` rows so far."""
    d = data.table.values.shape[1]
    memory.require(48 * d**2, f"A summary of {d:,} columns", "Fit X in memory, with quadopt.ridge.")
    if affordable(total, d + prod(data.y.shape[1:])):
        part = data.take(rows)
        part.table.check_finite()
        summary = summarise_finely(part) if _has_weight(part) else None
    else:
        with calm_blas(d):
            summary = summary_of(data, rows, WELL_CONDITIONED)
    return Tally(summary and _finite(summary), data.table.names, data.targets, data.y.shape[1:])


def _finite(summary: Summary) -> Summary:
    if not isfinite(summary.R.sum() + summary.U.sum() + summary.rest.sum() + summary.weight):
        raise ValueError("The sums of these rows are beyond float64's range. Rescale X or y.")
    return summary


def _order(ours: list[Any] | None, theirs: list[Any] | None, count: int, name: str) -> Any:
    if ours is None or theirs is None or ours == theirs:
        return np.arange(count)
    if odd := set(ours) ^ set(theirs):
        raise ValueError(f"The chunks of {name} differ in the columns {sorted(odd, key=str)}.")
    position = {key: j for j, key in enumerate(theirs)}
    return np.array([position[key] for key in ours])
