"""Type aliases and the unit of rounding."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A float where the vectors have shape (d,), and a (k,) array where they have shape (d, k).
PerColumn: TypeAlias = Any

EPS = 2.0**-52
