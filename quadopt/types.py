"""Type aliases and the unit of rounding."""

from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeAlias

from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, sparray, spmatrix
from scipy.sparse.linalg import LinearOperator

EPS = 2.0**-52
PROMISED = 1e-9  # the error in each optimality condition, against its own terms

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Array | csr_array
Index: TypeAlias = slice | Array
Names: TypeAlias = list[Hashable]
# A float where the vectors have shape (d,), and a (k,) array where they have shape (d, k).
PerColumn: TypeAlias = float | Array
Callback: TypeAlias = Callable[[Array], object]


class Frame(Protocol):
    """A pandas, polars, Arrow or Dask table."""

    @property
    def columns(self) -> object: ...


MatrixLike: TypeAlias = ArrayLike | sparray | spmatrix | LinearOperator
TableLike: TypeAlias = ArrayLike | sparray | spmatrix | Frame
# A scipy.optimize.LinearConstraint, a tuple (C, lo, hi), or a list of them.
ConstraintsLike: TypeAlias = object
# What a caller passed, before a check has found out what it is.
Unchecked: TypeAlias = Any
