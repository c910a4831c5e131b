"""Checks on grids of penalties and on cross-validation splits."""

from numbers import Integral
from typing import Any

import numpy as np

from quadopt.inputs.arrays import as_floats, check_not_negative
from quadopt.inputs.controls import as_count
from quadopt.types import Array

Split = tuple[Any, Any]  # training rows, or None for all but the test rows; and test rows


def as_grid(lams: Any, name: str = "lams") -> Array:
    """Return a new 1-D array of penalties, in the order given."""
    grid = np.array(as_floats(lams, name), ndmin=1)
    if grid.ndim != 1 or not grid.size:
        raise ValueError(f"{name} must list one or more numbers, but has shape {grid.shape}.")
    check_not_negative(grid, name)
    return grid


def contiguous_folds(k: Any, n: int) -> list[slice]:
    """Cut n rows as scikit-learn's KFold does: the first folds take the spare rows."""
    k = as_count(k, "cv", 2)
    if k > n:
        raise ValueError(f"cv={k} needs at least {k} rows, but X has n_samples={n}.")
    starts = [i * (n // k) + min(i, n % k) for i in range(k + 1)]
    return list(map(slice, starts[:-1], starts[1:]))


def as_splits(cv: Any, X: Any, y: Array | None, groups: Any) -> list[Split]:
    """Turn a count, a splitter or index pairs into checked splits."""
    n = len(X if y is None else y)
    if hasattr(cv, "split") and not isinstance(cv, str):
        cv = cv.split(X, y, groups)
    elif groups is not None:
        raise ValueError("groups needs cv to be a splitter that uses it, such as GroupKFold.")
    elif isinstance(cv, Integral):
        return [(None, fold) for fold in contiguous_folds(cv, n)]
    try:
        pairs = [(train, test) for train, test in cv]
    except (TypeError, ValueError) as error:
        if hasattr(cv, "gi_frame"):  # the splitter's own complaint
            raise
        raise TypeError(
            f"cv must be None, a number of folds, a splitter or (train, test) pairs, but is {cv!r}."
        ) from error
    splits = [
        (_as_rows(train, n, i), _as_rows(test, n, i)) for i, (train, test) in enumerate(pairs)
    ]
    if not splits:
        raise ValueError("cv gave no splits. A generator can be used only once.")

    def covers(*parts: Array) -> bool:
        return bool(np.all(np.bincount(np.concatenate(parts), minlength=n) == 1))

    if covers(*(test for _, test in splits)) and all(covers(*split) for split in splits):
        return [(None, test) for _, test in splits]
    return splits


def _as_rows(given: Any, n: int, split: int) -> Array:
    rows = np.asarray(given)
    if rows.dtype == bool and rows.shape == (n,):
        rows = np.flatnonzero(rows)
    if (
        rows.ndim != 1
        or not rows.size
        or rows.dtype.kind not in "iu"
        or not 0 <= rows.min() <= rows.max() < n
    ):
        raise ValueError(f"cv's split {split} must be two non-empty lists of positions below {n}.")
    return rows.astype(np.intp)
