"""Ridge's coefficients over many penalties."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quadopt.display import axes, legend
from quadopt.inputs.selection import as_grid
from quadopt.linalg import memory
from quadopt.regression.sources import open_source
from quadopt.types import Array


@dataclass(frozen=True, repr=False)
class RidgePath:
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
    feature_names: list[Any] | None
    _units: Any
    _targets: list[Any] | None = None

    def plot(self, ax: Any = None, target: int = 0) -> Any:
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
        legend(ax, lines, names, fontsize="small")
        penalty_axis(ax, lams)
        ax.set_ylabel("coefficient × column sd" if np.ndim(self._units) else "coefficient")
        if self.coefs.ndim == 3:
            name_target(ax, self._targets, target)
        return ax

    def __repr__(self) -> str:
        return f"<RidgePath: {len(self.lams)} penalties, coefs of shape {self.coefs.shape}>"


def name_target(ax: Any, targets: list[Any] | None, target: int) -> None:
    """Say which of several targets a plot shows."""
    ax.set_title(f"target {targets[target] if targets else target}", parse_math=False)


def penalty_axis(ax: Any, lams: Array) -> None:
    """Make the x axis logarithmic, with room for a penalty of zero."""
    ax.set_xlabel("lam")
    if lams.all():
        ax.set_xscale("log")
    elif lams.any():
        ax.set_xscale("symlog", linthresh=lams[lams > 0].min())
        ax.set_xlim(left=0)


@np.errstate(all="ignore")
def ridge_path(
    X: Any,
    y: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    standardize: bool = False,
) -> RidgePath:
    """Fit ridge for many penalties, from one decomposition.

    Parameters
    ----------
    X, y, fit_intercept, sample_weight, standardize
        As for `ridge`.
    lams : array_like of shape (L,), optional
        By default, a grid that spans X's squared singular values.

    Returns
    -------
    RidgePath
    """
    grid = None if lams is None else as_grid(lams)
    source = open_source(X, y, sample_weight, fit_intercept, standardize)
    with source.decomposing():
        spectrum, _, _, expand = source.decompose(source.positive(source.units))
    grid = spectrum.penalties(1e-2, 1e2, 8) if grid is None else grid
    k, d = spectrum.c.shape[1], source.design.d
    memory.require(24 * d * len(grid) * k, "The path", "Use fewer penalties or fewer targets.")
    flat = expand(spectrum.coefficients(grid).reshape(len(spectrum.V), -1))
    coefs = source.shaped(flat.reshape(d, -1, k).transpose(1, 0, 2))
    intercepts = np.array([source.intercept(coef) for coef in coefs])
    df = spectrum.fitted_shares(grid).sum(axis=0) + spectrum.centre
    return RidgePath(
        grid, coefs, intercepts, df, source.names, source.units, source.setting.targets
    )
