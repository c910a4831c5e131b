"""Held-out errors over splits of the rows: by one decomposition a fold, or by CG."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from quadopt.inputs.controls import Controls
from quadopt.inputs.regression import Data
from quadopt.inputs.selection import NO_TRAINING_ROWS, Split
from quadopt.least_squares.coordinates import Metric
from quadopt.least_squares.decomposition import BYTES_PER_ENTRY, squared_up
from quadopt.least_squares.penalty import Penalty
from quadopt.least_squares.prepare import make_design
from quadopt.least_squares.routes import solve_ridge
from quadopt.least_squares.spectral import Spectrum
from quadopt.least_squares.summary import Summary, merge, summary_of
from quadopt.linalg import memory
from quadopt.linalg.blas import matmul
from quadopt.linalg.vectors import dots
from quadopt.regression.sources import InMemory, Source
from quadopt.solvers.driver import checked
from quadopt.types import Array, Index

Pair = tuple[Summary, Summary]
SPARSE_LIMIT = 6000  # the smaller side of a sparse X beyond which CG beats a decomposition


class Errors:
    """Weighted held-out errors, gathered over folds or rows: their mean and its standard error."""

    def __init__(self, penalties: int, targets: int, per_target: bool) -> None:
        self.per_target = per_target
        shape = (penalties, targets) if per_target else (penalties,)
        self.first, self.second, self.weight, self.count = np.zeros(shape), np.zeros(shape), 0.0, 0

    def add(self, squares: Array, weights: Array) -> None:
        """Add groups, given their weighted sums of squares, (groups, L, k), and their weights."""
        if not self.per_target:
            squares = squares.mean(axis=2) if squares.shape[2] > 1 else squares[:, :, 0]
        inverse = 1 / weights
        self.first += squares.sum(axis=0)
        self.second += np.einsum("i,i...,i...->...", inverse, squares, squares)
        self.weight += float(weights.sum())
        self.count += len(weights)

    def absorb(self, other: "Errors") -> "Errors":
        """Add another's groups."""
        self.first, self.second = self.first + other.first, self.second + other.second
        self.weight, self.count = self.weight + other.weight, self.count + other.count
        return self

    def result(self) -> tuple[Array, Array]:
        """Return the mean and its standard error, which is NaN for one group."""
        if not self.weight:
            raise ValueError("No held-out row has a positive weight. Use other splits.")
        mean = self.first / self.weight
        variance = np.maximum(self.second / self.weight - mean**2, 0)
        return mean, np.sqrt(variance / (self.count - 1 or np.nan))


def complements(tests: Sequence[Summary | None]) -> Iterator[Pair]:
    """Yield each fold after the merger of all the others. Subtracting it instead would cancel."""
    present = [test for test in tests if test is not None]
    if len(present) < 2:
        raise ValueError(NO_TRAINING_ROWS)
    for i, test in enumerate(present):
        yield merge(present[:i] + present[i + 1 :]), test


def paired(
    splits: list[Split], summaries: Callable[[list[Index]], Sequence[Summary | None]]
) -> Iterator[Pair]:
    """Yield the training and test summaries of each split that has test rows."""
    if splits[0][0] is None:
        yield from complements(summaries([test for _, test in splits]))
        return
    parts = summaries([rows for split in splits for rows in split if rows is not None])
    for train, test in zip(parts[::2], parts[1::2]):
        if train is None:
            raise ValueError(NO_TRAINING_ROWS)
        if test is not None:
            yield train, test


def summarised_splits(data: Data, splits: list[Split]) -> Iterator[Pair]:
    """As `paired`, for rows in memory."""
    return paired(splits, lambda groups: [summary_of(data, rows) for rows in groups])


class Fold:
    """A held-out summary, in the coordinates of its training rows' spectrum."""

    def __init__(self, train: Summary, test: Summary, centre: bool, metric: Metric) -> None:
        self.spectrum = spectrum = Spectrum(train, centre, metric)
        gap = np.sqrt(test.weight) * (test.about(train) if centre else test.shift + test.offset)
        x, y = np.split(gap, [len(spectrum.V)])
        self.rows, self.targets = matmul(np.vstack([x, test.R]), spectrum.V), np.vstack([y, test.U])
        self.rest, self.weight = test.rest, test.weight
        self.spread = test.rest + dots(test.U, test.U)  # of its targets about their own mean
        del spectrum.V, spectrum.unseen, spectrum.summary  # many folds are held at once

    def residuals(self, lams: Array) -> Iterator[tuple[slice, Array]]:
        """Yield runs of penalties, with the residuals for them, of shape (m, penalties, k)."""
        (m, k), c = self.targets.shape, self.spectrum.c
        gains, step = self.spectrum.gains(lams), max(1, 256 // k)
        for start in range(0, len(lams), step):
            run = slice(start, start + step)
            if step == 1:  # with many targets, the rows are the smaller operand to scale
                fitted = matmul(self.rows * gains[:, start], c)
            else:
                along = gains[:, run, None] * c[:, None]
                fitted = matmul(self.rows, along.reshape(len(c), along.shape[1] * k))
            fitted = fitted.reshape(m, -1, k)
            yield run, np.subtract(self.targets[:, None], fitted, out=fitted)

    def squares(self, lams: Array) -> Array:
        """Return the weighted sum of squared errors, of shape (L, k)."""
        parts = [np.einsum("ilk,ilk->lk", r, r) for _, r in self.residuals(lams)]
        return np.concatenate(parts) + self.rest


class IterativeFold:
    """A split of a sparse X too large to decompose. Each penalty starts from the next larger."""

    def __init__(self, data: Data, split: Split, centre: bool, unit: Penalty) -> None:
        self.data, self.centre, self.unit = data, centre, unit
        self.train, self.test = split
        self.targets = data.y[self.test].reshape(-1, data.y[0].size)
        self.weights = (
            np.ones(len(self.targets)) if data.weights is None else data.weights[self.test]
        )
        self.weight = float(self.weights.sum())
        self.spread = self.weights @ (self.targets - self.weights @ self.targets / self.weight) ** 2

    def predictions(self, lams: Array) -> Array:
        """Return those for the test rows, of shape (m, L, k)."""
        every = np.arange(len(self.data.y))
        train = self.data.take(np.delete(every, self.test) if self.train is None else self.train)
        design, test = make_design(train, self.centre), self.data.take(self.test)
        # Predicting about the means keeps large ones from cancelling.
        held_out = make_design(test._replace(weights=None), self.centre)
        gap = (held_out.shift - design.shift) + (held_out.offset - design.offset)
        controls = Controls()
        out = np.empty((len(self.targets), len(lams), self.targets.shape[1]))
        for j in np.argsort(-lams):
            solution, _ = solve_ridge(design, self.unit.at(float(lams[j])), None, controls)
            controls = Controls(w0=checked(solution, controls).w)
            level = design.y_shift + (design.y_offset + gap @ solution.w)
            out[:, j] = (held_out.times(solution.w) + level).reshape(self.targets.shape)
        return out

    def squares(self, lams: Array) -> Array:
        """As `Fold.squares`."""
        return np.tensordot(self.weights, (self.targets[:, None] - self.predictions(lams)) ** 2, 1)


def folds_need_fits(source: Source) -> bool:
    """Say whether X is sparse, and too large for a decomposition to pay."""
    design = source.design
    side = min(design.n, design.d) if source.unit.is_diagonal else design.d
    small = side <= SPARSE_LIMIT and memory.fits(BYTES_PER_ENTRY * side**2)
    return not (design.dense or (small and source.pencil is None))


Folding: TypeAlias = Callable[[Array | None], list[Fold] | list[IterativeFold]]


def folding(source: InMemory, splits: list[Split]) -> Folding:
    """Return a function that prepares each split, for the penalty times any weights of columns."""
    design, centre = source.design, source.design.centre
    pairs = lru_cache(1)(lambda rows: list(summarised_splits(rows.data, splits)))

    def prepare(weights: Array | None) -> list[Fold] | list[IterativeFold]:
        unit = (
            source.unit if weights is None else Penalty(design.d, 1.0, source.unit.units * weights)
        )
        if folds_need_fits(source):
            return [IterativeFold(design.data, split, centre, unit) for split in splits]
        rows, metric, _ = squared_up(design, source.metric if weights is None else unit.units)
        # Many splits' summaries are large, so they are kept only if they will be used again.
        each = summarised_splits(rows.data, splits) if weights is None else pairs(rows)
        return [Fold(*pair, centre, metric) for pair in each]

    return prepare


def fold_errors(
    folds: Sequence[Fold | IterativeFold], lams: Array, per_target: bool
) -> tuple[Array, Array]:
    """Return the mean held-out error for each penalty, and its standard error."""
    errors = None
    for fold in folds:
        squares = fold.squares(lams)
        errors = errors or Errors(len(lams), squares.shape[1], per_target)
        errors.add(squares[None], np.array([fold.weight]))
    return (errors or Errors(1, 1, False)).result()
