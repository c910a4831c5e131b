"""Choose the penalty by cross-validation."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from quadopt.display import Axes, axes, legend
from quadopt.inputs.controls import as_flag
from quadopt.inputs.penalties import as_bands
from quadopt.inputs.regression import shared_labels
from quadopt.inputs.selection import Folds, as_grid, as_splits, kept_splits
from quadopt.inputs.tables import row_labels
from quadopt.least_squares.pencil import TOO_STIFF, Pencil
from quadopt.least_squares.summary import Summary
from quadopt.linalg.vectors import reciprocal
from quadopt.regression.distributed import Chunks, is_dask
from quadopt.regression.fit import RidgeFit
from quadopt.regression.labelled import LabelledSummary
from quadopt.regression.selection.folds import Errors, Fold, Folding, fold_errors, folding, paired
from quadopt.regression.selection.leave_one_out import LeaveOneOut
from quadopt.regression.selection.path import name_target, penalty_axis
from quadopt.regression.selection.search import Curve, Tried, over_bands, refined
from quadopt.regression.sources import InMemory, Model, Source, Summarised, open_source
from quadopt.types import Array, Index, MatrixLike, TableLike


@dataclass(eq=False, repr=False)
class RidgeCVFit(RidgeFit):
    """A `RidgeFit` at the chosen penalty, with the curve that chose it.

    Attributes
    ----------
    lams : ndarray of shape (L,), or (L, bands)
        The penalties that were tried.
    bands : ndarray of shape (bands,), or None
        The sorted labels of the bands. `lam` then has shape (bands,), or (bands, k) per target.
    cv_error : ndarray of shape (L,), or (L, k) with a penalty per target
        The weighted mean squared held-out error.
    cv_std_error : ndarray of the same shape
        Its standard error, from the spread over folds or rows; NaN with only one split.
    """

    lams: Array
    cv_error: Array
    cv_std_error: Array
    bands: Array | None = None

    def plot(self, ax: "Axes | None" = None, target: int = 0) -> Axes:
        """Plot the held-out error against the penalty, with a band of one standard error.

        With bands, each gets a line: the least error that was found at each of its penalties.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
        target : int
            Which column of y, if each has its own penalty.

        Returns
        -------
        matplotlib.axes.Axes
        """
        ax, at = axes(ax), np.s_[:, target] if self.cv_error.ndim == 2 else np.s_[:]
        error, spread = self.cv_error[at], self.cv_std_error[at]
        chosen = np.asarray(self.lam)[..., target] if self.cv_error.ndim == 2 else self.lam
        if self.bands is None:
            order, best = np.argsort(self.lams), float(np.ravel(chosen)[0])
            lams, low, high = self.lams[order], (error - spread)[order], (error + spread)[order]
            ax.plot(lams, error[order], label="held-out error")
            ax.fill_between(lams, low, high, alpha=0.2, label="± 1 standard error")
            ax.axvline(best, color="0.3", linestyle=":", label=f"chosen lam, {best:.3g}")
            ax.legend()
        else:
            lines = [ax.plot(*_least_by_decade(lams, error), ".-")[0] for lams in self.lams.T]
            for line, best in zip(lines, np.ravel(chosen)):
                ax.axvline(best, color=line.get_color(), linestyle=":")
            legend(ax, lines, self.bands.tolist())
        penalty_axis(ax, self.lams.ravel())
        ax.set_ylabel("mean squared error")
        if error.min() > 0 and error.max() > 20 * error.min():
            ax.set_yscale("log")
        if self.cv_error.ndim == 2:
            name_target(ax, self._setting.targets, target)
        return ax


def _least_by_decade(lams: Array, error: Array) -> tuple[Array, Array]:
    order = np.argsort(error)
    decades = np.log10(np.maximum(lams[order], np.finfo(float).tiny)).round()
    least = order[np.unique(decades, return_index=True)[1]]
    return lams[least], error[least]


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
    penalty: MatrixLike | None = None,
    prior: ArrayLike | None = None,
    bands: ArrayLike | None = None,
) -> RidgeCVFit:
    """Choose ridge's penalty by cross-validation, and fit it on all the rows.

    Parameters
    ----------
    X, y, fit_intercept, sample_weight, standardize, penalty, prior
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
    bands : array_like of shape (d,), optional
        A label for each column. Each band gets its own penalty, by a search that is the same every
        time. Any `lams` are then the candidates for whichever band is penalised least.

    Returns
    -------
    RidgeCVFit
    """
    grid = None if lams is None else as_grid(lams)
    model, folds = Model(fit_intercept, standardize, penalty, prior), None
    if is_dask(X):
        source, folds, count = _on_dask(Chunks(X, y, sample_weight, groups), cv, model)
    elif not isinstance(source := open_source(X, y, sample_weight, model), InMemory):
        raise TypeError("An accumulator has no rows to hold out. Use bayesian_ridge on it.")
    elif cv is not None or groups is not None:
        shared_labels(row_labels(X), groups=groups)
        splits = kept_splits(as_splits(cv, X, y, groups), source.design.data)
        folds, count = folding(source, splits), len(splits)
    if as_flag(one_standard_error, "one_standard_error") and folds and count == 1:
        raise ValueError("one_standard_error needs two or more splits, to measure their spread.")
    per_target = as_flag(per_target, "per_target") and source.design.y.ndim == 2
    labels, codes = (
        (None, None) if bands is None else as_bands(bands, source.design.d, source.names)
    )
    with source.decomposing():
        source.check_squarable()
        tried = _search(source, lambda w: _curve(source, folds, w, per_target), grid, codes)
        best = _chosen(tried, one_standard_error)
        lam = tried.lams[best].T
        each = (lam[None] if per_target else float(lam)) if codes is None else lam[codes]
        fit = source.fit(source.penalty(each))
    if codes is not None:
        fit = fit._replace(lam=lam, setting=fit.setting._replace(bands=codes))
    if grid is not None:
        warn_at_end(grid, tried.error.argmin(axis=0) % len(grid), "lams")
    return RidgeCVFit(*fit, *tried, labels)


def _search(
    source: Source, curve: Callable[[Array | None], Curve], grid: Array | None, bands: Array | None
) -> Tried:
    """`curve` takes a weight for each column's penalty, and `bands` has each column's band."""
    if bands is None:
        tried = refined(curve(None)) if grid is None else Tried(grid, *curve(None).errors(grid))
    elif source.unit.is_diagonal:
        units = source.unit.spread(source.unit.units)
        squares = np.bincount(bands, source.design.squares * reciprocal(units))
        sizes = np.where(squares > 0, squares / np.bincount(bands), 1.0)
        tried = over_bands(lambda ratios: curve(ratios[bands]), sizes / sizes.max(), grid)
    else:
        raise ValueError("bands needs a diagonal penalty, of shape (d,), or none.")
    if np.isfinite(tried.error).all():
        pencil = source.pencil if grid is None else None
        if (
            pencil
            and not pencil.orthogonal
            and np.any(tried.error.argmin(axis=0) == len(tried.lams) - 1)
        ):
            if source.prefer_spectrum():
                return _search(source, curve, grid, bands)
            warnings.warn(
                f"The best penalty is the largest that was tried. {TOO_STIFF}", stacklevel=3
            )
        return tried
    if source.prefer_spectrum():
        return _search(source, curve, grid, bands)
    if source.pencil is None:
        raise ValueError("The held-out errors are beyond float64's range. Rescale X.")
    lost = np.setdiff1d(tried.lams, tried.known().lams if np.isfinite(tried.error).any() else [])
    raise ValueError(
        f"Rounding hides the leave-one-out error at lam={lost[0]:g}: the fit is too stiff, or "
        "some row alone determines a part of it. Give lams without that penalty, or use folds."
    )


def _chosen(tried: Tried, one_standard_error: bool) -> Array:
    """Return the index of the winner, for each target if they have their own."""
    best = tried.error.argmin(axis=0)
    if not one_standard_error:
        return best
    limit = np.take_along_axis(tried.error + tried.spread, best[None], axis=0)
    strength = np.log(tried.lams.reshape(len(tried.lams), -1) + np.finfo(float).tiny).sum(axis=1)
    return np.where((tried.error <= limit).T, strength, -np.inf).argmax(axis=-1)


def _curve(source: Source, folds: Folding | None, weights: Array | None, per_target: bool) -> Curve:
    """Prepare the held-out errors, for the penalty times any weights of columns."""
    pencil, units = source.pencil, source.unit.units * (1.0 if weights is None else weights)
    if folds is None and pencil:
        return Curve(
            lambda lams: _left_out(pencil, lams, per_target), lambda: pencil.penalties(16), 8
        )
    if folds is None:
        whole = source.decompose(source.metric if weights is None else units)
        return Curve(
            lambda lams: LeaveOneOut(whole, lams).errors(per_target),
            lambda: whole.spectrum.penalties(1e-3, 1e3, 4),
            15,
        )
    each = folds(weights)
    spectra = [fold.spectrum for fold in each if isinstance(fold, Fold)]

    def grid() -> Array:
        if spectra:
            return max((spectrum.penalties(1e-3, 1e3, 4) for spectrum in spectra), key=len)
        if pencil:
            return pencil.penalties(16)
        squares = source.design.squares * reciprocal(source.unit.spread(units))  # stand in for it
        typical = np.median(squares[squares > 0]) if squares.any() else 1.0
        return np.geomspace(typical / 100, 100 * max(squares.max(), typical), 16)

    return Curve(lambda lams: fold_errors(each, lams, per_target), grid, 15 if spectra else 3)


def _left_out(pencil: Pencil, lams: Array, per_target: bool) -> tuple[Array, Array]:
    sums, design = pencil.held_out(lams), pencil.design
    errors = Errors(len(lams), design.y[0].size, per_target)
    errors.first, errors.second = sums[..., :-1] if per_target else sums[..., -1]
    errors.weight, errors.count = design.total, design.n
    return errors.result()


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
def _on_dask(chunks: Chunks, cv: Folds | None, model: Model) -> tuple[Source, Folding, int]:
    """Summarise every fold, and so the whole, in one pass. Also count the splits."""
    if cv is None:
        raise ValueError("Leave-one-out needs the rows in memory. For Dask input, pass cv=5.")
    splits, whole = as_splits(cv, np.empty((chunks.n, 0)), None, chunks.groups), []

    def summaries(rows: list[Index]) -> list[Summary | None]:
        partition = splits[0][0] is None
        parts = chunks.summaries(rows if partition else [*rows, slice(0, chunks.n)])
        whole.append(reduce(LabelledSummary.joined, parts) if partition else parts.pop())
        return [part.summary for part in parts]

    pairs = list(paired(splits, summaries))
    source = Summarised(whole[0], model)

    def prepare(weights: Array | None) -> list[Fold]:
        metric = source.metric if weights is None else source.unit.units * weights
        moved = (map(source.about_prior, pair) for pair in pairs)
        return [Fold(train, test, source.setting.centre, metric) for train, test in moved]

    return source, prepare, len(pairs)
