"""The penalty wᵀΛw. Routes reach Λ only through this class."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from quadopt.linalg.compensated import Doubled
from quadopt.linalg.vectors import scaled
from quadopt.types import Array


@dataclass(slots=True, eq=False)
class Penalty:
    """Λ = diag(lam·units), on d coefficients.

    A penalty with entries off the diagonal clears `is_diagonal`, and overrides `times`,
    `precise_times`, `add_to`, `rows` and `bound`. Bounds would also need its coupling between the
    free and the held coefficients, which `restricted` leaves out.

    Attributes
    ----------
    lam : float or ndarray of shape (d,) or (1, k)
        One for all, for each coefficient or for each target.
    units : float or ndarray of shape (d,)
        What multiplies each coefficient's penalty. Where that is zero, they define "shortest".
    diagonal : float or ndarray of shape (d,)
        That of Λ, for the target with the least penalty.
    per_target : bool
    unpenalised : int
        How many coefficients bear no penalty.
    """

    d: int
    lam: float | Array
    units: float | Array = 1.0
    diagonal: float | Array = field(init=False)
    per_target: bool = field(init=False)
    unpenalised: int = field(init=False)
    is_diagonal: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self.per_target = isinstance(self.lam, np.ndarray) and self.lam.ndim == 2
        least = float(np.min(self.lam)) if self.per_target else self.lam
        self.diagonal = each = least * self.units
        zeros = self.d * (not each) if isinstance(each, float) else np.count_nonzero(each == 0)
        self.unpenalised = int(zeros)

    def spread(self, values: float | Array) -> Array:
        """Return `diagonal` or `units` with shape (d,)."""
        return np.broadcast_to(values, self.d)

    def times(self, w: Array) -> Array:
        """Return Λw."""
        if self.per_target:
            return scaled(self.spread(self.units), w) * self.lam
        return self.diagonal * w if isinstance(self.diagonal, float) else scaled(self.diagonal, w)

    def precise_times(self, w: Array) -> Doubled:
        """Return Λw without rounding."""
        return Doubled.of(w) * self.times(np.ones(w.shape))

    def add_to(self, lower: Array) -> None:
        """Add Λ to an F-ordered lower triangle, in place."""
        lower.ravel("F")[:: self.d + 1] += self.diagonal

    def rows(self) -> Array:
        """Return D, of shape (p, d), with DᵀD = Λ."""
        return np.diag(np.sqrt(self.spread(self.diagonal)))[: self.d * (self.unpenalised < self.d)]

    def bound(self) -> Array | None:
        """Return a positive diagonal that Λ is at least, if there is one."""
        return None if self.unpenalised else self.spread(self.diagonal)

    def restricted(self, free: Array) -> "Penalty":
        """Return the penalty on some of the coefficients."""
        return Penalty(len(free), self.spread(self.lam)[free], self.spread(self.units)[free])

    def at(self, lam: float | Array) -> Self:
        """Return the penalty of another strength."""
        return replace(self, lam=lam)
