"""The marginal likelihood as a function of λ, with the noise at its best for each λ."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.polynomial import chebyshev

from quadopt.least_squares.pencil import Pencil
from quadopt.least_squares.spectral import Spectrum
from quadopt.types import Array

_NODES = 16  # on which a polynomial follows the evidence to about six digits around its peak


class Evidence(ABC):
    """A subclass gives the two terms that depend on λ, and finds a peak precisely.

    `rows` counts them, by weight if they are `counts`. `flat` is the number of directions, the
    intercept among them, whose prior is flat, and `constant` the part of the logarithm that stays.
    """

    def __init__(self, rows: float, flat: int, constant: float, hyperprior: Array) -> None:
        self.free, self.constant = rows - flat, constant
        if not self.free > 0:
            raise ValueError(
                f"The noise cannot be estimated from {rows:g} sample{'s' * bool(rows != 1)}, by "
                f"count or weight, when {flat} of the unknowns bear no penalty."
            )
        self.noise_shape, self.noise_rate, self.shape, self.rate = hyperprior

    @abstractmethod
    def grid(self) -> Array:
        """Return penalties, evenly spaced in their logarithms, that span all that matter."""

    @abstractmethod
    def terms(self, lams: Array) -> tuple[Array, Array]:
        """Return the least penalised squared residuals, (L, k), and log(det A / det Λ), (L,)."""

    @abstractmethod
    def peak(self, lam: Array, reach: float, edge: Array) -> Array:
        """Move each target's λ, unless it is at an `edge`, to the peak within `reach` in log λ."""

    def noise(self, lam: Array, misfit: Array) -> Array:
        """Return the most likely noise variance."""
        rates = 2 * (self.noise_rate + self.rate * lam)
        noise = (misfit + rates) / (self.free + 2 * (self.noise_shape + self.shape))
        return np.maximum(noise, 1e-300)  # a constant y has none

    def at(self, lam: Array) -> tuple[Array, Array]:
        """Return the noise variance and the log evidence, for one λ or one for each target."""
        values, which = np.unique(lam, return_inverse=True)
        misfits, logs = self.terms(values)
        noise = self.noise(lam, misfit := misfits[which, np.arange(misfits.shape[1])])
        fit = self.free * np.log(2 * np.pi * noise) + misfit / noise + logs[which]
        return noise, self.constant - 0.5 * fit

    def heights(self, lams: Array) -> Array:
        """Return what is maximised, of shape (L, k), less a constant; −∞ where it is unknown."""
        misfits, logs = self.terms(lams)
        noise = self.noise(lams[:, None], misfits)
        # In units of the largest noise, so that the units of y leave no trace in the rounding.
        noise /= np.fmax.reduce(noise, axis=0)
        values = -(self.free / 2 + self.noise_shape + self.shape) * np.log(noise)
        return np.nan_to_num(
            values + (self.shape * np.log(lams) - 0.5 * logs)[:, None], nan=-np.inf
        )

    def best(self) -> tuple[Array, Array]:
        """Return each target's best λ, and whether that is at an edge of the range searched."""
        values = self.heights(grid := self.grid())
        reach, known = np.log(grid[1] / grid[0]), (values > -np.inf).all(axis=1)
        values, grid = values[known], grid[known]
        top, flat = values.argmax(axis=0), values.max(axis=0) - 1e-9 * max(1, self.free / 1e4)
        top = np.where(values[-1] >= flat, len(grid) - 1, np.where(values[0] >= flat, 0, top))
        edge = (top == 0) | (top == len(grid) - 1)
        return self.peak(grid[top], reach, edge), edge


class SpectralEvidence(Evidence):
    """From one decomposition."""

    def __init__(self, spectrum: Spectrum, counts: bool, hyperprior: Array) -> None:
        summary, bearing = spectrum.summary, spectrum.penalised[:, 0] > 0
        self.spectrum, self.squares = spectrum, spectrum.s[bearing, None] ** 2
        self.shares = spectrum.c[bearing] ** 2
        logs = summary.log_weight * (not counts) - spectrum.centre * np.log(summary.weight)
        super().__init__(
            summary.weight if counts else summary.rows, spectrum.centre + int(np.sum(~bearing)),
            0.5 * (logs - spectrum.log_volume), hyperprior,
        )  # fmt: skip

    def grid(self) -> Array:
        return self.spectrum.penalties(1e-12, 1e8, 6)

    def terms(self, lams: Array) -> tuple[Array, Array]:
        misfits = self.spectrum.rest + (lams / (self.squares + lams)).T @ self.shares
        return misfits, np.log1p(self.squares / lams).sum(axis=0)

    def _slope(self, lam: Array) -> Array:
        """Return twice the derivative in log λ, for penalties of shape (points, k)."""
        whole = self.squares + lam[:, None]
        fitted, misfit = self.squares / whole, lam[:, None] / whole * self.shares
        pull = (misfit * fitted).sum(axis=1) + 2 * self.rate * lam
        noise = self.noise(lam, self.spectrum.rest + misfit.sum(axis=1))
        return fitted.sum(axis=1) - pull / noise + 2 * self.shape

    def peak(self, lam: Array, reach: float, edge: Array) -> Array:
        """Newton's method on the slope finds it to full precision, which values cannot."""
        for _ in range(12):
            here, beside = self._slope(lam * [[1], [1 + 1e-6]])
            move = np.where(beside < here, 1e-6 * here / (here - beside), np.sign(here) * reach)
            move = np.minimum(np.maximum(move, -reach), reach) * ~edge
            lam, reach = lam * np.exp(move), reach / 2
            if np.abs(move).max() < 1e-6:
                break
        return lam


class PencilEvidence(Evidence):
    """From a sparse factor for each λ."""

    def __init__(self, pencil: Pencil, counts: bool, hyperprior: Array) -> None:
        self.pencil, design, (self.rank, volume) = pencil, pencil.design, pencil.rank()
        logs = 0.0 if counts or design.weights is None else np.log(design.weights).sum()
        flat = design.d - self.rank + bool(pencil.balanced and pencil.balanced.freedom)
        rows = design.total if counts else design.n
        super().__init__(rows, flat, 0.5 * (logs + volume), hyperprior)

    def grid(self) -> Array:
        return self.pencil.penalties(_NODES)

    def terms(self, lams: Array) -> tuple[Array, Array]:
        misfits, logs = self.pencil.misfits(lams)
        return misfits, logs - self.rank * np.log(lams)

    def peak(self, lam: Array, reach: float, edge: Array) -> Array:
        """The evidence is smooth in log λ, so a polynomial through a few values stands for it."""
        nodes, out = chebyshev.chebpts1(_NODES), lam.copy()
        for centre in np.unique(lam[~edge]):
            values = self.heights(centre * np.exp(reach * nodes))
            for j in np.flatnonzero((lam == centre) & ~edge & (values > -np.inf).all(axis=0)):
                curve = chebyshev.Chebyshev(chebyshev.chebfit(nodes, values[:, j], _NODES - 1))
                turns = np.clip(curve.deriv().roots().real, -1, 1)
                out[j] = centre * np.exp(reach * turns[curve(turns).argmax()])
        return out
