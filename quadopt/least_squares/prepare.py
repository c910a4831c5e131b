"""From checked data to a design and its penalty's units."""

from math import isfinite
from typing import NamedTuple, cast

import numpy as np
from scipy import sparse

from quadopt.inputs.products import Products
from quadopt.inputs.regression import Data
from quadopt.inputs.tables import SMALL
from quadopt.least_squares.blocked import BlockedDesign
from quadopt.least_squares.design import Design
from quadopt.least_squares.matrix_free import MatrixFreeDesign
from quadopt.least_squares.plan import single_pays
from quadopt.least_squares.sparse import SparseDesign
from quadopt.least_squares.stored import SmallDesign, StoredDesign
from quadopt.least_squares.wide import WideDesign
from quadopt.linalg import memory
from quadopt.types import EPS, Array

# A frame's columns give blocks only short runs, so one copy stays quicker up to so many entries.
HELD_BY_COLUMN, _FEW_COLUMNS = 1_500_000, 100


class FirstPass(NamedTuple):
    """What a fit will ask of X, so that the first pass can do some of it."""

    direct: bool = True  # whether it will need X's product with itself
    exact: bool = False  # whether that must be in float64
    uniform: bool = True  # whether all columns bear one penalty, as ZZᵀ assumes
    one_fit: bool = False  # whether a single penalty is all, for which products may do


PRODUCTS_ONLY, FOR_SUMMARY = FirstPass(direct=False), FirstPass(exact=True)


def make_design(data: Data, centre: bool, first: FirstPass = PRODUCTS_ONLY) -> StoredDesign:
    """Pick the form that suits X."""
    n, d = data.table.values.shape
    if sparse.issparse(data.table.values):
        return SparseDesign(data, centre)
    if isinstance(data.table.values, Products):
        return cast(StoredDesign, MatrixFreeDesign(data, centre))  # only for a single fit
    X = data.table.values
    by_column = not isinstance(X, np.ndarray) or X.flags.f_contiguous
    held = first.one_fit and by_column and d < min(n, _FEW_COLUMNS) and n * d <= HELD_BY_COLUMN
    if n * d <= SMALL or held:
        design = SmallDesign(data, centre)
        design.small = n * d <= SMALL
        if n == 1 or not isfinite(design.cross.sum()):  # a single zero in T would hide a NaN
            data.table.check_finite()
        return design
    form, (short, long) = BlockedDesign if d < n else WideDesign, sorted((n, d))
    if first.direct and (first.uniform or d < n) and memory.fits(32 * short**2):
        scattered = not isinstance(X, np.ndarray) or min(X.strides) != X.itemsize
        single = not first.exact and single_pays(long, short, data.y[0].size, scattered)
        return form(data, centre, single)
    return form(data, centre)


def centred(design: StoredDesign) -> StoredDesign:
    """Return the design to summarise: this one, or its rows with an intercept."""
    return design if design.centre else make_design(design.data, True, FOR_SUMMARY)


def penalty_units(design: StoredDesign, standardize: bool) -> float | Array:
    """Return what multiplies each coefficient's penalty: its column's variance, or 1."""
    if not standardize:
        return 1.0
    if design.opaque:
        raise ValueError("standardize needs X's entries, which a large LinearOperator hides.")
    about_mean = design if design.centre else make_design(design.data, True)
    return standard_units(about_mean.squares / design.total, design)


def standard_units(variances: Array, design: Design) -> Array:
    """Return the variances, with 1 for the columns that hold only rounding in Z."""
    if not np.isfinite(variances).all():
        j = np.argmin(np.isfinite(variances))
        raise ValueError(f"X's column {j} is too large to standardise in float64. Rescale it.")
    # Standardising such a column would blow its noise up into a feature.
    return np.where(np.sqrt(design.squares) > 2 * EPS * abs(design.baseline()), variances, 1.0)
