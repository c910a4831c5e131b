"""From checked data to a design and a penalty."""

from math import isfinite
from typing import Any

import numpy as np
from scipy import sparse

from quadopt.inputs.regression import Data
from quadopt.linalg import memory
from quadopt.linalg.least_squares.blocked import BlockedDesign
from quadopt.linalg.least_squares.design import Design, SmallDesign
from quadopt.linalg.least_squares.primal import single_pays
from quadopt.linalg.least_squares.sparse import SparseDesign

SMALL = 2**18  # entries of X; up to here, one centred copy is no larger than a block


def make_design(data: Data, centre: bool, direct: bool = False, exact: bool = False) -> Design:
    """Pick the form that suits X. `direct` foresees ZᵀZ; `exact` forbids float32 for it."""
    n, d = data.table.values.shape
    if sparse.issparse(data.table.values):
        return SparseDesign(data, centre)
    if n * d <= SMALL:
        design = SmallDesign(data, centre)
        if not isfinite(design.cross.sum()):
            data.table.check_finite()
        return design
    if direct and d < n and memory.fits(32 * d * d):
        return BlockedDesign(data, centre, not exact and single_pays(n, d, data.y[0].size))
    return BlockedDesign(data, centre)


def centred(design: Design) -> Design:
    """Return the design to summarise: this one, or its rows with an intercept."""
    return design if design.centre else make_design(design.data, True, direct=True, exact=True)


def penalty_units(design: Design, standardize: bool) -> Any:
    """Return what multiplies each coefficient's penalty: its column's variance, or 1."""
    if not standardize:
        return 1.0
    about_mean = design if design.centre else make_design(design.data, True)
    return standard_units(about_mean.squares() / design.total, design.squares())


def standard_units(variances: Any, squares: Any) -> Any:
    """Return the variances, with 1 for the columns whose squares in Z are zero."""
    if not np.isfinite(variances).all():
        j = np.argmin(np.isfinite(variances))
        raise ValueError(f"X's column {j} is too large to standardise in float64. Rescale it.")
    # A column that is all zero after centring gets a zero coefficient under any penalty.
    return np.where(squares > 0, variances, 1.0)
