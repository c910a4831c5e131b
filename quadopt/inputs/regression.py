"""Checks on a regression's rows, targets, weights and penalties."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from quadopt.inputs.arrays import as_floats, as_real, check_finite, check_not_negative
from quadopt.inputs.tables import Labels, Table, as_table, row_labels
from quadopt.types import Array, Index, Names, Unchecked


class Data(NamedTuple):
    """Checked arguments of a regression. Rows of weight zero have been dropped."""

    table: Table
    y: Array  # (n,) or (n, k)
    weights: Array | None
    targets: Names | None = None  # the column names of y

    def take(self, rows: Index) -> "Data":
        """Return some of the rows: a view for a slice, and otherwise a copy."""
        weights = None if self.weights is None else self.weights[rows]
        return Data(Table(self.table.values[rows], self.table.names), self.y[rows], weights)

    def kept(self, rows: Index) -> Index:
        """Turn the caller's row numbers into positions here, leaving out the dropped ones."""
        numbers = self.table.rows
        if numbers is None:
            return rows
        if isinstance(rows, slice):
            return slice(*np.searchsorted(numbers, [rows.start, rows.stop]).tolist())
        return np.searchsorted(numbers, rows[np.isin(rows, numbers)])


def as_data(
    X: Unchecked,
    y: Unchecked,
    sample_weight: Unchecked,
    order: Names | None = None,
    chunk: bool = False,
    products: bool = False,
) -> Data:
    """Check X, y and the weights, and that their rows correspond. A chunk may weigh nothing.

    `products` is as for `as_table`.
    """
    table = as_table(X, "X", order, products)
    n = table.values.shape[0]
    if not n and not chunk:
        raise ValueError(f"X has no rows (shape={table.values.shape}). A fit needs at least one.")
    if y is None:
        raise ValueError("A fit requires y to be passed, but the target y is None.")
    if type(y) is not np.ndarray or sample_weight is not None:
        check_labels(X=table.labels, y=row_labels(y), sample_weight=row_labels(sample_weight))
    targets = None
    if _is_frame(y):
        values, targets, *_ = as_table(y, "y")
        y = values[:]
    y = as_real(y, "y").astype(np.float64, copy=False)
    if not 0 < y.ndim < 3 or len(y) != n or 0 in y.shape[1:]:
        raise ValueError(f"X has {n} rows, so y must have shape ({n},) or ({n}, k), not {y.shape}.")
    weights = None if sample_weight is None else as_weights(sample_weight, n, chunk)
    if weights is not None and not weights.all():
        rows = np.flatnonzero(weights)
        table, y, weights = table.keeping(rows), y[rows], weights[rows]
    check_finite(y, "y", targets, table.rows)
    if type(table.values) is sparse.csr_array:
        table.check_finite()
    return Data(table, y, weights, targets)


def check_labels(**indexes: Labels) -> None:
    """Refuse pandas arguments whose rows would be paired wrongly."""
    labelled = [(name, index) for name, index in indexes.items() if index is not None]
    for name, index in labelled[1:]:
        if len(index) == len(labelled[0][1]) and not index.equals(labelled[0][1]):
            raise ValueError(
                f"{labelled[0][0]} and {name} have different row indexes. Align them, or pass "
                f"{name}.to_numpy() to pair rows by position."
            )


def shared_labels(known: "Labels | Names", **values: Unchecked) -> "Labels | Names":
    """Return the unknowns' labels, if any. Refuse pandas arguments that put them otherwise."""
    for name, value in values.items():
        labels = None if value is None or type(value) is np.ndarray else row_labels(value)
        if known is None:
            known = labels
        elif labels is not None and labels.isin(known).any() and list(labels) != list(known):
            raise ValueError(
                f"{name}'s index differs from that of the other arguments. Reindex it, or pass "
                f"{name}.to_numpy() if its entries are already in the right order."
            )
    return known


def as_weights(value: Unchecked, n: int, chunk: bool = False) -> Array:
    """Return n weights that are at least zero."""
    weights = as_floats(value, "sample_weight")
    if weights.shape not in ((), (n,)):
        raise ValueError(f"sample_weight must have shape ({n},), but has shape {weights.shape}.")
    check_not_negative(weights, "sample_weight")
    if not (chunk or weights.any()):
        raise ValueError("sample_weight is zero for every row. At least one must be above zero.")
    return np.ascontiguousarray(weights) if weights.ndim else np.full(n, weights)


def by_name(value: Unchecked, name: str, names: Names | None) -> Unchecked:
    """Put a pandas Series of per-feature values into the order of X's columns."""
    labels = row_labels(value) if names is not None else None
    if labels is None or names is None or (name == "lam" and value.shape[:-1] == (1,)):
        return value
    if len(labels) != len(names) or set(labels) != set(names):
        odd = [key for key in names if key not in labels] or [k for k in labels if k not in names]
        raise ValueError(f"{name} must have one entry for each column of X, but differs at {odd}.")
    return value.loc[names]


def by_column(M: Unchecked, names: "Labels | Names", name: str) -> Unchecked:
    """Put a frame's columns, or a Series, into the order of the unknowns' labels."""
    if names is None or type(M) is np.ndarray or isinstance(M, list | tuple):
        return M
    labels = getattr(M, "columns", getattr(M, "index", None))
    if labels is None or not (shared := set(labels) & set(names)):
        return M
    if len(shared) != len(names) or len(labels) != len(names):
        odd = sorted(map(str, set(labels) ^ set(names)))
        raise ValueError(f"{name} must have one label for each unknown, but they differ at {odd}.")
    return M[list(names)]


def _is_frame(value: Unchecked) -> bool:
    return hasattr(value, "columns") and getattr(value, "ndim", 2) == 2


def by_target(value: Unchecked, targets: Names | None, name: str) -> Unchecked:
    """Put a frame's columns into the order of y's."""
    if targets is None or not _is_frame(value):
        return value
    if odd := set(targets) ^ set(value.columns):
        raise ValueError(f"{name} must have the targets' columns, but differs at {list(odd)}.")
    return value[targets]


def as_penalty(
    lam: Unchecked, d: int, y_shape: tuple[int, ...], names: Names | None
) -> float | Array:
    """Return a float, or an array: (d,) per feature, (1, k) per target or (d, k) for both."""
    if isinstance(lam, float | int) and 0 <= lam < np.inf:
        return float(lam)
    if lam is None or isinstance(lam, str | float):
        raise ValueError(
            f"lam is {'negative' if isinstance(lam, float) and lam < 0 else 'not a finite number'} "
            f"({lam!r}). It must be >= 0; ridge_cv chooses one from the data."
        )
    array = as_floats(by_name(lam, "lam", names), "lam")
    k = y_shape[1] if len(y_shape) == 2 else 1
    if array.shape not in ((), (d,), (1, k), (d, k)):
        raise ValueError(
            f"lam must be a number, or have shape ({d},) per feature, (1, {k}) per target or "
            f"({d}, {k}) for both, but has shape {array.shape}."
        )
    check_not_negative(array, "lam")
    if array.ndim == 2 and len(array) > 1 and k == 1:
        return array[:, 0].copy()
    return array.copy() if array.ndim else float(array)
