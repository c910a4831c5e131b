"""Linear predictions for new rows."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from quadopt.inputs.columns import Columns
from quadopt.inputs.products import Products
from quadopt.inputs.tables import Table, as_table
from quadopt.linalg.blas import UNTHREADED_PRODUCT, block_product
from quadopt.linalg.threads import over_blocks
from quadopt.types import Array, Names, PerColumn, TableLike

_LONG_RUN = 40_000  # rows of one column, so that threads seldom wait for the GIL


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
            if isinstance(X, Columns) and coef.ndim == 1:
                block = X.times(rows, coef)
            else:
                block = block_product(X[rows].astype(np.float64, copy=False), coef)
            finite &= np.isfinite(block.sum())  # a NaN or infinity in X shows here
            np.add(block, intercept, out=out[rows])
        return finite

    apart = isinstance(X, Columns)
    if n * d <= UNTHREADED_PRODUCT or (apart and coef.ndim == 1 and n < _LONG_RUN):
        with np.errstate(all="ignore"):
            finite = work([slice(None)])
    else:
        step = _LONG_RUN if apart and coef.ndim == 1 else max(4096 if apart else 256, 2**18 // d)
        finite = all(over_blocks(work, n, step))
    if not finite or d == 1:  # NumPy takes a single zero times anything as zero
        table.check_finite()
    return out
