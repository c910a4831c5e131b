"""Checks on a penalty's matrix, its prior and its bands."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from quadopt.inputs.arrays import as_floats
from quadopt.inputs.regression import by_column, by_name, by_target
from quadopt.inputs.sparse import as_csr, check_finite_entries
from quadopt.inputs.stacks import Groups, as_groups
from quadopt.types import Array, Matrix, Names, Unchecked

THIN = 0.1  # the share of entries below which a matrix is better held as a sparse one


def as_penalty_matrix(value: Unchecked, d: int, names: Names | None) -> Matrix | None:
    """Return a copy of D: of shape (p, d), or (d,) if it was given as a diagonal."""
    if value is None:
        return None
    if isinstance(value, LinearOperator):
        raise TypeError("penalty must be an array or a sparse matrix, and not a LinearOperator.")
    if sparse.issparse(value) and value.ndim == 2:
        D = as_csr(value, "penalty").copy()
        check_finite_entries(D, "penalty")
    else:
        D = as_floats(by_column(value, names, "penalty"), "penalty").copy()
    if not 0 < D.ndim < 3 or D.shape[-1] != d:
        raise ValueError(
            f"penalty must have shape (p, {d}), or ({d},) for a diagonal, but has shape {D.shape}. "
            "Its strength goes in lam."
        )
    if not D.shape[0]:
        return np.zeros(d)
    thin = D.ndim == 2 and isinstance(D, np.ndarray) and np.count_nonzero(D) < THIN * D.size
    return as_csr(sparse.csr_array(D), "penalty") if thin else D


def as_prior(
    value: Unchecked, shape: tuple[int, ...], names: Names | None, targets: Names | None
) -> Array | None:
    """Return a new array of the coefficients' shape, or None for a prior of zero."""
    if value is None:
        return None
    prior = as_floats(by_name(by_target(value, targets, "prior"), "prior", names), "prior")
    if prior.shape not in ((), shape[:1], shape):
        raise ValueError(f"prior must be a number or have shape {shape}, not {prior.shape}.")
    return np.full(shape[::-1], prior.T).T.copy() if prior.any() else None


def as_bands(value: Unchecked, d: int, names: Names | None) -> Groups:
    """Check a label for each column of X. A Series or a dict is matched to them by name."""
    if isinstance(value, Mapping):
        if missing := [key for key in names or range(d) if key not in value]:
            raise ValueError(f"bands must give a label for each column, but lacks {missing[:10]}.")
        value = [value[key] for key in names or range(d)]
    return as_groups(by_name(value, "bands", names), d, "bands", "columns")
