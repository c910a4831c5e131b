"""Checks on stacks of problems, and on the labels of groups."""

from collections.abc import Mapping, Set
from typing import NamedTuple

import numpy as np

from quadopt.inputs.arrays import as_real
from quadopt.types import Array, Unchecked


def as_stack(value: Unchecked, name: str) -> Array | None:
    """Return an array of three dimensions, or None if the value is not nested so deeply."""
    first, depth = value, 0
    while isinstance(first, list | tuple) and first:
        first, depth = first[0], depth + 1
    return as_real(value, name) if depth + getattr(first, "ndim", 0) == 3 else None


def given(keywords: dict[str, Unchecked]) -> dict[str, Unchecked]:
    """Leave out the keywords that ask for nothing."""
    return {
        key: value
        for key, value in keywords.items()
        if not (value is None or (key == "progress" and value is False))
    }


def for_member(
    keywords: dict[str, Unchecked], i: int, shape: tuple[int, ...]
) -> dict[str, Unchecked]:
    """Take member i's part of each bound or start that has the shape of all the answers."""
    own = [
        key for key in ("lower", "upper", "w0", "prior") if np.shape(keywords.get(key, ())) == shape
    ]
    return keywords | {key: np.asarray(keywords[key])[i] for key in own}


class Groups(NamedTuple):
    """The sorted labels, and each row's place among them."""

    labels: Array
    codes: Array


def as_groups(
    value: Unchecked, n: int, name: str = "groups", things: str = "rows", kept: Array | None = None
) -> Groups:
    """Check a label of any type for each of n things, and code those that are `kept`, or all."""
    if isinstance(value, str | Mapping | Set):
        raise TypeError(f"{name} must list a label for each of the {things}, as a column does.")
    given = value.to_numpy() if hasattr(value, "to_numpy") else value
    if not isinstance(
        given, np.ndarray
    ):  # NumPy would turn 1 beside "a" into "1", and tuples into rows
        items = list(given) if np.iterable(given) else []
        alike = len(set(map(type, items))) == 1 and not isinstance(items[0], tuple)
        given = np.array(items) if alike else np.fromiter(items, object, len(items))
    if given.shape != (n,):
        raise ValueError(
            f"{name} must have one label for each of {n} {things}, but has shape {given.shape}."
        )
    if kept is not None:
        given, n = given[kept], len(kept)
    if given.dtype.kind in "iu" and n and int(given.max()) - int(given.min()) < 4 * n:
        offsets = (given if given.itemsize == 8 else given.astype(np.int64)) - given.min()
        present = np.bincount(offsets := offsets.astype(np.intp, copy=False)) > 0
        labels = np.flatnonzero(present).astype(given.dtype) + given.min()
        return Groups(labels, (np.cumsum(present) - 1).take(offsets))
    if given.dtype.kind in "OUST":  # hashing each label is quicker than sorting them all
        places: dict[object, int] = dict.fromkeys(items := given.tolist(), 0)
        if any(map(_is_missing, places)):
            raise _missing(name, next(i for i, item in enumerate(items) if _is_missing(item)), kept)
        try:
            ordered = sorted(places)  # type: ignore[type-var]
        except TypeError:
            ordered = sorted(places, key=lambda key: (type(key).__name__, str(key)))
        places = {key: i for i, key in enumerate(ordered)}
        labels = np.fromiter(ordered, object, len(ordered)).astype(given.dtype)
        return Groups(labels, np.fromiter(map(places.__getitem__, items), np.intp, n))
    if (missing := given != given).any():
        raise _missing(name, int(missing.argmax()), kept)
    return Groups(*np.unique(given, return_inverse=True))


def _is_missing(label: object) -> bool:
    return label is None or type(label).__name__ == "NAType" or label != label


def _missing(name: str, row: int, kept: Array | None) -> ValueError:
    row = row if kept is None else kept[row]
    return ValueError(f"{name} at row {row} is missing. Give it a label, or drop it.")
