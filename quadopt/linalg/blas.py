"""Products on SciPy's BLAS. NumPy ships another, whose idle threads would spin against it."""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import blas, cython_blas, cython_lapack

from quadopt.types import Array, Matrix

PRECISION = {True: np.float32, False: np.float64}  # by whether a product is single
UNTHREADED_PRODUCT = 9000  # multiplications too few for either BLAS to use threads

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def address(name: str) -> int:
    """Return the address of a BLAS or LAPACK routine."""
    capsule = cython_blas.__pyx_capi__.get(name) or cython_lapack.__pyx_capi__[name]
    return _capsule_pointer(capsule, _capsule_name(capsule))


@cache
def _routine(name: str, arguments: int) -> Callable[..., None]:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address(name))


@cache
def integer() -> type[ctypes.c_int32] | type[ctypes.c_int64]:
    """Return the integer type that those routines take, which depends on how SciPy was built."""
    # Read as 32 bits this length is 1, and as 64 it is negative, so that nothing is scaled.
    length, step, x = np.array([1, -1], np.int32), np.ones(1, np.int64), np.array([2.0, 3.0])
    _routine("dscal", 4)(length.ctypes.data, x.ctypes.data, x[1:].ctypes.data, step.ctypes.data)
    return ctypes.c_int32 if x[1] == 6 else ctypes.c_int64


def add_gram(out: Array, block: Array) -> None:
    """Add blockᵀ·block to the lower triangle of `out`, releasing the GIL.

    Both are contiguous, in either order, and of one dtype.
    """
    rows, order = block.shape
    by_row = block.flags.c_contiguous
    single = out.dtype == np.float32
    one = ctypes.byref(ctypes.c_float(1) if single else ctypes.c_double(1))
    n, k = ctypes.byref(integer()(order)), ctypes.byref(integer()(rows))
    _routine("ssyrk" if single else "dsyrk", 10)(
        b"L" if out.flags.f_contiguous else b"U", b"N" if by_row else b"T", n, k,
        one, block.ctypes.data, n if by_row else k, one, out.ctypes.data, n,
    )  # fmt: skip


def gram(block: Array) -> Array:
    """Return the lower triangle of blockᵀ·block, F-ordered, with zeros above."""
    a, flip = (block.T, 0) if block.flags.c_contiguous else (block, 1)
    if len(block) > 500 and block.shape[1] < (200 if flip else 500):  # OpenBLAS is faster this way
        return np.asfortranarray(blas.dsyrk(1.0, a, 0.0, None, flip, 0).T)
    return blas.dsyrk(1.0, a, 0.0, None, flip, 1)


def symmetrised(lower: Array) -> Array:
    """Return the full symmetric matrix that has this lower triangle."""
    return np.tril(lower) + np.tril(lower, -1).T


def matmul(A: Array, B: Array) -> Array:
    """Return A @ B in float64, without copying contiguous operands."""
    if A.size * (B.size // (len(B) or 1)) < UNTHREADED_PRODUCT:
        return A.dot(B)
    if A.ndim == 1:
        return np.einsum("i,i...", A, B)
    a, flip_a = (A.T, 1) if A.flags.c_contiguous else (A, 0)
    if B.ndim == 1:
        return blas.dgemv(1.0, a, B, trans=flip_a)
    b, flip_b = (B.T, 1) if B.flags.c_contiguous else (B, 0)
    return blas.dgemm(1.0, b, a, trans_a=1 - flip_b, trans_b=1 - flip_a).T


def readable(X: object) -> bool:
    """Say whether BLAS can read an array's blocks where they lie."""
    return isinstance(X, np.ndarray) and X.dtype == np.float64 and min(X.strides) == 8


def block_product(block: Matrix, v: Array) -> Array:
    """Multiply on one of our own threads, which SciPy's wrappers would block with the GIL.

    So would `@` when its result is short, but `dot` copies a block that is not contiguous.
    """
    return block.dot(v) if type(block) is np.ndarray and block.flags.forc else block @ v
