"""Ridge's coefficients over many penalties."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from quadopt.display import Axes, axes, legend
from quadopt.inputs.selection import as_grid
from quadopt.least_squares.pencil import Pencil
from quadopt.least_squares.routes import solve_spectral
from quadopt.least_squares.spectral import Decomposition
from quadopt.linalg import memory
from quadopt.regression.labelled import Accumulated
from quadopt.regression.sources import Model, Source, open_source
from quadopt.regression.storable import Storable
from quadopt.solvers.auto import CHOLESKY
from quadopt.types import Array, MatrixLike, Names, TableLike

_CHECKS_PER_DECADE = 2
_PENCIL_POINTS = 30  # in a default grid, where each costs a factor
_AT_ONCE = 2**22  # coefficients or fitted values; each is held a few times while it is judged


@dataclass(frozen=True, repr=False)
class RidgePath(Storable):
    """Ridge fits for L penalties.

    Attributes
    ----------
    lams : ndarray of shape (L,)
    coefs : ndarray of shape (L, d) or (L, d, k)
    intercepts : ndarray of shape (L,) or (L, k)
    df : ndarray of shape (L,)
        Effective degrees of freedom: the trace of the hat matrix, with 1 for an intercept.
    feature_names : list or None
    """

    lams: Array
    coefs: Array
    intercepts: Array
    df: Array
    feature_names: Names | None
    _units: float | Array
    _targets: Names | None = None

    def plot(self, ax: "Axes | None" = None, target: int = 0) -> Axes:
        """Plot each coefficient against the penalty, and name the ten largest.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
        target : int
            Which column of y, if it has several.

        Returns
        -------
        matplotlib.axes.Axes
        """
        ax, order = axes(ax), np.argsort(self.lams)
        coefs = (self.coefs if self.coefs.ndim == 2 else self.coefs[..., target])[order]
        coefs, lams = coefs * np.sqrt(self._units), self.lams[order]
        largest = np.argsort(-np.abs(coefs).max(axis=0))
        if len(largest) > 10:
            ax.plot(lams, coefs[:, largest[10:500]], color="0.8", linewidth=0.7)
        lines = ax.plot(lams, coefs[:, largest[:10]])
        names = [self.feature_names[j] if self.feature_names else f"x{j}" for j in largest[:10]]
        legend(ax, lines, names, "small")
        penalty_axis(ax, lams)
        ax.set_ylabel("coefficient × column sd" if np.ndim(self._units) else "coefficient")
        if self.coefs.ndim == 3:
            name_target(ax, self._targets, target)
        return ax

    def __repr__(self) -> str:
        return f"<RidgePath: {len(self.lams)} penalties, coefs of shape {self.coefs.shape}>"


def name_target(ax: Axes, targets: Names | None, target: int) -> None:
    """Say which of several targets a plot shows."""
    ax.set_title(f"target {targets[target] if targets else target}", parse_math=False)


def penalty_axis(ax: Axes, lams: Array) -> None:
    """Make the x axis logarithmic, with room for a penalty of zero."""
    ax.set_xlabel("lam")
    if lams.all():
        ax.set_xscale("log")
    elif lams.any():
        ax.set_xscale("symlog", linthresh=lams[lams > 0].min())
        ax.set_xlim(left=0)


@np.errstate(all="ignore")
def ridge_path(
    X: TableLike | Accumulated,
    y: ArrayLike | None,
    lams: ArrayLike | None = None,
    *,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    standardize: bool = False,
    penalty: MatrixLike | None = None,
    prior: ArrayLike | None = None,
) -> RidgePath:
    """Fit ridge for many penalties, from one decomposition.

    Parameters
    ----------
    X, y, fit_intercept, sample_weight, standardize, penalty, prior
        As for `ridge`.
    lams : array_like of shape (L,), optional
        By default, a grid that spans X's squared singular values.

    Returns
    -------
    RidgePath
    """
    grid = None if lams is None else as_grid(lams)
    source = open_source(X, y, sample_weight, Model(fit_intercept, standardize, penalty, prior))
    with source.decomposing():
        pencil = source.pencil
        grid, coefs, df = (
            _by_factors(source, pencil, grid) if pencil else _by_spectrum(source, grid)
        )
    intercepts = np.array([source.intercept(coef) for coef in coefs])
    units = source.unit.units if penalty is None else 1.0
    return RidgePath(grid, coefs, intercepts, df, source.names, units, source.setting.targets)


def _require_room(source: Source, lams: Array) -> None:
    entries = len(lams) * np.prod(source.design.shape, dtype=float)
    memory.require(24 * entries, "The path", "Use fewer penalties or fewer targets.")


def _by_factors(source: Source, pencil: Pencil, lams: Array | None) -> tuple[Array, Array, Array]:
    """Return the penalties, the fits and their degrees of freedom."""
    _require_room(source, lams := pencil.penalties(_PENCIL_POINTS) if lams is None else lams)
    coefs = np.array([source.fit(source.unit.at(lam)).coef for lam in lams.tolist()])
    factors = map(pencil.resolved, lams)
    df = [factor.leverages(factor.root.inverse()).sum() if factor else np.nan for factor in factors]
    return lams, coefs, np.array(df)


def _by_spectrum(source: Source, lams: Array | None) -> tuple[Array, Array, Array]:
    """As `_by_factors`."""
    spectrum = (decomposition := source.decompose(source.metric)).spectrum
    _require_room(source, lams := spectrum.penalties(1e-2, 1e2, 8) if lams is None else lams)
    df = spectrum.fitted_shares(lams).sum(axis=0) + spectrum.centre
    return lams, _coefficients(source, decomposition, lams), df


def _coefficients(source: Source, decomposition: Decomposition, lams: Array) -> Array:
    """Return the fits. Any that the spectrum cannot certify is `ridge`'s."""
    design, k = source.design, decomposition.spectrum.c.shape[1]
    flat = decomposition.spectrum.coefficients(lams).reshape(-1, len(lams) * k)
    coefs = decomposition.expand(flat).reshape(design.d, -1, k).swapaxes(0, 1)

    def refine(run: Array) -> bool:
        """Judge and correct the fits for these penalties. Say whether all passed as they were."""
        if len(run) * k * max(design.d, design.n // 8) <= _AT_ONCE or len(run) == 1:
            targets = np.tile(np.arange(k), len(run))
            penalty = source.unit.at(np.repeat(lams[run], k)[None])
            w = coefs[run].swapaxes(0, 1).reshape(design.d, -1)
            solution = lams[run].all() and solve_spectral(
                design, penalty, decomposition, targets, w
            )
            if solution:
                coefs[run] = solution.w.reshape(design.d, -1, k).swapaxes(0, 1)
                return np.array_equal(solution.w, w)
        if len(run) > 1:
            return all([refine(half) for half in np.array_split(run, 2)])  # noqa: C419
        direct = None if design.dense else CHOLESKY  # CG would give fewer digits than the others
        alone = source.fit(source.unit.at(float(lams[run[0]])), solver=direct).coef
        coefs[run] = (alone - source.prior).reshape(design.d, k)
        return not lams[run[0]]  # a penalty of zero speaks for no other

    # The error is smooth in lam. So if a few penalties in each decade pass as they were proposed,
    # they speak for those between them.
    order = np.argsort(lams)
    firsts = np.unique(np.floor(_CHECKS_PER_DECADE * np.log10(lams[order])), return_index=True)[1]
    sample = order[np.union1d(firsts, [len(lams) - 1, *np.flatnonzero(lams[order] == 0)])]
    if not refine(sample) and len(others := order[~np.isin(order, sample)]):
        refine(others)
    return source.shaped(coefs) + source.prior if source.departure else source.shaped(coefs)
