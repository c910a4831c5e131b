"""How ridge's coefficients vary over repeated noise: A⁻¹(ZᵀΩZ)A⁻¹, for the noise's covariance Ω."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from quadopt.least_squares.pencil import Pencil
from quadopt.least_squares.spectral import Decomposition
from quadopt.linalg import memory
from quadopt.linalg.blas import gram, matmul, symmetrised
from quadopt.linalg.vectors import dots, scaled
from quadopt.regression.posterior import SparsePosterior
from quadopt.regression.sources import Source
from quadopt.types import Array

ERRORS = ("classical", "HC0", "HC1", "HC2", "HC3")
_STEP = 0.03  # in log λ, for central differences that are right to about its fourth power
_SATURATED = 1e-10  # one minus a leverage, below which a residual is only rounding


class Noise(NamedTuple):
    """What is assumed of the noise. `clusters` numbers each row's, from zero."""

    errors: str
    clusters: Array | None

    @property
    def robust(self) -> bool:
        """Whether the residuals stand in for its covariance."""
        return self.errors != "classical" or self.clusters is not None


class Root(NamedTuple):
    """One target's covariance, as basis·middle·basisᵀ. A 1-D `middle` is a diagonal."""

    basis: Array
    middle: Array

    def formed(self) -> Array:
        """Return the matrix."""
        V, middle = self
        return (V * middle if middle.ndim == 1 else V @ middle) @ V.T


class Spread(NamedTuple):
    """The figures for k targets. `variance` has shape (d, k), and the other arrays (k,)."""

    variance: Array
    at_zero: Array  # the intercept's variance
    df: Array
    spare: Array  # tr (I − H)², the expected squared residual at unit noise
    roots: list[Root]


def covariance(roots: list[Root], stacked: bool) -> Array:
    """Return that of the coefficients: of shape (k, d, d) if `stacked`, and otherwise (d, d)."""
    memory.require(16 * len(roots) * len(roots[0].basis) ** 2, "The covariance", "Use std_error.")
    blocks = [root.formed() for root in roots]
    return np.array(blocks) if stacked else blocks[0]


def by_spectrum(
    source: Source, decomposition: Decomposition, lams: Array, misfit: Array, noise: Noise
) -> Spread:
    """Return the figures, given each target's λ and its weighted residuals, of shape (n, k)."""
    spectrum, centre, total = decomposition.spectrum, source.setting.centre, source.setting.total
    memory.require(16 * source.design.d * len(spectrum.s), "The summary", "Use fewer columns.")
    V, gains, rows = decomposition.basis, spectrum.gains(lams), spectrum.summary.rows
    df, at_mean = spectrum.fitted_shares(lams).sum(axis=0) + centre, source.mean().high @ V
    # Summed so that it does not cancel.
    spare = rows - centre - len(gains) + (spectrum.missed_shares(lams) ** 2).sum(axis=0)
    if not noise.robust:
        each = gains**2 * (unit := noise_variance(misfit, spare))
        at_zero = unit / total + at_mean**2 @ each
        return Spread(V**2 @ each, at_zero, df, spare, [Root(V, column) for column in each.T])
    assert decomposition.rows is not None
    (n, k), r = misfit.shape, len(gains)
    memory.require(8 * r * (3 * n + k * r), "Robust errors", "Summarise fewer targets at a time.")
    left = decomposition.rows.rotated(slice(None), spectrum.V / spectrum.s)
    share, roots, at_zero = centre * np.sqrt(source.design.row_weights) / total, [], np.empty(k)
    for j, (gain, residual) in enumerate(zip(gains.T, misfit.T)):
        leverage = left**2 @ (gain * spectrum.s) + total * share**2
        # How far each row's noise moves the coordinates, and last the intercept.
        influence = np.column_stack([left * gain, share - left @ (gain * at_mean)])
        scores = _scores(source, influence, residual, leverage, df[j], noise)
        roots.append(Root(V, symmetrised(gram(scores[:, :-1])) if r else np.empty((0, 0))))
        at_zero[j] = dots(scores[:, -1], scores[:, -1])
    variance = [np.einsum("ij,ij->i", matmul(V, root.middle), V) for root in roots]
    return Spread(np.transpose(variance), at_zero, df, spare, roots)


def _scores(
    source: Source, influence: Array, residual: Array, leverage: Array, df: float, noise: Noise
) -> Array:
    """Return independent rows whose product is the covariance (MacKinnon and White, 1985)."""
    n, errors, clusters = len(residual), noise.errors, noise.clusters
    if errors in ("HC2", "HC3"):
        if 1 - leverage.max() < _SATURATED:
            kept, row = source.design.data.table.rows, leverage.argmax()
            raise ValueError(
                f"{errors} is undefined, as the fit passes through row "
                f'{row if kept is None else kept[row]} whatever its target. Use errors="HC1".'
            )
        residual = residual / (1 - leverage) ** (0.5 if errors == "HC2" else 1)
    scores, spare = scaled(residual, influence), n - df if n - df > _SATURATED else np.nan
    if clusters is None:
        return scores * (n / spare) ** 0.5 if errors == "HC1" else scores
    scores = sparse.csr_array((np.ones(n), (clusters, np.arange(n)))) @ scores
    correction = len(scores) / (len(scores) - 1) * (n - 1) / spare
    return scores if errors == "HC0" else scores * correction**0.5


def by_pencil(pencil: Pencil, lams: Array, misfit: Array) -> Spread:
    """As `by_spectrum`, for classical errors. A⁻¹ZᵀZA⁻¹ is the derivative of λA⁻¹ in λ."""
    design, figures, changes = pencil.design, {}, np.exp(_STEP * np.array([-2, -1, 1, 2]))
    for lam in np.unique(lams):
        sides = np.empty((design.d + 2, len(changes)))
        for side, near in zip(sides.T, lam * changes[:, None]):
            posterior = SparsePosterior.of(pencil, near)
            df = design.row_weights @ posterior.variance(design.X, near)
            at_zero = posterior.variance(np.zeros((1, design.d)), near)
            side[:] = np.vstack([posterior.diagonal(near), at_zero, df])[:, 0]
        slope = sides @ (changes * [1, -8, 8, -1]) / (12 * _STEP)
        figures[lam] = np.append(np.maximum(slope, 0), sides[-1] @ [-1, 4, 4, -1] / 6)
    table = np.column_stack([figures[lam] for lam in lams])
    at_zero, squares, df = table[-3:]
    unit = noise_variance(misfit, spare := design.n - 2 * df + squares)
    return Spread(table[:-3] * unit, at_zero * unit, df, spare, [])


def noise_variance(misfit: Array, spare: Array) -> Array:
    """Return each target's, or NaN where no degrees of freedom are left."""
    return np.where(spare > 0, dots(misfit, misfit) / spare, np.nan)
