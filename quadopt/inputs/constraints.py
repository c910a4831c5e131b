"""Checks on linear constraints, given as for scipy.optimize.milp."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from quadopt.inputs.arrays import as_floats, as_real
from quadopt.inputs.bounds import check_limit
from quadopt.inputs.regression import by_column, shared_labels
from quadopt.inputs.sparse import as_csr, check_finite_entries
from quadopt.inputs.tables import Labels, row_labels
from quadopt.types import Array, Matrix, Names, Unchecked

_FORMS = "a LinearConstraint, a tuple (C, lo, hi) meaning lo <= C @ w <= hi, or a list of them"


class Constraints(NamedTuple):
    """lower ≤ Cw ≤ upper, in arrays of our own. C has shape (m, d), and the limits (m,)."""

    C: Matrix
    lower: Array
    upper: Array

    @classmethod
    def none(cls, d: int) -> "Constraints":
        """Return no rows, on d unknowns."""
        return cls(np.empty((0, d)), np.empty(0), np.empty(0))


def as_constraints(value: Unchecked, d: int, names: "Labels | Names" = None) -> Constraints | None:
    """Stack the caller's constraints, in order. None if there are no rows."""
    if value is None:
        return None
    if _is_one(value):
        parts = [_one(value, d, names, "constraints")]
    elif isinstance(value, list | tuple) and all(map(_is_one, value)):
        parts = [_one(part, d, names, f"constraints[{i}]") for i, part in enumerate(value)]
    else:
        raise TypeError(f"constraints must be {_FORMS}.")
    if len(parts) > 1:
        matrices, lower, upper = zip(*parts)
        if any(map(sparse.issparse, matrices)):
            C = as_csr(sparse.vstack(list(map(sparse.csr_array, matrices))), "C")
        else:
            C = np.vstack(matrices)
        return Constraints(C, np.concatenate(lower), np.concatenate(upper))
    return parts[0] if parts and len(parts[0].lower) else None


def _is_one(value: Unchecked) -> bool:
    """A LinearConstraint is known by its attributes, as scipy.optimize is slow to import."""
    if isinstance(value, tuple):
        return len(value) == 3 and not _is_one(value[0])
    return type(value) is not np.ndarray and hasattr(value, "lb") and hasattr(value, "A")


def _one(value: Unchecked, d: int, names: "Labels | Names", name: str) -> Constraints:
    given, lower, upper = value if isinstance(value, tuple) else (value.A, value.lb, value.ub)
    if hasattr(lower, "index") or hasattr(upper, "index"):
        rows = row_labels(given) if hasattr(given, "columns") else None
        try:
            shared_labels(rows, lo=lower, hi=upper)
        except ValueError as error:
            raise ValueError(f"In {name}: {error}") from None
    if type(given) is not np.ndarray and sparse.issparse(given):
        C = as_csr(given.reshape(1, -1) if given.ndim == 1 else given, f"C in {name}").copy()
        check_finite_entries(C, f"C in {name}")
    else:
        C = np.array(
            as_floats(by_column(given, names, f"C in {name}"), f"C in {name}"), order="C", ndmin=2
        )
    if C.ndim != 2 or C.shape[1] != d:
        raise ValueError(f"C in {name} must have shape (m, {d}) or ({d},), but has {C.shape}.")
    lo, hi = np.empty(C.shape[0]), np.empty(C.shape[0])
    for side, given, none in (lo, lower, -np.inf), (hi, upper, np.inf):
        if type(given) is not float:
            given = as_real(none if given is None else given, "A limit in " + name)
            if given.shape != side.shape and given.shape not in ((), (1,)):
                raise ValueError(
                    f"Each limit in {name} must be a number or have shape {side.shape}, "
                    f"not {given.shape}."
                )
        side[:] = given
    # argmax finds a NaN first, and takes a fraction of the time of max.
    if len(lo) and (
        np.count_nonzero(lo > hi) or not (lo[lo.argmax()] < np.inf and hi[hi.argmin()] > -np.inf)
    ):
        check_limit(lo, f"lo in {name}", np.inf)
        check_limit(hi, f"hi in {name}", -np.inf)
        i = np.argmax(lo > hi)
        raise ValueError(f"The limits of {name} cross at row {i}: {lo[i]} is above {hi[i]}.")
    return Constraints(C, lo, hi)
