"""Checks on lower and upper bounds."""

from typing import NamedTuple

import numpy as np

from quadopt.inputs.arrays import as_real, place
from quadopt.inputs.regression import by_name
from quadopt.types import Array, Names, Unchecked


class Bounds(NamedTuple):
    """Read-only arrays of the answer's shape."""

    lower: Array
    upper: Array

    def column(self, j: int) -> "Bounds":
        """Return the bounds for one right-hand side."""
        return Bounds(self.lower[:, j], self.upper[:, j])

    def active(self, w: Array) -> Array:
        """Return −1 where w is at its lower bound, 1 at its upper, and otherwise 0."""
        return np.where(w <= self.lower, -1, w >= self.upper).astype(np.int8)

    def hold(self, w: Array) -> bool:
        """Say whether w is within the bounds."""
        return bool(np.all((self.lower <= w) & (w <= self.upper)))

    def unexplained(self, w: Array, r: Array) -> Array:
        """Return the residual, less the parts that only press w against a bound."""
        return np.where(((w <= self.lower) & (r < 0)) | ((w >= self.upper) & (r > 0)), 0.0, r)


def as_bounds(
    lower: Unchecked, upper: Unchecked, shape: tuple[int, ...], names: Names | None = None
) -> Bounds | None:
    """Check bounds for an answer of this shape. None if there are none."""
    if lower is None and upper is None:
        return None
    low = _as_bound(-np.inf if lower is None else lower, "lower", shape, names, np.inf)
    high = _as_bound(np.inf if upper is None else upper, "upper", shape, names, -np.inf)
    if (low > high).any():
        at = tuple(np.argwhere(low > high)[0].tolist())
        raise ValueError(
            f"The bounds cross at index {at if len(at) > 1 else at[0]}: lower is {low[at]:g} but "
            f"upper is {high[at]:g}. Each lower bound must be at most its upper one."
        )
    return Bounds(low, high)


def _as_bound(
    value: Unchecked, name: str, shape: tuple[int, ...], names: Names | None, impossible: float
) -> Array:
    if isinstance(value, list | tuple) and any(entry is None for entry in value):
        raise ValueError(f"{name} holds None. For no bound on an unknown, use {-impossible}.")
    bound = as_real(by_name(value, name, names), name).astype(np.float64)
    if bound.shape not in ((), shape[:1], shape):
        raise ValueError(f"{name} must be a number or have shape {shape[:1]}, not {bound.shape}.")
    check_limit(bound, name, impossible)
    return np.broadcast_to(bound[:, None] if bound.ndim == 1 < len(shape) else bound, shape)


def check_limit(bound: Array, name: str, impossible: float) -> None:
    """Refuse NaN, and the infinity that nothing could satisfy."""
    if (bad := np.isnan(bound) | (bound == impossible)).any():
        at = tuple(np.argwhere(bad)[0].tolist())
        raise ValueError(f"{place(name, at)} is {bound[at]}. For no bound, use {-impossible}.")
