"""A summary of a caller's rows, with the names and shapes that must agree for two to merge."""

from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from quadopt.inputs.regression import Data
from quadopt.least_squares.design import ALL
from quadopt.least_squares.summary import Summary, merge, summary_of
from quadopt.linalg import memory
from quadopt.linalg.threads import calm_blas
from quadopt.types import Array, Index, Names


class LabelledSummary(NamedTuple):
    """A summary, or None before any row has weight, and what its columns are called."""

    summary: Summary | None = None
    names: Names | None = None
    targets: Names | None = None
    y_shape: tuple[int, ...] = ()  # of one row's targets

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, data: Data, rows: Index = ALL) -> "LabelledSummary":
        """Summarise rows that will not be read again."""
        d = data.table.values.shape[1]
        memory.require(200 * d**2, f"A summary of {d:,} columns", "Fit X in memory.")
        with calm_blas(d):
            summary = summary_of(data, rows, last=True)
        return cls(summary and _finite(summary), data.table.names, data.targets, data.y.shape[1:])

    @np.errstate(all="ignore")
    def joined(self, other: "LabelledSummary") -> "LabelledSummary":
        """Return the summary of both, with the other's columns matched by name."""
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
        if (self.names, self.targets) != (other.names, other.targets):
            theirs = theirs.reordered(columns, targets)
        with calm_blas(d):  # always by QR, as the rounding of many merges would add up
            summary = _finite(merge([ours, theirs], inf))
        names, target_names = self.names or other.names, self.targets or other.targets
        return LabelledSummary(summary, names, target_names, self.y_shape)


class Accumulated:
    """Something that can stand in for X and y, as it holds their summary."""

    _seen = LabelledSummary()


def _finite(summary: Summary) -> Summary:
    if not isfinite(summary.R.sum() + summary.U.sum() + summary.rest.sum() + summary.weight):
        raise ValueError("The sums of these rows are beyond float64's range. Rescale X or y.")
    return summary


def _order(ours: Names | None, theirs: Names | None, count: int, name: str) -> Array:
    if ours is None or theirs is None or ours == theirs:
        return np.arange(count)
    if odd := set(ours) ^ set(theirs):
        raise ValueError(f"The chunks of {name} differ in the columns {sorted(odd, key=str)}.")
    position = {key: j for j, key in enumerate(theirs)}
    return np.array([position[key] for key in ours])
