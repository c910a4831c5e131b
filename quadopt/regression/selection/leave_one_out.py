"""Exact leave-one-out residuals: each is the fit's own residual over one minus its leverage."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import TypeVar

import numpy as np
from scipy.linalg import qr

from quadopt.least_squares.spectral import Decomposition
from quadopt.least_squares.summary import merge, summary_of
from quadopt.linalg.blas import matmul
from quadopt.linalg.threads import over_blocks
from quadopt.regression.selection.folds import Errors, Fold
from quadopt.types import EPS, Array

T = TypeVar("T")


class LeaveOneOut:
    """The residuals for a grid of penalties, each multiplied by the root of its row's weight."""

    def __init__(self, decomposition: Decomposition, lams: Array) -> None:
        assert decomposition.rows is not None
        self.spectrum = spectrum = decomposition.spectrum
        self.design, self.metric, self.lams = decomposition.rows, decomposition.row_metric, lams
        if spectrum.summary.rows < 2:
            raise ValueError("Leave-one-out needs two rows of positive weight, but X has 1 sample.")
        self.weights = self.design.row_weights
        self.left, self.c = spectrum.V / spectrum.s, spectrum.c
        self.W: Array | None = None  # the left singular vectors, where they must be held whole
        # Where the fit can match every row, 1 − leverage needs no subtraction.
        self.saturated = len(spectrum.s) >= spectrum.summary.rows - spectrum.centre
        if self.saturated:
            self.missed = spectrum.gains(lams) / spectrum.s[:, None]  # over λ, for the limit at 0
            self.missed /= self.missed.max(axis=0)
            self.least = min(1e-6, 1e8 * EPS * spectrum.condition)
            if spectrum.condition > 1e4:
                self.W, self.c = self._orthogonalised()
        else:
            self.missed = spectrum.missed_shares(lams)
            self.least = min(0.005, 1e9 * EPS * spectrum.condition * min(spectrum.condition, 300))

    def _orthogonalised(self) -> tuple[Array, Array]:
        """Find the weakest directions, which rounding may swamp, as what the others leave."""
        design, order = self.design, np.argsort(-self.spectrum.s)
        W = design.rotated(slice(None), self.left)
        constant = np.sqrt(self.weights)[:, None][:, : design.centre]
        Q = qr(np.hstack([constant, W[:, order]]), mode="economic", check_finite=False)[0]
        W[:, order] = Q[:, design.centre :]
        return W, matmul(W.T, design.targets().reshape(len(W), -1))

    def _block(self, rows: slice) -> tuple[Array, Array]:
        """Return the residuals, of shape (rows, L, k), and whether each row's can be trusted."""
        design, c, missed = self.design, self.c, self.missed
        W = design.rotated(rows, self.left) if self.W is None else self.W[rows].copy()
        k = c.shape[1]
        if k < len(missed.T):
            residuals = np.stack([W.dot(missed * c[:, [j]]) for j in range(k)], axis=2)
        else:
            residuals = np.stack([(W * share).dot(c) for share in missed.T], axis=1)
        if not self.saturated:
            residuals += (design.targets(rows).reshape(-1, k) - W.dot(c))[:, None]
        W *= W
        free = W.dot(missed)
        if not self.saturated:
            free += (1 - design.centre * self.weights[rows] / design.total - W.sum(axis=1))[:, None]
        residuals /= free[:, :, None]
        return residuals, free.min(axis=1) > self.least

    def _refits(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        """Refit without each of a few rows whose leverage is too near 1 to subtract from it."""
        data = self.design.data
        others = summary_of(data, np.delete(np.arange(self.design.n), rows))
        for i in range(len(rows)):
            parts = [part for part in (others, summary_of(data, np.delete(rows, i))) if part]
            test = summary_of(data, rows[i : i + 1])
            assert test is not None
            fold = Fold(merge(parts), test, self.design.centre, self.metric)
            yield rows[i : i + 1], np.concatenate([r for _, r in fold.residuals(self.lams)], axis=1)

    def feed(self, new: Callable[[], T], add: Callable[[T, Array, Array], None]) -> list[T]:
        """Call add(sink, rows, residuals) so as to cover each row; a sink a thread."""

        def work(blocks: Iterator[slice]) -> tuple[T, list[int]]:
            sink, doubtful = new(), []
            for block in blocks:
                residuals, sure = self._block(block)
                rows = np.arange(block.start, block.stop)
                doubtful += rows[~sure].tolist()
                add(sink, rows[sure], residuals if sure.all() else residuals[sure])
            return sink, doubtful

        width = max(self.design.d, len(self.lams) * self.spectrum.c.shape[1])
        results = over_blocks(
            work, self.design.n, int(np.clip(2**23 // width, 16, max(256, 2**17 // width)))
        )
        if doubtful := [row for _, rows in results for row in rows]:
            for pair in self._refits(np.array(doubtful)):
                add(results[0][0], *pair)
        return [sink for sink, _ in results]

    def errors(self, per_target: bool) -> tuple[Array, Array]:
        """Return the mean squared error for each penalty, and its standard error."""
        sinks = self.feed(
            lambda: Errors(len(self.lams), self.spectrum.c.shape[1], per_target),
            lambda errors, rows, r: errors.add(np.square(r, out=r), self.weights[rows]),
        )
        return reduce(Errors.absorb, sinks).result()
