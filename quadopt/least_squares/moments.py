"""Means and centred products in doubled precision: what rows that are gone leave to refine by."""

from typing import NamedTuple

import numpy as np

from quadopt.least_squares.stored import StoredDesign
from quadopt.linalg.compensated import Doubled, product, two_sum
from quadopt.types import Array, Index

_LEVELS = 3  # of slices: products square the condition number, so they need every digit
_RANGE = 1e240  # within this factor of 1, a sum of squares has room for its low part


class Moments(NamedTuple):
    """The moments of d columns and k targets.

    Attributes
    ----------
    weight : Doubled of shape ()
    mean : Doubled of shape (d + k,)
    products : Doubled of shape (d, d + k)
        Zᵀ[Z, T], about the means.
    centre : bool
        Whether the fit to be refined has an intercept.
    """

    weight: Doubled
    mean: Doubled
    products: Doubled
    centre: bool = True

    def merged(self, other: "Moments") -> "Moments":
        """Return the moments of both sets of rows (Chan, Golub and LeVeque, 1979)."""
        weight, gap = self.weight + other.weight, other.mean - self.mean
        move = gap * (other.weight / weight)
        link = (move * self.weight)[: len(self.products.high), None] * gap
        return Moments(weight, self.mean + move, self.products + other.products + link)

    def faded(self, factor: float) -> "Moments":
        """Return the moments with every weight multiplied by a factor."""
        return self._replace(weight=self.weight * factor, products=self.products * factor)

    def reordered(self, columns: Array, targets: Index | int) -> "Moments":
        """Return the moments of these columns and targets."""
        d = len(self.products.high)
        both = np.append(columns, np.arange(d, len(self.mean.high))[targets])
        return self._replace(mean=self.mean[both], products=self.products[columns][:, both])

    def select(self, targets: Index | int) -> "Moments":
        """As `Design.select`."""
        return self.reordered(np.arange(len(self.products.high)), targets)

    def precise_normal(self, w: Array) -> Doubled:
        """Return Zᵀ(T − Zw)."""
        d, v = len(w), w.reshape(len(w), -1)
        out = self.products[:, d:] - product(self.products[:, :d], v, _LEVELS)
        if not self.centre:
            misfit = self.mean[None, d:] - product(self.mean[None, :d], v)
            out += (self.mean * self.weight)[:d, None] * misfit
        return out if w.ndim == 2 else out[:, 0]

    def in_range(self) -> bool:
        """Say whether float64's exponents can hold them."""
        squares = np.append(self.products.high.diagonal(), self.weight.high * self.mean.high**2)
        sound = (squares == 0) | ((squares > 1 / _RANGE) & (squares < _RANGE))
        return bool(sound.all() and np.isfinite(self.products.low).all())


def moments_of(design: StoredDesign) -> Moments:
    """Sum the moments of a centred design's rows, at dozens of times the cost of ZᵀZ."""
    d, y = design.d, design.y.reshape(design.n, -1)
    shift = np.concatenate([[0], design.shift, np.broadcast_to(design.y_shift, y.shape[1])])

    def term(rows: slice) -> Doubled:
        block = design.raw(rows)
        M = two_sum(np.hstack([np.ones((len(block), 1)), block, y[rows]], dtype=float), -shift)
        left = M[:, : 1 + d]
        if design.weights is not None:
            left *= design.weights[rows, None]
        return product(left.transposed(), M, _LEVELS)

    sums = design.summed_precisely(term, least=max(512, 2 * d))
    offset = sums[0, 1:] / sums[0, 0]
    return Moments(sums[0, 0], offset + shift[1:], sums[1:, 1:] - sums[1:, :1] * offset)
