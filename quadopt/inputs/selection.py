"""Checks on grids of penalties and on cross-validation splits."""

from collections.abc import Iterable
from numbers import Integral
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from quadopt.inputs.arrays import as_floats, check_not_negative
from quadopt.inputs.controls import as_count
from quadopt.inputs.regression import Data
from quadopt.types import Array, Index, Unchecked

NO_TRAINING_ROWS = "A split has no training rows of positive weight. Use other splits."


class Splitter(Protocol):
    """One of scikit-learn's splitters, or anything like them."""

    def split(
        self, X: Unchecked, y: Unchecked, groups: Unchecked
    ) -> Iterable[tuple[ArrayLike, ArrayLike]]: ...


Folds: TypeAlias = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]


class Split(NamedTuple):
    """The rows of one round of cross-validation."""

    train: Index | None  # None for all but the test rows, where the test rows partition X
    test: Index


def kept_splits(splits: list[Split], data: Data) -> list[Split]:
    """Leave the rows of weight zero out, and with them any split that then has nothing to test."""
    if data.table.rows is None:
        return splits

    def count(rows: Index) -> int:
        return rows.stop - rows.start if isinstance(rows, slice) else len(rows)

    every = (
        Split(None if train is None else data.kept(train), data.kept(test))
        for train, test in splits
    )
    splits = [split for split in every if count(split.test)]
    if not splits:
        raise ValueError("No held-out row has a positive weight. Use other splits.")
    if any(len(splits) < 2 if train is None else not count(train) for train, _ in splits):
        raise ValueError(NO_TRAINING_ROWS)
    return splits


def as_grid(lams: Unchecked, name: str = "lams") -> Array:
    """Return a new 1-D array of penalties, in the order given."""
    grid = np.array(as_floats(lams, name), ndmin=1)
    if grid.ndim != 1 or not grid.size:
        raise ValueError(f"{name} must list one or more numbers, but has shape {grid.shape}.")
    check_not_negative(grid, name)
    return grid


def contiguous_folds(k: Unchecked, n: int) -> list[slice]:
    """Cut n rows as scikit-learn's KFold does: the first folds take the spare rows."""
    k = as_count(k, "cv", 2)
    if k > n:
        raise ValueError(f"cv={k} needs at least {k} rows, but X has n_samples={n}.")
    starts = [i * (n // k) + min(i, n % k) for i in range(k + 1)]
    return list(map(slice, starts[:-1], starts[1:]))


def as_splits(cv: Unchecked, X: Unchecked, y: Unchecked, groups: Unchecked) -> list[Split]:
    """Turn a count, a splitter or index pairs into checked splits."""
    n = X.shape[0] if hasattr(X, "shape") else len(X)
    if hasattr(cv, "split") and not isinstance(cv, str):
        cv = cv.split(X, y.toarray() if sparse.issparse(y) else y, groups)
    elif groups is not None:
        raise ValueError("groups needs cv to be a splitter that uses it, such as GroupKFold.")
    elif isinstance(cv, Integral):
        return [Split(None, fold) for fold in contiguous_folds(cv, n)]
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
        return [Split(None, test) for _, test in splits]
    return [Split(*split) for split in splits]


def _as_rows(given: Unchecked, n: int, split: int) -> Array:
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
