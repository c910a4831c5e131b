"""BLAS and LAPACK from compiled code, on column-major blocks inside flat float64 arrays.

The routines are linked by name, so that kernels which call them can be cached. Fortran takes every
argument by address, so each thread has a `scratch` that holds its letters, scalars and sizes.
"""

from typing import TypeAlias

import llvmlite.binding
import numpy as np
from numba import types

from quadopt.linalg.blas import address, integer
from quadopt.linalg.kernels import inlined
from quadopt.types import Array

Scratch: TypeAlias = tuple[Array, Array, Array]
Block: TypeAlias = tuple[int, int]  # the address of its first entry, and its leading dimension

LOWER = LEFT = 0
RIGHT, TRANSPOSED, PLAIN = 1, 2, 3
_INTEGER = np.dtype(integer())
_LETTERS = np.array(list(b"LRTN"), np.uint8)


def _routine(name: str, arguments: int) -> types.ExternalFunction:
    llvmlite.binding.add_symbol(f"quadopt_{name}", address(name))
    return types.ExternalFunction(f"quadopt_{name}", types.void(*[types.intp] * arguments))


_dpotrf, _dpotri, _dtrsm = _routine("dpotrf", 5), _routine("dpotri", 5), _routine("dtrsm", 11)
_dsyrk, _dsymm, _dgemm = _routine("dsyrk", 10), _routine("dsymm", 12), _routine("dgemm", 13)


def scratch() -> Scratch:
    """Return new room for the arguments of one call."""
    return _LETTERS, np.zeros(2), np.zeros(6, _INTEGER)


@inlined
def block(values: Array, start: int, leading: int) -> Block:
    """Return the block that begins at values[start]."""
    return np.intp(values.ctypes.data) + 8 * np.intp(start), np.intp(leading)


@inlined
def _arguments(room: Scratch, alpha: float, beta: float, sizes: tuple[int, ...]) -> tuple[int, ...]:
    """Store them, and return the addresses of the letters, α, β and each of six sizes."""
    letters, scalars, integers = room
    scalars[0], scalars[1] = alpha, beta
    for i in range(6):
        integers[i] = sizes[i]
    a, n, step = np.intp(scalars.ctypes.data), np.intp(integers.ctypes.data), integers.itemsize
    return (
        np.intp(letters.ctypes.data), a, a + 8,
        n, n + step, n + 2 * step, n + 3 * step, n + 4 * step, n + 5 * step,
    )  # fmt: skip


@inlined
def potrf(room: Scratch, order: int, A: Block) -> int:
    """Overwrite A with its factor L. Return 0, or one more than the column that failed."""
    letter, _, _, n, lda, info, _, _, _ = _arguments(room, 0.0, 0.0, (order, A[1], 0, 0, 0, 0))
    _dpotrf(letter + LOWER, n, A[0], lda, info)
    return room[2][2]


@inlined
def potri(room: Scratch, order: int, L: Block) -> None:
    """Overwrite L with the lower triangle of (LLᵀ)⁻¹."""
    letter, _, _, n, lda, info, _, _, _ = _arguments(room, 0.0, 0.0, (order, L[1], 0, 0, 0, 0))
    _dpotri(letter + LOWER, n, L[0], lda, info)


@inlined
def trsm(
    room: Scratch, form: int, rows: int, columns: int, alpha: float, L: Block, B: Block
) -> None:
    """Overwrite B with αBL⁻¹, or with αBL⁻ᵀ if `form` is TRANSPOSED."""
    sizes = rows, columns, L[1], B[1], 0, 0
    letter, a, _, m, n, lda, ldb, _, _ = _arguments(room, alpha, 0.0, sizes)
    _dtrsm(letter + RIGHT, letter + LOWER, letter + form, letter + PLAIN,
           m, n, a, L[0], lda, B[0], ldb)  # fmt: skip


@inlined
def syrk(
    room: Scratch, order: int, depth: int, alpha: float, A: Block, beta: float, C: Block
) -> None:
    """Set the lower triangle of C to αAAᵀ + βC."""
    sizes = order, depth, A[1], C[1], 0, 0
    letter, a, b, n, k, lda, ldc, _, _ = _arguments(room, alpha, beta, sizes)
    _dsyrk(letter + LOWER, letter + PLAIN, n, k, a, A[0], lda, b, C[0], ldc)


@inlined
def symm(
    room: Scratch, rows: int, columns: int, alpha: float, S: Block, B: Block, C: Block
) -> None:
    """Set C to αSB, given the lower triangle of a symmetric S."""
    sizes = rows, columns, S[1], B[1], C[1], 0
    letter, a, zero, m, n, lda, ldb, ldc, _ = _arguments(room, alpha, 0.0, sizes)
    _dsymm(letter + LEFT, letter + LOWER, m, n, a, S[0], lda, B[0], ldb, zero, C[0], ldc)


@inlined
def gemm(
    room: Scratch,
    forms: tuple[int, int],
    shape: tuple[int, int, int],
    alpha: float,
    A: Block,
    B: Block,
    beta: float,
    C: Block,
) -> None:
    """Set C to αAB + βC, where `forms` may transpose A and B. `shape` is C's, then the depth."""
    sizes = shape[0], shape[1], shape[2], A[1], B[1], C[1]
    letter, a, b, m, n, k, lda, ldb, ldc = _arguments(room, alpha, beta, sizes)
    _dgemm(letter + forms[0], letter + forms[1], m, n, k, a, A[0], lda, B[0], ldb, b, C[0], ldc)
