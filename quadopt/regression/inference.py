"""From a fit and its data to a summary."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from quadopt.inputs.regression import by_target, check_labels
from quadopt.inputs.stacks import as_groups
from quadopt.inputs.tables import row_labels
from quadopt.least_squares.coordinates import Coordinates, Metric
from quadopt.least_squares.penalty import MatrixPenalty
from quadopt.linalg.vectors import dots
from quadopt.regression import posterior, sandwich
from quadopt.regression.posterior import Posterior
from quadopt.regression.sandwich import ERRORS, Noise, Root, Spread, noise_variance
from quadopt.regression.sources import InMemory, Model, Source, open_source
from quadopt.regression.summary import FitSummary
from quadopt.types import Array, Unchecked

if TYPE_CHECKING:
    from quadopt.regression.fit import RidgeFit

SAMPLING = "Errors are the spread of these estimates over repeated noise"
BIASED = (
    ", at a fixed lam. They leave out the penalty's bias, so an interval covers the average "
    "estimate and not the true coefficient, and there are no p-values"
)
POSTERIOR = "Errors are posterior standard deviations, at the fitted lam and noise variance."
WEIGHTS = (
    " The weights are taken as precisions, so that a row of twice the weight has half the variance."
    ' If they are not, as with weights for recency or for a survey, use errors="HC3".'
)


@np.errstate(all="ignore")
def describe(
    fit: "RidgeFit",
    X: Unchecked,
    y: Unchecked,
    sample_weight: Unchecked,
    errors: str,
    clusters: Unchecked,
    belief: tuple[Posterior, Array] | None,
) -> FitSummary:
    """Summarise a fit. `belief` is a Bayesian fit's posterior and noise variances."""
    source, d = _reopened(fit, X, y, sample_weight), len(fit.coef)
    noise, given, centre = _noise(source, X, errors, clusters), source.given, source.setting.centre
    misfit = (given.targets() - given.times(fit.coef)).reshape(given.n, -1)
    if not isinstance(source, InMemory):
        misfit = np.vstack([misfit, np.sqrt(source.rest)])
    variance, at_zero, df, spare, roots = _spread(fit, source, misfit, noise)
    unit, stacked = noise_variance(misfit, spare), fit.coef.ndim == 2
    covariance: Callable[[], Array] | None = (
        partial(sandwich.covariance, roots, stacked) if roots else None
    )
    if belief := None if noise.robust else belief:
        (spread, unit), lam = belief, np.ravel(fit.lam)
        variance, at_zero = (
            spread.diagonal(lam) * unit,
            spread.variance(np.zeros((1, d)), lam)[0] * unit,
        )
        covariance = partial(posterior.covariance, spread, lam, unit, stacked)
    bound = bool((held := _held(fit)).any())
    variance[held] = np.nan
    targets = fit._setting.targets
    if targets is None and stacked:
        targets = [f"y{j}" for j in range(fit.coef.shape[1])]
    whole, shaped = np.atleast_1d(given.target_sizes[0]) ** 2 + source.rest, source.shaped
    biased = bool(np.any(fit.lam) and np.any(source.unit.units))
    return FitSummary(
        fit.feature_names or [f"x{j}" for j in range(d)], fit.coef, shaped(np.sqrt(variance)),
        fit.intercept if centre else None, shaped(np.sqrt(at_zero)) if centre else None,
        shaped(df), shaped(1 - dots(misfit, misfit) / whole), shaped(unit), source.rows, targets,
        _note(source, noise, belief is not None, biased, bound), covariance,
        inf if belief or noise.robust else shaped(spare), not (biased or bound),
    )  # fmt: skip


def _reopened(fit: "RidgeFit", X: Unchecked, y: Unchecked, sample_weight: Unchecked) -> Source:
    """Read the rows again, and refuse any others."""
    if fit.solution.multipliers is not None and fit.solution.multipliers.any():
        raise ValueError(
            "A linear constraint binds this fit, and a summary's errors would ignore that. "
            "Substitute it into X and y, and summarise that fit."
        )
    setting, names = fit._setting, fit.feature_names
    model = Model(setting.centre, setting.standardize, setting.penalty)  # a prior moves no variance
    try:
        source = open_source(
            X, by_target(y, setting.targets, "y"), sample_weight, model, order=names
        )
    except ValueError as error:
        error.add_note("summary needs the X, y and any sample_weight that the fit was made from.")
        raise
    named_alike = source.names == names or None in (source.names, names)
    alike = named_alike and source.design.shape == fit.coef.shape
    alike = alike and bool(np.isclose(source.setting.total, setting.total, atol=0))
    if not (alike and _gives(source, setting.cross)):
        raise ValueError(
            "summary needs the X, y and sample_weight that the fit was made from, and these "
            "differ. To score other rows, use predict."
        )
    return source


def _gives(source: Source, cross: Array | None) -> bool:
    """Say whether these rows give the fit's ZᵀT, to within what saving them as float32 changes."""
    design = source.design
    lengths = np.sqrt(design.squares) + 0.01 * abs(design.baseline())
    mixed = cross is not None and cross.shape != design.shape
    size = 1.0 if mixed else design.target_sizes[0] + np.sqrt(source.rest)
    allowed, found = (
        1e-4 * np.multiply.outer(lengths, size),
        design.mark() if mixed else design.cross,
    )
    return cross is None or not np.any(abs(found - cross) > allowed.reshape(cross.shape))


def _noise(source: Source, X: Unchecked, errors: str, clusters: Unchecked) -> Noise:
    if errors not in ERRORS:
        raise ValueError(f"errors must be one of {ERRORS}, but is {errors!r}.")
    if (errors != "classical" or clusters is not None) and not isinstance(source, InMemory):
        raise TypeError("Robust errors need each row's residual, so X and y must be in memory.")
    if clusters is None:
        return Noise(errors, None)
    if errors in ("HC2", "HC3"):
        raise ValueError(f'{errors} has no clustered form here. Leave errors out, or use "HC0".')
    check_labels(X=row_labels(X), clusters=row_labels(clusters))
    n = X.shape[0] if hasattr(X, "shape") else len(X)
    labels, codes = as_groups(clusters, n, "clusters", kept=source.design.data.table.rows)
    if len(labels) < 2:
        raise ValueError("clusters must have two or more labels among the rows of positive weight.")
    return Noise(errors, codes)


def _spread(fit: "RidgeFit", source: Source, misfit: Array, noise: Noise) -> Spread:
    """Join the figures for each group of targets that one decomposition serves."""
    if source.pencil and not source.pencil.is_sharp(np.ravel(fit.lam)):
        source.prefer_spectrum()
    (d, k), pencil = fit.coef.reshape(len(fit.coef), -1).shape, source.pencil
    if pencil and not (noise.robust or np.any(fit.solution.active)):
        return sandwich.by_pencil(pencil, np.broadcast_to(np.ravel(fit.lam), k), misfit)
    variance, figures, roots = np.empty((d, k)), np.empty((3, k)), dict[int, Root]()
    for targets, metric, lams in _penalties(fit, source):
        decomposition = source.decompose(metric, as_given=bool(lams.all()))
        part = sandwich.by_spectrum(source, decomposition, lams, misfit[:, targets], noise)
        variance[:, targets], figures[:, targets] = part.variance, part[1:4]
        roots.update(zip(targets.tolist(), part.roots))
    at_zero, df, spare = figures
    return Spread(variance, at_zero, df, spare, [roots[j] for j in range(k)])


def _held(fit: "RidgeFit") -> Array:
    """Return, in shape (d, k), whether each coefficient is at a bound."""
    active = fit.solution.active
    return (np.zeros(fit.coef.shape) if active is None else active).reshape(len(fit.coef), -1) != 0


def _penalties(fit: "RidgeFit", source: Source) -> Iterator[tuple[Array, Metric, Array]]:
    """Yield groups of targets, with their metric and each one's multiple of it."""
    held, bands, unit = _held(fit), fit._setting.bands, source.unit
    lam = np.asarray(fit.lam) if bands is None else np.asarray(fit.lam)[bands]
    lam = np.broadcast_to(lam[:, None] if lam.ndim == 1 else lam, held.shape)
    strengths = lam.max(axis=0)
    # A coefficient at a bound is as if under an infinite penalty.
    shares = np.where(held, np.inf, np.where(strengths > 0, lam / strengths, 1.0))
    groups = defaultdict(list)
    for j, share in enumerate(shares.T.astype(np.float32)):  # whose rounding no error would show
        groups[share.tobytes()].append(j)
    for targets in map(np.array, groups.values()):
        share, fixed = shares[:, targets[0]], held[:, targets[0]]
        metric: Metric = np.where(fixed, np.inf, share * unit.units)
        if isinstance(unit, MatrixPenalty):
            metric = Coordinates.of(unit.D, np.where(fixed, np.inf, np.sqrt(source.design.squares)))
        yield targets, metric, strengths[targets]


def _note(source: Source, noise: Noise, bayesian: bool, biased: bool, bound: bool) -> str:
    note = POSTERIOR if bayesian else f"{SAMPLING}{BIASED * biased}."
    if noise.clusters is not None:
        note += f" They allow any correlation within each of {noise.clusters.max() + 1:,} clusters."
    elif noise.robust:
        note += f" They allow each row its own noise variance ({noise.errors})."
    elif source.weighted:
        note += WEIGHTS
    return note + " A coefficient at its bound has none (nan)." * bound
