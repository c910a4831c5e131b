"""The least-squares gradient with about 12 more digits than float64 gives, on plain BLAS.

Each operand is cut into pieces of so few bits that products of the leading pieces are exact
(Ozaki, Ogita, Oishi and Rump, 2012).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from quadopt.linalg.least_squares.design import Design
from quadopt.linalg.threads import over_blocks
from quadopt.linalg.vectors import power_of_two, scaled
from quadopt.types import Array

Pair = tuple[Any, Any]  # a value, as the unrounded sum of two floats


def two_sum(a: Any, b: Any) -> Pair:
    """Return a + b, and its rounding error (Knuth)."""
    rounded = a + b
    share = rounded - a
    return rounded, (a - (rounded - share)) + (b - share)


def _add(x: Pair, y: Pair) -> Pair:
    high, low = two_sum(x[0], y[0])
    return high, low + x[1] + y[1]


def _pieces(values: Array, bits: int) -> list[Array]:
    """Cut values below 1 in size into two pieces on grids of `bits` bits, and a remainder."""
    pieces = []
    for level in (1, 2):
        magic = 1.5 * 2.0 ** (52 - level * bits)
        piece = values + magic
        piece -= magic
        values = values - piece
        pieces.append(piece)
    return [*pieces, values]


def _product(pieces: list[Array], v: Array, bits: int) -> Pair:
    unit = power_of_two(np.abs(v).max(axis=0))
    v = v / unit
    (A1, A2, A3), (v1, v2, v3) = pieces, _pieces(v, bits)
    high, low = _add(two_sum(A1 @ v1, A1 @ v2), (A2 @ v1, A1 @ v3 + A2 @ (v2 + v3) + A3 @ v))
    return high * unit, low * unit


def _bits(length: int) -> int:
    return (52 - length.bit_length()) // 2


def exact_dot(x: Array, w: Array) -> Pair:
    """Return xᵀw for x of shape (d,)."""
    unit, bits = power_of_two(np.abs(x)), _bits(len(x))
    return _product(_pieces(x / unit, bits), scaled(unit, w), bits)


def gradient(design: Design, w: Array, level: Any) -> tuple[Array, Any]:
    """Return Bᵀ(s·t) and Σ s·t, where B = X − shift and t = y − level − Bw."""
    step = max(16, 2**15 // design.d)
    bits = _bits(max(step, design.d))

    def work(slices: Iterator[slice]) -> tuple[Pair, Pair]:
        out: Pair = (0.0, 0.0)
        sums: Pair = (0.0, 0.0)
        for rows in slices:
            block, lost = two_sum(design.raw(rows).astype(np.float64), -design.shift)
            unit = power_of_two(np.abs(block).max(axis=0))
            pieces = _pieces(block / unit, bits)
            pieces[2] += lost / unit
            fitted = _product(pieces, scaled(-unit, w), bits)
            t, rest = two_sum(*_add(two_sum(design.y[rows], -level), fitted))
            if design.weights is not None:
                t, rest = scaled(design.weights[rows], t), scaled(design.weights[rows], rest)
            high, low = _product([piece.T for piece in pieces], t, bits)
            out = _add(out, (scaled(unit, high), scaled(unit, low) + block.T @ rest))
            sums = _add(sums, _add(exact_dot(np.ones(len(t)), t), (0.0, rest.sum(axis=0))))
        return out, sums

    (out, sums), *others = over_blocks(work, design.n, step)
    for more, more_sums in others:
        out, sums = _add(out, more), _add(sums, more_sums)
    return out[0] + out[1], sums[0] + sums[1]
