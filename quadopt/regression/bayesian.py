"""Bayesian linear regression: a Gaussian prior on w, a flat one on the intercept."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from quadopt.inputs.arrays import as_floats, check_not_negative, dense
from quadopt.inputs.controls import as_flag
from quadopt.least_squares.spectral import Spectrum
from quadopt.linalg import memory
from quadopt.linalg.blas import matmul
from quadopt.linalg.vectors import scaled
from quadopt.regression.distributed import is_dask, lazily
from quadopt.regression.fit import RidgeFit
from quadopt.regression.labelled import Accumulated
from quadopt.regression.predict import features, linear_map
from quadopt.regression.sources import open_source
from quadopt.regression.summary import FitSummary, describe
from quadopt.types import Array, PerColumn, TableLike


class Evidence:
    """The marginal likelihood as a function of λ, with the noise at its best for each λ."""

    def __init__(self, spectrum: Spectrum, counts: bool, hyperprior: Array) -> None:
        summary = spectrum.summary
        self.spectrum, self.squares = spectrum, spectrum.s[:, None] ** 2
        self.shares = spectrum.c**2
        self.free = (summary.weight if counts else summary.rows) - spectrum.centre
        if not self.free > 0:
            raise ValueError(
                "The noise cannot be estimated from 1 sample, or from counts that sum to 1 or less."
            )
        self.constant = 0.5 * (
            summary.log_weight * (not counts) - spectrum.centre * np.log(summary.weight)
        )
        self.noise_shape, self.noise_rate, self.shape, self.rate = hyperprior

    def _noise(self, lam: Array, misfit: Array) -> Array:
        rates = 2 * (self.noise_rate + self.rate * lam)
        noise = (self.spectrum.rest + misfit + rates) / (
            self.free + 2 * (self.noise_shape + self.shape)
        )
        return np.maximum(noise, 1e-300)  # a constant y has none

    def at(self, lam: Array) -> tuple[Array, Array]:
        """Return the noise variance and the log evidence, for one λ a target."""
        misfit = (lam / (self.squares + lam) * self.shares).sum(axis=0)
        noise = self._noise(lam, misfit)
        return noise, self.constant - 0.5 * (
            self.free * np.log(2 * np.pi * noise)
            + (self.spectrum.rest + misfit) / noise
            + np.log1p(self.squares / lam).sum(axis=0)
        )

    def _slope(self, lam: Array) -> Array:
        """Return twice the derivative in log λ, for penalties of shape (points, k)."""
        whole = self.squares + lam[:, None]
        fitted, misfit = self.squares / whole, lam[:, None] / whole * self.shares
        pull = (misfit * fitted).sum(axis=1) + 2 * self.rate * lam
        return fitted.sum(axis=1) - pull / self._noise(lam, misfit.sum(axis=1)) + 2 * self.shape

    def best(self) -> tuple[Array, Array]:
        """Return each target's best λ, and whether that is at an edge of the range searched."""
        grid = self.spectrum.penalties(1e-12, 1e8, 6)
        lams = grid[:, None]
        noise = self._noise(lams, self.spectrum.missed_shares(grid).T @ self.shares)
        # In units of the last noise, so that the units of y leave no trace in the rounding.
        values = -(self.free / 2 + self.noise_shape + self.shape) * np.log(noise / noise[-1])
        values += (
            self.shape * np.log(lams) - 0.5 * np.log1p(self.squares / grid).sum(axis=0)[:, None]
        )
        top, flat = values.argmax(axis=0), values.max(axis=0) - 1e-9 * max(1, self.free / 1e4)
        top = np.where(values[-1] >= flat, len(grid) - 1, np.where(values[0] >= flat, 0, top))
        edge = (top == 0) | (top == len(grid) - 1)
        # Newton's method on the slope finds the peak to full precision, which values cannot.
        lam, reach = grid[top], np.log(grid[1] / grid[0])
        for _ in range(12):
            here, beside = self._slope(lam * [[1], [1 + 1e-6]])
            move = np.where(beside < here, 1e-6 * here / (here - beside), np.sign(here) * reach)
            move = np.minimum(np.maximum(move, -reach), reach) * ~edge
            lam, reach = lam * np.exp(move), reach / 2
            if np.abs(move).max() < 1e-6:
                break
        return lam, edge


@dataclass(eq=False, repr=False)
class BayesianFit(RidgeFit):
    """A `RidgeFit` at the posterior mean, with the posterior's spread.

    With k targets, each has its own penalty and noise, and figures have shape (k,).

    Attributes
    ----------
    noise_variance : float
        σ², of a row of weight 1. The prior variance of a coefficient is σ²/lam.
    log_evidence : float
        The log marginal likelihood, with a flat prior of density 1 on the intercept.
    at_edge : bool
        Whether the evidence was still rising at an end of the range searched.
    covariance : ndarray of shape (d, d) or (k, d, d)
        Of the coefficients; formed when it is asked for.
    feature_means : ndarray of shape (d,)
        Where predictions are surest: X's means with an intercept, and otherwise zeros.
    total_weight : float
        Of the training rows.
    """

    noise_variance: PerColumn
    log_evidence: PerColumn
    at_edge: bool | Array
    _V: Array  # (d, r): the directions that the data inform
    _squares: Array  # (r, 1): their squared singular values
    _metric: Array
    _mean: Array
    _mean_low: Array | float = 0.0  # what the rounding of `_mean` left out

    def _beyond(self, rows: Array) -> Array:
        """Return the rows' part that the data do not inform, where the prior stands."""
        for _ in range(2):  # the second pass removes what the first one's cancellation left
            rows = rows - matmul(matmul(rows, self._V), self._V.T) * self._metric
        return rows

    def _variance(self, rows: Array) -> Array:
        """Return xᵀ(ZᵀZ + λ·metric)⁻¹x, of shape (m, k), for dense centred rows."""
        lam = np.ravel(self.lam)
        out = matmul(matmul(rows, self._V) ** 2, 1 / (self._squares + lam))
        if self._V.shape[1] < len(self._V):
            out = out + (self._beyond(rows) ** 2 @ (1 / self._metric))[:, None] / lam
        return out

    def _uninformed(self) -> Array:
        """Return each coefficient's prior variance, times λ, that the data leave untouched."""
        d, r = self._V.shape
        if r == d:
            return np.zeros(d)
        left = 1 / self._metric - (self._V**2).sum(axis=1)
        cancelled = np.flatnonzero(left * self._metric < 1e-3)
        left[cancelled] = self._beyond(1.0 * (cancelled[:, None] == np.arange(d))) ** 2 @ (
            1 / self._metric
        )
        return left

    @property
    def feature_means(self) -> Array:
        return self._mean

    @property
    def total_weight(self) -> float:
        return self._setting.total

    @property
    def covariance(self) -> Array:
        V, noises = self._V, np.atleast_1d(self.noise_variance)
        d, r = V.shape
        memory.require(8 * (len(noises) + 4) * d**2, "The covariance", "Use predict or summary.")
        beyond = self._beyond(np.eye(d)) / np.sqrt(self._metric) if r < d else np.empty((d, 0))
        prior = beyond @ beyond.T
        blocks = [
            noise * (V @ scaled(1 / (self._squares[:, 0] + lam), V.T) + prior / lam)
            for lam, noise in np.broadcast(np.ravel(self.lam), noises)
        ]
        return np.array(blocks) if self.coef.ndim == 2 else blocks[0]

    def predict(  # type: ignore[override]
        self, X: TableLike, return_std: bool = False
    ) -> Array | tuple[Array, Array]:
        """Predict the targets, and perhaps their standard deviations.

        Parameters
        ----------
        X : array_like, sparse matrix or data frame, of shape (m, d)
        return_std : bool
            Also return the standard deviation of a new observation of weight 1: the noise, and
            the uncertainty of the coefficients and the intercept.

        Returns
        -------
        mean : ndarray of shape (m,) or (m, k)
        std : ndarray of the same shape
            Only with `return_std`.
        """
        if not return_std:
            return super().predict(X)
        if is_dask(X):
            both = lazily(lambda rows: np.stack([*self.predict(rows, True)], axis=-1), X)
            return both[..., 0], both[..., 1]
        table = features(X, self.feature_names, len(self.coef))
        mean = linear_map(table, self.coef, self.intercept)
        variance, step = np.empty((len(mean), self.coef[0].size)), max(16, 2**19 // len(self.coef))
        for start in range(0, len(mean), step):
            rows = table.values[start : start + step]
            rows = dense(rows) - self._mean - self._mean_low
            variance[start : start + step] = self._variance(rows.astype(np.float64, copy=False))
        variance += 1 + self._setting.centre / self._setting.total
        return mean, np.sqrt(variance * self.noise_variance).reshape(mean.shape)

    def summary(
        self,
        X: TableLike | Accumulated,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> FitSummary:
        """As `RidgeFit.summary`, with posterior standard deviations as the errors."""
        lam, noise = np.ravel(self.lam), np.atleast_1d(self.noise_variance)
        variance = self._V**2 @ (1 / (self._squares + lam)) + self._uninformed()[:, None] / lam
        at_zero = self._variance(self._mean[None])[0] + 1 / self._setting.total
        return describe(self, X, y, sample_weight, (noise, variance * noise, at_zero * noise))


def bayesian_ridge(
    X: TableLike | Accumulated,
    y: ArrayLike | None,
    lam: ArrayLike | None = None,
    *,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    standardize: bool = False,
    weights_are_counts: bool = False,
    hyperprior: ArrayLike = (0, 0, 0, 0),
) -> BayesianFit:
    """Fit y = Xw + c + noise, with noise ~ N(0, σ²/weight) and the prior w ~ N(0, σ²/lam).

    Parameters
    ----------
    X, y, fit_intercept, sample_weight, standardize
        As for `ridge`.
    lam : float or array_like of shape (1, k), optional
        Above zero. By default it maximises the evidence, as σ² always does; there is a warning
        if the evidence has no peak within the range searched.
    weights_are_counts : bool
        Read a weight as a number of repeated rows, and not as one row's precision.
    hyperprior : array_like of shape (4,)
        The shape and rate of a Gamma prior on the noise's precision, and then of one on the
        coefficients' precision, as in scikit-learn. Zeros leave the fit free of units.

    Returns
    -------
    BayesianFit
    """
    hyperprior = as_floats(hyperprior, "hyperprior")
    if hyperprior.shape != (4,):
        raise ValueError(f"hyperprior must be four numbers, but has shape {hyperprior.shape}.")
    check_not_negative(hyperprior, "hyperprior")
    source = open_source(X, y, sample_weight, fit_intercept, standardize)
    with source.decomposing():
        design, metric = source.design, source.units
        source.check_squarable()
        if not np.all(metric):
            raise ValueError(
                f"X's column {np.argmin(metric)} is constant, so standardising leaves it without "
                "a prior. Drop it, and pass fit_intercept=True."
            )
        penalty = None if lam is None else source.penalty(lam)
        if penalty and (np.ndim(penalty.lam) == 1 or not np.all(penalty.lam)):
            raise ValueError("lam must be above zero, and a number or of shape (1, k).")
        decomposition = source.decompose(metric)
        spectrum = decomposition.spectrum
        memory.require(16 * design.d * len(spectrum.s), "The posterior", "Use fewer columns.")
        evidence = Evidence(spectrum, as_flag(weights_are_counts, "weights_are_counts"), hyperprior)
        edge = np.zeros(spectrum.c.shape[1], bool)
        if penalty is None:
            found, edge = evidence.best()
            penalty = source.penalty(found[None] if design.y.ndim == 2 else found[0])
        noise, value = map(source.shaped, evidence.at(np.ravel(penalty.lam)))
        mean = source.mean()
        fit = BayesianFit(
            *source.fit(penalty), noise, value, source.shaped(edge), decomposition.basis,
            evidence.squares, np.broadcast_to(metric, design.d), mean.high, mean.low,
        )  # fmt: skip
    if edge.any():
        warnings.warn(
            "The evidence has no peak: the best penalty is at an edge of the range searched. "
            "A huge one means that X explains nothing; a tiny one, that there is no noise.",
            stacklevel=2,
        )
    return fit
