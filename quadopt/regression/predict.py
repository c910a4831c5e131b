"""Linear predictions for new rows."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from quadopt.inputs.products import Products
from quadopt.inputs.tables import Table, as_table
from quadopt.linalg.blas import UNTHREADED_PRODUCT
from quadopt.linalg.threads import over_blocks
from quadopt.types import Array, Names, PerColumn, TableLike


def features(X: TableLike, names: Names | None, d: int, products: bool = False) -> Table:
    """Check that new rows have the columns of a fit."""
    table = as_table(X, "X", names, products)
    if table.values.shape[1] != d:
        raise ValueError(f"X has {table.values.shape[1]} columns, but the fit has {d}.")
    return table


def linear_map(table: Table, coef: Array, intercept: PerColumn) -> Array:
    """Return X·coef + intercept, and refuse an X that is not finite."""
    X = table.values
    n, d = X.shape
    if sparse.issparse(X):
        table.check_finite()
        return X @ coef + intercept
    if isinstance(X, Products):
        return X.times(coef) + intercept
    out = np.empty((n, *coef.shape[1:]))

    def work(blocks: Iterable[slice]) -> bool:
        finite = True
        for rows in blocks:
            block = np.matmul(X[rows].astype(np.float64, copy=False), coef, out=out[rows])
            finite &= np.isfinite(block.sum())  # a NaN or infinity in X always shows here
            block += intercept
        return finite

    if n * d <= UNTHREADED_PRODUCT:
        with np.errstate(all="ignore"):
            finite = work([slice(None)])
    else:
        finite = all(over_blocks(work, n, max(256, 2**18 // d)))
    if not finite:
        table.check_finite()
    return out
