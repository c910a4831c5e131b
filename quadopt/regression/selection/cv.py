"""Choose the penalty by cross-validation."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from quadopt.display import Axes, axes
from quadopt.inputs.controls import as_flag
from quadopt.inputs.regression import shared_labels
from quadopt.inputs.selection import Folds, as_grid, as_splits, kept_splits
from quadopt.inputs.tables import row_labels
from quadopt.least_squares.spectral import Spectrum
from quadopt.least_squares.summary import Summary
from quadopt.regression.distributed import Chunks, is_dask
from quadopt.regression.fit import RidgeFit
from quadopt.regression.labelled import LabelledSummary
from quadopt.regression.selection.folds import Fold, IterativeFold, fold_errors, make_folds, paired
from quadopt.regression.selection.leave_one_out import LeaveOneOut
from quadopt.regression.selection.path import name_target, penalty_axis
from quadopt.regression.sources import InMemory, Source, Summarised, open_source
from quadopt.types import Array, Index, TableLike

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
        Its standard error, from the spread over folds or rows; NaN with only one split.
    """

    lams: Array
    cv_error: Array
    cv_std_error: Array

    def plot(self, ax: "Axes | None" = None, target: int = 0) -> Axes:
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
        chosen = np.ravel(self.lam)[target if np.ndim(self.lam) else 0]
        ax.plot(lams, error, label="held-out error")
        ax.fill_between(lams, error - band, error + band, alpha=0.2, label="± 1 standard error")
        ax.axvline(chosen, color="0.3", linestyle=":", label=f"chosen lam, {chosen:.3g}")
        penalty_axis(ax, lams)
        ax.set_ylabel("mean squared error")
        if error.min() > 0 and error.max() > 20 * error.min():
            ax.set_yscale("log")
        if self.cv_error.ndim == 2:
            name_target(ax, self._setting.targets, target)
        ax.legend()
        return ax


def ridge_cv(
    X: TableLike,
    y: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    cv: Folds | None = None,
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
    folds: Sequence[Fold | IterativeFold] = []
    if is_dask(X):
        source, folds = _on_dask(
            Chunks(X, y, sample_weight, groups), cv, fit_intercept, standardize
        )
    else:
        source = open_source(X, y, sample_weight, fit_intercept, standardize)
        if not isinstance(source, InMemory):
            raise TypeError("An accumulator has no rows to hold out. Use bayesian_ridge on it.")
    per_target = as_flag(per_target, "per_target") and source.design.y.ndim == 2
    with source.decomposing():
        source.check_squarable()
        if cv is None and groups is None:
            whole = source.decompose(source.positive(source.units))
        elif isinstance(source, InMemory):
            data = source.design.data
            shared_labels(row_labels(X), groups=groups)
            folds = make_folds(source, kept_splits(as_splits(cv, X, y, groups), data))
        if as_flag(one_standard_error, "one_standard_error") and len(folds) == 1:
            raise ValueError(
                "one_standard_error needs two or more splits, to measure their spread."
            )

        def curve(lams: Array) -> tuple[Array, Array]:
            if cv is None:
                return LeaveOneOut(whole, lams).errors(per_target)
            return fold_errors(folds, lams, per_target)

        if grid is None:
            spectra = [whole.spectrum] if cv is None else []
            spectra += [fold.spectrum for fold in folds if isinstance(fold, Fold)]
            grid, error, spread = _refined(curve, *_default_grid(source, spectra))
        else:
            error, spread = curve(grid)
        if not np.isfinite(error).all():
            raise ValueError("The held-out errors are beyond float64's range. Rescale X.")
        best = error.argmin(axis=0)
        chosen = grid[best]
        if one_standard_error:
            limit = np.take_along_axis(error + spread, best[None], axis=0)
            chosen = np.where(error <= limit, grid[:, None] if per_target else grid, 0).max(axis=0)
        fit = source.fit(source.penalty(chosen[None] if per_target else float(chosen)))
    if lams is not None:
        warn_at_end(grid, best, "lams")
    return RidgeCVFit(*fit, grid, error, spread)


def warn_at_end(grid: Array, best: Array, name: str) -> None:
    """Warn if the caller's grid may have cut the search short."""
    at_end = (grid[best] == grid.max()) | ((grid[best] == grid.min()) & (grid.min() > 0))
    if np.ptp(grid) and np.any(at_end):
        warnings.warn(
            f"The best penalty is at an end of {name} ({grid.min():g} to {grid.max():g}), so a "
            f"better one may lie beyond. Widen {name}.",
            stacklevel=3,
        )


@np.errstate(all="ignore")
def _on_dask(
    chunks: Chunks, cv: Folds | None, centre: bool, standardize: bool
) -> tuple[Source, list[Fold]]:
    """Summarise every fold, and so the whole, in one pass."""
    if cv is None:
        raise ValueError("Leave-one-out needs the rows in memory. For Dask input, pass cv=5.")
    splits, whole = as_splits(cv, np.empty((chunks.n, 0)), None, chunks.groups), []

    def summaries(rows: list[Index]) -> list[Summary | None]:
        partition = splits[0][0] is None
        parts = chunks.summaries(rows if partition else [*rows, slice(0, chunks.n)])
        whole.append(reduce(LabelledSummary.joined, parts) if partition else parts.pop())
        return [part.summary for part in parts]

    pairs = list(paired(splits, summaries))
    source = Summarised(whole[0], centre, standardize)
    return source, [Fold(*pair, centre, source.positive(source.units)) for pair in pairs]


def _default_grid(source: Source, spectra: list[Spectrum]) -> tuple[Array, int]:
    """Return a grid, and how many points to add between a winner and each neighbour."""
    if not spectra:  # the diagonal stands in for the spectrum
        squares = source.design.squares / source.positive(source.units)
        typical = np.median(squares[squares > 0]) if squares.any() else 1.0
        return np.geomspace(typical / 100, 100 * max(squares.max(), typical), 16), 3
    return max((spectrum.penalties(1e-3, 1e3, 4) for spectrum in spectra), key=len), 15


def _refined(curve: Curve, lams: Array, points: int) -> tuple[Array, Array, Array]:
    """Search a grid, and then between each winner and its neighbours."""
    error, spread = curve(lams)
    best = np.unique(error.argmin(axis=0))
    gaps = np.unique(np.clip([best - 1, best], 0, len(lams) - 2))
    finer = np.geomspace(lams[gaps], lams[gaps + 1], 2 + (points if len(gaps) <= 4 else 3))
    finer = finer[1:-1].ravel()
    order = np.argsort(np.concatenate([lams, finer]))
    pairs = zip((lams, error, spread), (finer, *curve(finer)))
    lams, error, spread = (np.concatenate(pair)[order] for pair in pairs)
    return lams, error, spread
