"""Held-out predictions and R², for choosing a penalty by another score than squared error."""

from collections.abc import Iterator

import numpy as np

from quadopt.inputs.selection import Split
from quadopt.inputs.tables import Table
from quadopt.least_squares.decomposition import squared_up
from quadopt.least_squares.spectral import Spectrum
from quadopt.regression.predict import linear_map
from quadopt.regression.selection.folds import (
    IterativeFold,
    folding,
    folds_need_fits,
    summarised_splits,
)
from quadopt.regression.selection.leave_one_out import LeaveOneOut
from quadopt.regression.sources import InMemory
from quadopt.types import Array, Index


def leave_one_out_residuals(source: InMemory, lams: Array) -> Array:
    """Return y minus its held-out prediction, of shape (n, L, k)."""
    design = source.design
    loo = LeaveOneOut(source.decompose(1.0), lams)
    out = np.empty((design.n, len(lams), design.y[0].size))

    def keep(_: None, rows: Array, residuals: Array) -> None:
        out[rows] = residuals / np.sqrt(loo.weights[rows])[:, None, None]

    loo.feed(lambda: None, keep)
    return out


def fold_predictions(
    source: InMemory, splits: list[Split], lams: Array
) -> Iterator[tuple[Index, Array]]:
    """Yield each split's test rows, and their predictions, of shape (m, L, k)."""
    design = source.design
    if folds_need_fits(source):
        for split in splits:
            yield (
                split[1],
                IterativeFold(design.data, split, design.centre, source.unit).predictions(lams),
            )
        return
    data = squared_up(design, 1.0)[0].data
    for (_, test), (train, _) in zip(splits, summarised_splits(data, splits)):
        yield test, _predicted(Spectrum(train, design.centre, 1.0), data.take(test).table, lams)


def _predicted(spectrum: Spectrum, table: Table, lams: Array) -> Array:
    coefs = spectrum.coefficients(lams)
    d, count, k = coefs.shape
    intercepts = [spectrum.summary.mean_error(coefs[:, j]) for j in range(count)]
    flat = linear_map(table, coefs.reshape(d, -1), np.ravel(intercepts) * spectrum.centre)
    return flat.reshape(-1, count, k)


def fold_r_squared(source: InMemory, splits: list[Split], lams: Array) -> Array:
    """Return R², averaged over folds as scikit-learn does, of shape (L, k)."""
    scores = []
    for fold in folding(source, splits)(None):
        squares = fold.squares(lams)
        scores.append(np.where(fold.spread > 0, 1 - squares / fold.spread, squares == 0))
    return np.mean(scores, axis=0)
