"""BLAS and LAPACK from compiled code, on column-major blocks inside flat float64 arrays.

The routines are linked by name, so that kernels which call them can be cached.
"""

import llvmlite.binding
from numba import types

from quadopt.linalg.blas import address


def _routine(name: str, arguments: int) -> types.ExternalFunction:
    llvmlite.binding.add_symbol(f"quadopt_{name}", address(name))
    return types.ExternalFunction(f"quadopt_{name}", types.void(*[types.intp] * arguments))


dpotrf, dtrsm = _routine("dpotrf", 5), _routine("dtrsm", 11)
dsyrk, dgemm = _routine("dsyrk", 10), _routine("dgemm", 13)
