"""Bayesian linear regression: a Gaussian prior on w, a flat one on the intercept."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from quadopt.inputs.arrays import as_floats, check_not_negative
from quadopt.inputs.controls import as_flag
from quadopt.least_squares.penalty import is_shared
from quadopt.least_squares.pencil import TOO_STIFF
from quadopt.linalg import memory
from quadopt.regression.distributed import is_dask, lazily
from quadopt.regression.evidence import Evidence, PencilEvidence, SpectralEvidence
from quadopt.regression.fit import RidgeFit
from quadopt.regression.labelled import Accumulated
from quadopt.regression.migrations import bayesian_state
from quadopt.regression.posterior import Posterior, SparsePosterior, SpectralPosterior, covariance
from quadopt.regression.predict import features, linear_map
from quadopt.regression.sources import Model, open_source
from quadopt.types import Array, MatrixLike, PerColumn, TableLike


@dataclass(eq=False, repr=False)
class BayesianFit(RidgeFit):
    """A `RidgeFit` at the posterior mean, with the posterior's spread.

    With k targets, each has its own penalty and noise, and figures have shape (k,).

    Attributes
    ----------
    noise_variance : float
        σ², of a row of weight 1. The prior variance of a coefficient is σ²/lam.
    log_evidence : float
        The log marginal likelihood, with a flat prior of density 1 on the intercept. If
        `penalty` leaves directions free, it lacks a constant that depends on D alone.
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
    _posterior: Posterior

    @property
    def feature_means(self) -> Array:
        return self._posterior.mean

    @property
    def total_weight(self) -> float:
        return self._setting.total

    @property
    def covariance(self) -> Array:
        noise = np.atleast_1d(self.noise_variance)
        return covariance(self._posterior, np.ravel(self.lam), noise, self.coef.ndim == 2)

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
        variance = 1 + self._posterior.variance(table.values, np.ravel(self.lam))
        return mean, np.sqrt(variance * self.noise_variance).reshape(mean.shape)

    def _belief(self) -> tuple[Posterior, Array]:
        return self._posterior, np.atleast_1d(self.noise_variance)

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(bayesian_state(state))


def bayesian_ridge(
    X: TableLike | Accumulated,
    y: ArrayLike | None,
    lam: ArrayLike | None = None,
    *,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    standardize: bool = False,
    penalty: MatrixLike | None = None,
    prior: ArrayLike | None = None,
    weights_are_counts: bool = False,
    hyperprior: ArrayLike = (0, 0, 0, 0),
) -> BayesianFit:
    """Fit y = Xw + c + noise, with noise ~ N(0, σ²/weight) and the prior w ~ N(0, σ²/lam).

    Parameters
    ----------
    X, y, fit_intercept, sample_weight, standardize, penalty, prior
        As for `ridge`. The prior is on D(w − prior), and is flat along the null space of D.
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
    source = open_source(X, y, sample_weight, Model(fit_intercept, standardize, penalty, prior))
    counts, design = as_flag(weights_are_counts, "weights_are_counts"), source.design
    strength = None if lam is None else source.penalty(lam).lam
    if strength is not None and not (is_shared(strength) and np.all(strength)):
        raise ValueError("lam must be above zero, and a number or of shape (1, k).")
    with source.decomposing():
        source.check_squarable()
        if (
            source.pencil
            and strength is not None
            and not source.pencil.is_sharp(np.ravel(strength))
        ):
            source.prefer_spectrum()
        if pencil := source.pencil:
            evidence: Evidence = PencilEvidence(pencil, counts, hyperprior)
        else:
            decomposition = source.decompose(source.metric)
            size = 16 * design.d * len(decomposition.spectrum.s)
            memory.require(size, "The posterior", "Use fewer columns.")
            evidence = SpectralEvidence(decomposition.spectrum, counts, hyperprior)
        edge = np.zeros(design.y[0].size, bool)
        if strength is None:
            found, edge = evidence.best()
            strength = found[None] if design.y.ndim == 2 else float(found[0])
        if pencil:
            posterior: Posterior = SparsePosterior.of(pencil, np.unique(strength))
        else:
            posterior = SpectralPosterior.of(source, decomposition)
        noise, value = map(source.shaped, evidence.at(np.ravel(strength)))
        fields = source.fit(source.unit.at(strength))
    fit = BayesianFit(*fields, noise, value, source.shaped(edge), posterior)
    if edge.any():
        warnings.warn(
            "The evidence has no peak: the best penalty is at an edge of the range searched. "
            "A huge one means that X explains nothing; a tiny one, that there is no noise."
            + f" {TOO_STIFF}"
            * bool(pencil and not pencil.orthogonal),
            stacklevel=2,
        )
    return fit
