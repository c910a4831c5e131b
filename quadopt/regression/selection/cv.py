"""Choose the penalty by cross-validation."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quadopt.display import axes
from quadopt.inputs.selection import as_grid, as_splits
from quadopt.linalg.least_squares.spectral import Spectrum
from quadopt.regression.fit import RidgeFit
from quadopt.regression.selection.folds import Fold, IterativeFold, fold_errors, summarised_splits
from quadopt.regression.selection.leave_one_out import LeaveOneOut
from quadopt.regression.selection.path import penalty_axis
from quadopt.regression.sources import InMemory, Source, open_source
from quadopt.types import Array

Curve = Callable[[Array], tuple[Array, Array]]  # penalties → errors and their standard errors


@dataclass(eq=False, repr=False)
class RidgeCVFit(RidgeFit):
    """A `RidgeFit` at the chosen penalty, with the curve that chose it.

    Attributes
    ----------
    lams : ndarray of shape (L,)
    cv_error : ndarray of shape (L,), or (L, k) with a penalty per target
        The weighted mean squared held-out error.
    cv_std_error : ndarray of the same shape
        Its standard error, from the spread over folds or rows.
    """

    lams: Array
    cv_error: Array
    cv_std_error: Array

    def plot(self, ax: Any = None, target: int = 0) -> Any:
        """Plot the held-out error against the penalty, with a band of one standard error.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
        target : int
            Which column of y, if each has its own penalty.

        Returns
        -------
        matplotlib.axes.Axes
        """
        ax, order = axes(ax), np.argsort(self.lams)
        at = (order, target) if self.cv_error.ndim == 2 else order
        lams, error, band = self.lams[order], self.cv_error[at], self.cv_std_error[at]
        chosen = self.lam[0, target] if np.ndim(self.lam) else self.lam
        ax.plot(lams, error, label="held-out error")
        ax.fill_between(lams, error - band, error + band, alpha=0.2, label="± 1 standard error")
        ax.axvline(chosen, color="0.3", linestyle=":", label=f"chosen lam, {chosen:.3g}")
        penalty_axis(ax, lams)
        ax.set_ylabel("mean squared error")
        if error.min() > 0 and error.max() > 20 * error.min():
            ax.set_yscale("log")
        ax.legend()
        return ax


def ridge_cv(
    X: Any,
    y: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    cv: Any = None,
    groups: ArrayLike | None = None,
    per_target: bool = False,
    one_standard_error: bool = False,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    standardize: bool = False,
) -> RidgeCVFit:
    """Choose ridge's penalty by cross-validation, and fit it on all the rows.

    Parameters
    ----------
    X, y, fit_intercept, sample_weight, standardize
        As for `ridge`. Standardising takes its scales once, from all the rows.
    lams : array_like of shape (L,), optional
        By default, a grid that spans X's squared singular values, refined around the winner.
        If the winner is at an end of your own grid, there is a warning.
    cv : int, splitter or list of (train, test) index pairs, optional
        By default, exact leave-one-out. An int gives that many contiguous folds.
    groups : array_like of shape (n,), optional
        Passed to the splitter.
    per_target : bool
        Choose a penalty for each column of y.
    one_standard_error : bool
        Take the largest penalty whose error is within one standard error of the least.

    Returns
    -------
    RidgeCVFit
    """
    grid = None if lams is None else as_grid(lams)
    source = open_source(X, y, sample_weight, fit_intercept, standardize, exact=True)
    with source.decomposing():
        per_target = per_target and source.design.y.ndim == 2
        curve, default = _curve(source, X, cv, groups, per_target)
        grid, error, spread = _refined(curve, default) if grid is None else (grid, *curve(grid))
        if not np.isfinite(error).all():
            raise ValueError("The held-out errors are beyond float64's range. Rescale y.")
        best = error.argmin(axis=0)
        chosen = grid[best]
        if one_standard_error:
            limit = np.take_along_axis(error + spread, best[None], axis=0)
            chosen = np.where(error <= limit, grid[:, None] if per_target else grid, 0).max(axis=0)
        fit = source.fit(chosen[None] if per_target else float(chosen))
    at_end = (grid[best] == grid.max()) | ((grid[best] == grid.min()) & (grid.min() > 0))
    if lams is not None and np.ptp(grid) and np.any(at_end):
        warnings.warn(
            f"The best penalty is at an end of lams ({grid.min():g} to {grid.max():g}), so a "
            "better one may lie beyond. Widen lams, or leave it out.",
            stacklevel=2,
        )
    return RidgeCVFit(*fit, grid, error, spread)  # type: ignore[call-arg]


def _curve(
    source: Source, X: Any, cv: Any, groups: Any, per_target: bool
) -> tuple[Curve, Callable[[], Array]]:
    """Prepare the held-out errors, and the default grid."""
    assert isinstance(source, InMemory)
    metric, centre, data = source.positive(source.units), source.setting.centre, source.design.data
    if cv is None and groups is None:
        whole = source.decompose(metric)
        return lambda lams: LeaveOneOut(whole, lams).errors(per_target), _spanning(whole.spectrum)
    splits = as_splits(cv, X, data.y, groups)
    folds: list[Any]
    if source.decomposable() or source.design.dense:
        design, metric, _ = source.square(metric)
        folds = [Fold(*pair, centre, metric) for pair in summarised_splits(design.data, splits)]
        default = _spanning(*(fold.spectrum for fold in folds))
    else:
        folds = [IterativeFold(data, split, centre, source.units) for split in splits]
        squares = source.design.squares() / metric
        typical = np.median(squares[squares > 0]) if squares.any() else 1.0

        def default() -> Array:  # the diagonal stands in for the spectrum
            return np.geomspace(typical / 100, 100 * max(squares.max(), typical), 16)

    return lambda lams: fold_errors(folds, lams, per_target), default


def _spanning(*spectra: Spectrum) -> Callable[[], Array]:
    return lambda: max((spectrum.penalties(1e-3, 1e3, 4) for spectrum in spectra), key=len)


def _refined(curve: Curve, default: Callable[[], Array]) -> tuple[Array, Array, Array]:
    """Search the default grid, and then between each winner and its neighbours."""
    lams = default()
    error, spread = curve(lams)
    best = np.unique(error.argmin(axis=0))
    gaps = np.unique(np.clip([best - 1, best], 0, len(lams) - 2))
    points = 3 if len(gaps) > 4 or len(lams) == 16 else 15
    finer = np.geomspace(lams[gaps], lams[gaps + 1], points + 2)[1:-1].ravel()
    order = np.argsort(np.concatenate([lams, finer]))
    pairs = zip((lams, error, spread), (finer, *curve(finer)))
    lams, error, spread = (np.concatenate(pair)[order] for pair in pairs)
    return lams, error, spread
