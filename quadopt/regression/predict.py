"""Linear predictions for new rows."""

from typing import Any

import numpy as np
from scipy import sparse

from quadopt.inputs.tables import Table, as_table
from quadopt.linalg.threads import over_blocks
from quadopt.types import Array


def features(X: Any, names: list[Any] | None, d: int) -> Table:
    """Check that new rows have the columns of a fit."""
    table = as_table(X, "X", names)
    if table.values.shape[1] != d:
        raise ValueError(f"X has {table.values.shape[1]} columns, but the fit has {d}.")
    return table


def linear_map(table: Table, coef: Array, intercept: Any) -> Array:
    """Return X·coef + intercept, and refuse an X that is not finite."""
    X = table.values
    n, d = X.shape
    if sparse.issparse(X):
        return X @ coef + intercept
    out = np.empty((n, *coef.shape[1:]))

    def work(blocks: Any) -> bool:
        finite = True
        for rows in blocks:
            block = np.matmul(X[rows].astype(np.float64, copy=False), coef, out=out[rows])
            finite &= np.isfinite(block.sum())  # a NaN or infinity in X always shows here
            block += intercept
        return finite

    if n * d <= 9000:
        with np.errstate(all="ignore"):
            finite = work([slice(None)])
    else:
        finite = all(over_blocks(work, n, max(256, 2**18 // d)))
    if not finite:
        table.check_finite()
    return out
