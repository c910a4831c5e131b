"""Compiled loops. Import these modules only where needed: Numba is slow to load."""

from collections.abc import Callable
from typing import TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., object])
U = np.uint64  # unsigned indices spare Numba a check for negative ones, so loops vectorise


_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def _compiled(function: Function, **options: object) -> Function:
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable, not even the user's cache
        return numba.njit(**options)(function)


def kernel(function: Function) -> Function:
    """Compile on first use, without the GIL. Sums may be reordered, but NaN stays NaN."""
    return _compiled(function, **_OPTIONS)


def unreordered(function: Function) -> Function:
    """As `kernel`, for compensated arithmetic, which any reordering would undo."""
    return _compiled(function, **_OPTIONS | {"fastmath": False})


def inlined(function: Function) -> Function:
    """Make a helper that only kernels call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


@intrinsic
def short(_: object) -> tuple[Signature, Callable[..., ir.Value]]:
    """Keep a short loop from being vectorised, as the checks that takes would outlast it."""

    def build(context: BaseContext, builder: ir.IRBuilder, *__: object) -> ir.Value:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        return context.get_dummy_value()

    return numba.types.void(), build


def inlined_unreordered(function: Function) -> Function:
    """As `inlined`, for `unreordered` kernels."""
    options = _OPTIONS | {"fastmath": False}
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **options)(function)


@intrinsic
def fused_scalar(
    _: object, a: numba.types.Float, b: numba.types.Float, c: numba.types.Float
) -> tuple[Signature, Callable[..., ir.Value]]:
    """Return ab + c, rounded once."""

    def build(_: object, builder: ir.IRBuilder, __: object, values: list[ir.Value]) -> ir.Value:
        return builder.fma(*values)

    return numba.float64(numba.float64, numba.float64, numba.float64), build
