"""The centred, weighted rows of a regression, known by their products."""

from abc import ABC, abstractmethod
from copy import copy
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np

from quadopt.inputs.regression import Data
from quadopt.linalg.blas import gram, matmul
from quadopt.linalg.compensated import Doubled
from quadopt.linalg.vectors import column_norms, norms, peaks, probe, quotient, scaled
from quadopt.types import Array, Index, PerColumn

ALL = slice(None)
MANY_TARGETS = 100  # from which a product with all of them costs more than the rest of a fit
CACHED_ENTRIES = 2**17  # a block of so many float64 stays in cache


class Original(Protocol):
    """The caller's data, or enough of them to refine a fit against."""

    def precise_normal(self, w: Array) -> Doubled:
        """Return Zᵀ(T − Zw) by compensated arithmetic."""

    def select(self, targets: Index | int) -> "Original":
        """Return the same for some of the targets."""


class Behind(NamedTuple):
    """What a design remembers of the rows that it stands for."""

    rows: int
    baseline: Array  # the length that centring took off each column
    rest: PerColumn  # the squared residual that no coefficients can remove
    original: Original | None


class Design(ABC):
    """Products with Z and T. A subclass needs only `times` and `transposed`.

    A mean is held in two parts, shift + offset. The shift is subtracted from the data, which is
    exact where the mean dwarfs the spread; the offset is small, and may be applied implicitly.

    Attributes
    ----------
    shape : tuple of int
        Of the coefficients: (d,) or (d, k).
    total : float
        The sum of the weights, which are all positive.
    behind : Behind or None
        Set where these rows were computed from others, and so carry rounding of their own.
    """

    dense = True
    small = False  # whether it is so small that threads never pay, and every digit is cheap
    opaque = False  # whether only the caller's function knows X's entries
    data: Data
    behind: Behind | None = None
    y_shift: PerColumn = 0.0
    y_offset: PerColumn = 0.0

    def __init__(self, d: int, y: Array, weights: Array | None, centre: bool) -> None:
        self.n, self.d, self.y, self.weights, self.centre = len(y), d, y, weights, centre
        self.total = float(self.n if weights is None else weights.sum())
        self.heaviest = 0 if weights is None else int(weights.argmax())
        self.shift = self.offset = np.zeros(d)
        # Kept for the next penalty, and shared with the designs for other targets.
        self.grams: dict[bool, Array] = {}  # by whether it is single
        self.row_grams: list[tuple[Array, Array]] = []  # the latest, after its scale²

    @abstractmethod
    def times(self, w: Array) -> Array:
        """Return Zw."""

    @abstractmethod
    def transposed(self, v: Array) -> Array:
        """Return Zᵀv."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.d, *self.y.shape[1:]

    @property
    def given_rows(self) -> int:
        """How many of the caller's rows these stand for."""
        return self.behind.rows if self.behind else self.n

    @cached_property
    def cross(self) -> Array:
        """ZᵀT. Most designs find it in their first pass."""
        return self.transposed(self.targets())

    def mark(self) -> Array:
        """Return ZᵀT, by which these rows can be known again; for many targets, a mixture."""
        if self.y[0].size < MANY_TARGETS:
            return self.cross
        mixture = quotient(probe(self.y.shape[1]), self.target_sizes[0] * self.y.shape[1] ** 0.5)
        if "cross" in vars(self):
            return matmul(self.cross, np.asarray(mixture))
        return self.transposed(self.weighted(matmul(self.y - self.y_shift, np.asarray(mixture))))

    def normal(self, w: Array, fit: bool) -> Array:
        """Return Zᵀ(T − Zw) if `fit`, and otherwise −ZᵀZw."""
        return self.transposed(self.targets() - self.times(w) if fit else -self.times(w))

    def round_trip(self, v: Array, scale: Array) -> tuple[Array, Array]:
        """Return w = scale·Zᵀv, and Zw."""
        w = scaled(scale, self.transposed(v))
        return w, self.times(w)

    def part(self, rows: Index = ALL, columns: Index = ALL) -> Array:
        """Return part of Z as a new array."""
        return self.times(np.eye(self.d)[:, columns])[rows]

    def rotated(self, rows: slice, V: Array) -> Array:
        """Return rows of ZV, for use on our own threads."""
        return self.part(rows).dot(V)

    @cached_property
    def squares(self) -> Array:
        """The diagonal of ZᵀZ."""
        return column_norms(self.part()) ** 2

    def gram(self, single: bool = False) -> Array:
        """Return the lower triangle of ZᵀZ, F-ordered, perhaps only as accurate as float32."""
        if single not in self.grams:
            self.grams.clear()
            self.grams[single] = self._gram(single)
        return self.grams[single]

    def _gram(self, single: bool) -> Array:
        return gram(self.part())

    def row_gram(self, scale: Array, single: bool) -> Array:
        """Return the lower triangle of Z·diag(scale²)·Zᵀ, F-ordered.

        The offset may be left in Z, since the dual projects the intercept out anyway.
        """
        return gram((self.part() * scale).T)

    def row_squares(self, scale: Array) -> Array:
        """Return the diagonal of `row_gram`."""
        step = max(1, CACHED_ENTRIES // self.d)
        blocks = (self.part(slice(start, start + step)) for start in range(0, self.n, step))
        return np.concatenate([block**2 @ scale**2 for block in blocks])

    def step_cost(self) -> float:
        """Return the cost of `normal`; see `Costed`."""
        return 2.0 * self.n * self.d

    def product_cost(self, dual: bool) -> float:
        """Return the cost of `gram`, or of `row_gram`."""
        return self.n * self.d * (self.n if dual else self.d) / 50

    def original(self) -> Original | None:
        """Return what a fit can be refined against, if anything."""
        return self.behind.original if self.behind else None

    def targets(self, rows: Index = ALL) -> Array:
        """Return rows of T as a new array."""
        block = self.y[rows] - self.y_shift
        block -= self.y_offset
        return self.weighted(block, rows)

    def target_means(self) -> tuple[PerColumn, PerColumn]:
        """Return the shift and the offset of y."""
        if not self.centre:
            return 0.0, 0.0
        shift = self.y[self.heaviest]
        return shift, np.average(self.y - shift, axis=0, weights=self.weights)

    @cached_property
    def row_weights(self) -> Array:
        """The weights, which are ones if there are none."""
        return np.ones(self.n) if self.weights is None else self.weights

    def weighted(self, block: Array, rows: Index = ALL) -> Array:
        """Multiply rows by the square roots of their weights."""
        return block if self.weights is None else scaled(np.sqrt(self.weights[rows]), block)

    @cached_property
    def target_sizes(self) -> tuple[PerColumn, PerColumn]:
        """For each target, ‖T‖ and the share of that in its largest entry."""
        return sizes_of(self.targets())

    def baseline(self) -> Array:
        """Return the length that centring took off each column, as far as its rounding shows."""
        top = 1.0 if self.weights is None else self.weights[self.heaviest]
        own = shown_weight(self.total, top) ** 0.5 * (self.shift + self.offset)
        return own + self.behind.baseline if self.behind else own

    def intercept(self, w: Array) -> PerColumn:
        """Return the intercept that goes with w."""
        if not self.centre:
            return np.zeros(w.shape[1]) if w.ndim == 2 else 0.0
        return (self.y_shift - matmul(self.shift, w)) + (self.y_offset - matmul(self.offset, w))

    def select(self, targets: Index | int) -> Self:
        """Return the design for some of the targets, sharing the work done on X."""

        def chosen(values: PerColumn) -> PerColumn:
            return values if isinstance(values, float) else values[targets]

        twin = copy(self)
        twin.y = self.y.reshape(self.n, -1)[:, targets]
        twin.data = self.data._replace(y=twin.y)
        if "cross" in vars(self):
            twin.cross = self.cross.reshape(self.d, -1)[:, targets]
        twin.y_shift, twin.y_offset = chosen(self.y_shift), chosen(self.y_offset)
        size, share = (np.atleast_1d(values)[targets] for values in self.target_sizes)
        twin.target_sizes = size, share
        if self.behind:
            original = self.behind.original and self.behind.original.select(targets)
            twin.behind = self.behind._replace(rest=chosen(self.behind.rest), original=original)
        return twin


def sizes_of(T: Array) -> tuple[PerColumn, PerColumn]:
    """Return `Design.target_sizes` for these targets."""
    size = norms(T)
    return size, quotient(peaks(T), size)


def shown_weight(total: float, top: float) -> float:
    """Return the weight of the rounding that reaches Z: the intercept absorbs the top row's."""
    return min(total, 2 * max(total - top, 0))
