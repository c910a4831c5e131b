"""Exact leave-one-out residuals: each is the fit's own residual over one minus its leverage."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import TypeVar

import numpy as np
from scipy.linalg import qr

from quadopt.errors import NotPositiveDefiniteError
from quadopt.least_squares.coordinates import Coordinates
from quadopt.least_squares.spectral import Decomposition, Spectrum
from quadopt.least_squares.summary import Summary, merge, summary_of
from quadopt.linalg.blas import gram, matmul
from quadopt.linalg.dense import DenseFactor
from quadopt.linalg.threads import over_blocks
from quadopt.regression.selection.folds import Errors, Fold
from quadopt.types import EPS, Array

T = TypeVar("T")

_TOGETHER_FROM = 8  # rows, from which a factor for each penalty beats a decomposition for each row
_LEAST_FREE = 1e-4  # 1 − leverage, below which the rounding of a large target shows in its error
_SOUND = 1e-6  # a least scaled eigenvalue that leaves errors their six digits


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
            self.missed = spectrum.penalised * spectrum.gains(lams)  # over λ, for the limit at 0
            self.missed /= spectrum.s[:, None]
            self.missed /= self.missed.max(axis=0)
            self.least = min(1e-6, 1e8 * EPS * spectrum.condition)
            if spectrum.condition > 1e4 or isinstance(self.metric, Coordinates):
                self.W, self.c = self._orthogonalised()
        else:
            self.missed = spectrum.missed_shares(lams)
            rounding = 1e9 * EPS * spectrum.condition * min(spectrum.condition, 300)
            self.least = min(0.005, max(rounding, _LEAST_FREE))

    def _orthogonalised(self) -> tuple[Array, Array]:
        """Find the weakest directions, which rounding may swamp, as what the others leave."""
        design, order = self.design, np.lexsort([-self.spectrum.s, self.spectrum.penalised[:, 0]])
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
            residuals = np.empty((len(W), len(missed.T), k))
            for j, share in enumerate(missed.T):
                np.matmul(W * share, c, out=residuals[:, j])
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
        if (
            others
            and len(rows) >= _TOGETHER_FROM
            and (found := self._given_others(rows, others)) is not None
        ):
            yield rows, found
            return
        for i in range(len(rows)):
            parts = [part for part in (others, summary_of(data, np.delete(rows, i))) if part]
            test = summary_of(data, rows[i : i + 1])
            assert test is not None
            fold = Fold(merge(parts), test, self.design.centre, self.metric)
            yield rows[i : i + 1], np.concatenate([r for _, r in fold.residuals(self.lams)], axis=1)

    def _given_others(self, rows: Array, others: Summary) -> Array | None:
        """Treat these rows as new ones, whose errors under the others' fit have covariance K.

        Leaving one out then leaves it (K⁻¹e)ᵢ / (K⁻¹)ᵢᵢ, in which nothing is subtracted from 1.
        None unless K is well conditioned, and all that the others leave unknown is empty columns.
        """
        design, centre, d = self.design, self.design.centre, self.design.d
        spectrum, root = Spectrum(others, centre, self.metric), np.sqrt(self.weights[rows])[:, None]
        empty = ~others.system(centre)[0].any(axis=0)
        metric = 0.0 if isinstance(self.metric, Coordinates) else self.metric
        held = np.broadcast_to(metric, d)[empty]  # by the penalty alone
        if len(spectrum.s) < d - empty.sum() or not np.outer(held, self.lams).all():
            return None
        both = np.column_stack([design.raw(rows), design.y[rows]]).astype(np.float64)
        both = root * ((both - others.shift) - others.offset if centre else both)
        along, unseen = (
            matmul(both[:, :d], spectrum.V),
            both[:, :d][:, empty] / np.sqrt(held),
        )
        fixed = np.eye(len(rows)) + centre * root * root.T / others.weight
        unknown = gram(unseen.T) if empty.any() else 0.0
        out = np.empty((len(rows), len(self.lams), spectrum.c.shape[1]))
        for j, (lam, gains) in enumerate(zip(self.lams, spectrum.gains(self.lams).T)):
            seen = along * np.sqrt(gains / spectrum.s)
            K = fixed + (gram(seen.T) if seen.size else 0.0) + unknown / (lam or 1.0)
            try:
                factor = DenseFactor(np.asfortranarray(K), overwrite=True)
            except NotPositiveDefiniteError:
                return None
            if not factor.least_eigenvalue > _SOUND:
                return None
            errors = both[:, d:] - (along * gains) @ spectrum.c
            out[:, j] = factor.solve(errors) / factor.inverse_diagonal()[:, None]
        return out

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
