"""The keywords that every solve takes."""

from enum import Enum, auto
from math import isfinite
from numbers import Integral, Real
from typing import NamedTuple, TypedDict

from numpy.typing import ArrayLike

from quadopt.inputs.arrays import as_floats
from quadopt.types import Array, Callback, Unchecked


class SteeringKeywords(TypedDict, total=False):
    """As `Keywords`, for a function that has its own `progress`."""

    tol: float | None
    max_iter: int | None
    w0: ArrayLike | None
    callback: Callback | None
    check: bool


class Keywords(SteeringKeywords, total=False):
    """The keywords of `QuadraticProblem.solve`, as a caller gives them."""

    progress: bool


class Scrutiny(Enum):
    """When to judge an answer by compensated residuals."""

    IF_IN_DOUBT = auto()
    NEVER = auto()  # a doubtful answer is returned as such, since it only steers a search
    ALWAYS = auto()


class Controls(NamedTuple):
    """Checked keywords of `QuadraticProblem.solve`."""

    tol: float | None = None
    max_iter: int | None = None
    w0: Array | None = None
    callback: Callback | None = None
    progress: bool = False
    check: bool = True
    scrutiny: Scrutiny = Scrutiny.IF_IN_DOUBT  # not a keyword

    @property
    def plain(self) -> bool:
        """Whether the caller neither steers the steps nor watches them."""
        unset = self.tol is self.max_iter is self.w0 is self.callback is None
        return unset and not self.progress and self.scrutiny is not Scrutiny.ALWAYS

    def narrowed(self, w: Array, columns: Array | int) -> "Controls":
        """Return the controls for some columns of w, whose iterates the callback sees whole."""
        callback = self.callback

        def widened(part: Array) -> None:
            w[:, columns] = part
            assert callback is not None
            callback(w.copy())

        w0 = None if self.w0 is None else self.w0[:, columns]
        return self._replace(w0=w0, callback=None if callback is None else widened)


DEFAULTS = Controls()


def as_controls(
    shape: tuple[int, ...],
    tol: Unchecked = None,
    max_iter: Unchecked = None,
    w0: Unchecked = None,
    callback: Unchecked = None,
    progress: bool = False,
    check: bool = True,
    **unknown: Unchecked,
) -> Controls:
    """Check the keywords of a solve whose answer has the given shape."""
    if unknown:
        raise TypeError(
            f"Unknown keywords {list(unknown)}. Check their spelling: besides the keywords in its "
            f"signature, this function takes only {list(Keywords.__annotations__)}."
        )
    if tol is max_iter is w0 is callback is None and check is True and not progress:
        return DEFAULTS
    if tol is not None:
        tol = as_number(tol, "tol")
    if max_iter is not None:
        max_iter = as_count(max_iter, "max_iter")
    if w0 is not None:
        w0 = as_floats(w0, "w0").copy()
        if w0.shape != shape:
            raise ValueError(f"w0 must have the answer's shape, {shape}, but has {w0.shape}.")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of w, or None, but is {callback!r}.")
    return Controls(
        tol, max_iter, w0, callback, as_flag(progress, "progress"), as_flag(check, "check")
    )


def as_number(value: Unchecked, name: str, *, positive: bool = False) -> float:
    """Return a finite float that is at least zero, or above it."""
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, but is {value!r}.")
    number = float(value)
    if not isfinite(number) or number < 0 or (positive and number == 0):
        raise ValueError(
            f"{name} must be finite and {'>' if positive else '>='} 0, but is {value}."
        )
    return number


def as_flag(value: Unchecked, name: str) -> bool:
    """Return a truth value. Text is refused, since "False" would count as true."""
    if isinstance(value, str):
        raise TypeError(f"{name} must be True or False, but is the text {value!r}.")
    return bool(value)


def as_count(value: Unchecked, name: str, least: int = 0) -> int:
    """Return an integer that is at least `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, but is {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, but is {value}.")
    return int(value)
