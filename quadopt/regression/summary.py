"""Standard errors, degrees of freedom and R² of a linear fit."""

from dataclasses import dataclass
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np

from quadopt.display import html_table, html_text, text_table
from quadopt.inputs.regression import by_target
from quadopt.linalg import memory
from quadopt.linalg.vectors import dots, norms
from quadopt.regression.sources import Source, open_source
from quadopt.types import Array, Names, PerColumn, Unchecked

if TYPE_CHECKING:
    from quadopt.regression.fit import RidgeFit

_HEADER = ("", "coef", "std error")
_SHOWN = 60  # rows of a printed table; the attributes hold everything
SAMPLING = (
    "Errors are the spread of these estimates over repeated noise, at a fixed lam. They leave out "
    "the penalty's bias towards zero, so unless lam is 0 they give no confidence intervals."
)
UNPENALISED = "Errors are the spread of these estimates over repeated noise."
POSTERIOR = "Errors are posterior standard deviations, at the fitted lam and noise variance."


@dataclass(frozen=True, repr=False)
class FitSummary:
    """A linear fit in figures. With k targets, each figure gains a last axis of length k.

    Attributes
    ----------
    names : list of length d
    coef, std_error : ndarray of shape (d,)
        The error is NaN for a coefficient held at a bound.
    intercept, intercept_std_error : float or None
    df : float
        Effective degrees of freedom: the trace of the hat matrix, with 1 for an intercept.
    r_squared : float
        About the mean of y if there is an intercept, and otherwise about zero.
    noise_variance : float
        Of a row of weight 1. NaN if no degrees of freedom are left.
    rows : int
    targets : list of length k, or None
    note : str
        What the errors mean.
    """

    names: Names
    coef: Array
    std_error: Array
    intercept: PerColumn | None
    intercept_std_error: PerColumn | None
    df: PerColumn
    r_squared: PerColumn
    noise_variance: PerColumn
    rows: int
    targets: Names | None
    note: str

    def _sections(self) -> list[tuple[str, list[list[str]]]]:
        sections, kind = [], "uncentred R2" if self.intercept is None else "R2"
        for j, target in enumerate((self.targets or [None])[:10]):
            at = (...,) if self.targets is None else (..., j)
            df, r2, noise = (
                np.asarray(v)[at] for v in (self.df, self.r_squared, self.noise_variance)
            )
            title = (
                f"{self.rows:,} rows, effective df {df:.4g}, {kind} {r2:.4f}, "
                f"noise sd {noise**0.5:.4g}"
            )
            lines = list(zip(self.names[:_SHOWN], self.coef[at], self.std_error[at]))
            if self.intercept is not None:
                pair = (np.asarray(v)[at] for v in (self.intercept, self.intercept_std_error))
                lines.insert(0, ("(intercept)", *pair))  # type: ignore[arg-type]
            cells = [[str(name), f"{value:.6g}", f"{error:.4g}"] for name, value, error in lines]
            if len(self.names) > _SHOWN:
                cells.append([f"and {len(self.names) - _SHOWN:,} more", "", ""])
            sections.append((title if self.targets is None else f"{target}: {title}", cells))
        return sections

    def _footer(self) -> str:
        hidden = len(self.targets or ()) - 10
        return f"And {hidden:,} more targets. {self.note}" if hidden > 0 else self.note

    def __repr__(self) -> str:
        parts = [
            f"{title}\n{text_table(_HEADER, cells, '<>>')}" for title, cells in self._sections()
        ]
        return "\n\n".join([*parts, fill(self._footer(), 80)])

    def _repr_html_(self) -> str:
        parts = (
            f"<p>{html_text(t)}</p>{html_table(_HEADER, cells)}" for t, cells in self._sections()
        )
        return f"{''.join(parts)}<p>{html_text(self._footer())}</p>"


@np.errstate(all="ignore")
def describe(
    fit: "RidgeFit",
    X: Unchecked,
    y: Unchecked,
    sample_weight: Unchecked,
    posterior: tuple[Array, Array, Array] | None,
) -> FitSummary:
    """Summarise a fit. `posterior` holds a Bayesian fit's own variances, or is None."""
    if fit.solution.multipliers is not None and fit.solution.multipliers.any():
        raise ValueError(
            "A linear constraint binds this fit, and a summary's errors would ignore that. "
            "Substitute it into X and y, and summarise that fit."
        )
    centre, standardize, total, targets, cross = fit._setting
    source = open_source(
        X, by_target(y, targets, "y"), sample_weight, centre, standardize, order=fit.feature_names
    )
    named_alike = source.names == fit.feature_names or None in (source.names, fit.feature_names)
    alike = named_alike and source.design.shape == fit.coef.shape
    if not (alike and np.isclose(source.setting.total, total, atol=0) and _gives(source, cross)):
        raise ValueError(
            "summary needs the X, y and sample_weight that the fit was made from, and these "
            "differ. To score other rows, use predict."
        )
    d = len(fit.coef)
    coef = fit.coef.reshape(d, -1)
    metric, lams = _penalty(fit, source)
    decomposition = source.decompose(metric)
    design, spectrum = source.design, decomposition.spectrum
    summary = spectrum.summary
    shares = spectrum.fitted_shares(lams)
    residual = np.atleast_1d(norms(design.targets() - design.times(fit.coef))) ** 2 + source.rest
    spread = np.atleast_1d(design.target_sizes[0]) ** 2 + source.rest
    if posterior is None:
        # The residual's expected size, tr (I − H)², summed so that it does not cancel.
        spare = summary.rows - centre - len(shares) + dots(*[spectrum.missed_shares(lams)] * 2)
        noise = np.where(spare > 0, residual / spare, np.nan)
        memory.require(16 * d * len(shares), "The summary", "Summarise a fit with fewer columns.")
        V, gains = decomposition.basis, spectrum.gains(lams) ** 2
        variance = V**2 @ gains * noise
        variance[np.isinf(metric)] = np.nan
        at_zero = (1 / summary.weight + (source.mean().high @ V) ** 2 @ gains) * noise
    else:
        noise, variance, at_zero = posterior
    df = np.broadcast_to(shares.sum(axis=0) + centre, coef.shape[1])
    if targets is None and fit.coef.ndim == 2:
        targets = [f"y{j}" for j in range(coef.shape[1])]
    shaped = source.shaped
    return FitSummary(
        fit.feature_names or [f"x{j}" for j in range(d)], fit.coef, shaped(np.sqrt(variance)),
        fit.intercept if centre else None, shaped(np.sqrt(at_zero)) if centre else None,
        shaped(df), shaped(1 - residual / spread), shaped(noise), summary.rows, targets,
        _note(fit, posterior is not None),
    )  # fmt: skip


def _note(fit: "RidgeFit", bayesian: bool) -> str:
    note = POSTERIOR if bayesian else SAMPLING if np.any(fit.lam) else UNPENALISED
    return note + " A coefficient at its bound has none (nan)." * bool(np.any(fit.solution.active))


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


def _penalty(fit: "RidgeFit", source: Source) -> tuple[Array, Array]:
    """Write a fit's penalty as a metric, of shape (d,), and a multiple for each target."""
    d = len(fit.coef)
    metric, lams = np.broadcast_to(source.units, d), np.ravel(fit.lam)
    if np.ndim(fit.lam) == 1:
        metric, lams = (metric * lams, np.ones(1)) if lams.any() else (metric, np.zeros(1))
    metric, active = np.asarray(source.positive(metric)), fit.solution.active
    if active is not None:  # a coefficient at a bound is as if under an infinite penalty
        active = active.reshape(d, -1) != 0
        if (active != active[:, :1]).any():
            raise ValueError("The targets rest on different bounds. Fit and summarise each alone.")
        metric = np.where(active[:, 0], np.inf, metric)
    return metric, lams
