"""Real, finite arrays from whatever the caller holds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from math import isfinite, isnan

import numpy as np
from scipy import sparse
from scipy.linalg.blas import ddot

from quadopt.types import Array, Matrix, Names, Unchecked

FLOAT = np.dtype(np.float64)
UNTHREADED_DOT = 10_000  # on longer vectors BLAS wakes threads, which then spin and slow our own


_first_row: ContextVar[float] = ContextVar("first_row", default=0)


@contextmanager
def rows_counted_from(first: float) -> Iterator[None]:
    """Make errors about a chunk name the row of the whole. `first` is NaN if that is unknown."""
    token = _first_row.set(first)
    try:
        yield
    finally:
        _first_row.reset(token)


def place(name: str, index: Sequence[int], columns: Names | None = None) -> str:
    """Name one entry of an argument."""
    if not len(index):
        return name
    first = _first_row.get()
    row = f"{index[0]} of its chunk" if isnan(first) else int(first) + index[0]
    if len(index) == 2:
        column = int(index[1]) if columns is None else columns[index[1]]
        return f"{name} at row {row}, column {column!r}"
    return f"{name} at row {row}"


def not_finite(where: str, value: float) -> ValueError:
    """Return the error for a NaN or an infinity."""
    what = "NaN, missing or masked" if value != value else "infinite"
    return ValueError(f"{where} is {what}. Drop or fill such values first.")


def as_real(value: Unchecked, name: str) -> Array:
    """Return an array of any real dtype, copying only what is not one yet.

    Missing and masked entries become NaN.
    """
    if type(value) is np.ndarray and value.dtype.kind in "fiub":
        return value
    if np.ma.is_masked(value):
        return np.where(np.ma.getmaskarray(value), np.nan, as_real(value.data, name))
    try:
        array = value.toarray() if sparse.issparse(value) else np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths. Make it rectangular.") from error
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind == "c":
        index = next(iter(np.argwhere(array.imag != 0).tolist()), [0] * array.ndim)
        raise ValueError(
            f"Complex data not supported: {place(name, index)} is complex. "
            "Pass the real part if that is what you mean."
        )
    if array.dtype.kind in "OUS":
        return _from_objects(np.asarray(value, dtype=object), name)
    raise TypeError(f"{name} has dtype {array.dtype}. Convert it to numbers, in units you choose.")


def is_single(value: Unchecked) -> bool:
    """Say whether the caller's values were rounded to float32, or worse."""
    return getattr(getattr(value, "dtype", None), "char", "") in ("f", "e")


def dense(block: Matrix) -> Array:
    """Return a block of a dense or sparse table as an array."""
    return block if isinstance(block, np.ndarray) else block.toarray()


def _from_objects(array: Array, name: str) -> Array:
    out = np.empty(array.shape)
    for index, item in np.ndenumerate(array):
        if item is None or type(item).__name__ in ("NAType", "NaTType", "MaskedConstant"):
            item = np.nan
        if isinstance(item, str | bytes | complex | np.complexfloating):
            raise ValueError(
                f"{place(name, index)} is {item!r}, not a real number. Encode it as numbers."
            )
        try:
            out[index] = float(item)
        except TypeError as error:
            raise TypeError(f"{place(name, index)} is not a number: {error}") from error
    return out


def check_finite(
    array: Array, name: str, columns: Names | None = None, rows: Array | None = None
) -> None:
    """Name the first NaN or infinity in a float64 array. `rows` has the caller's row numbers."""
    if 0 < array.size <= UNTHREADED_DOT:
        flat = array.ravel("K")
        if isfinite(ddot(flat, flat)):
            return
    if not np.isfinite(array).all():
        index = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        theirs = index if rows is None else (rows[index[0]], *index[1:])
        raise not_finite(place(name, theirs, columns), array[index])


def as_floats(value: Unchecked, name: str) -> Array:
    """Return a finite float64 array, which may be the caller's own."""
    array = as_real(value, name)
    if array.dtype is not FLOAT:
        array = array.astype(FLOAT, copy=False)
    check_finite(array, name)
    return array


def as_vectors(value: Unchecked, name: str, length: int) -> Array:
    """Return a finite float64 array of shape (length,) or (length, k)."""
    array = as_floats(value, name)
    if not 0 < array.ndim < 3 or len(array) != length or not array.size:
        raise ValueError(
            f"{name} must have shape ({length},) or ({length}, k), but has shape {array.shape}."
        )
    return array


def check_not_negative(array: Array, name: str) -> None:
    """Raise an error that names the first negative entry."""
    if array.size and array.min() < 0:
        index = tuple(np.argwhere(array < 0)[0].tolist())
        raise ValueError(f"{place(name, index)} is negative ({array[index]}). It must be >= 0.")
