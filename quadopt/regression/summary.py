"""A linear fit in figures, as a table or a frame."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
import scipy  # whose slower subpackages load on first use

from quadopt.display import html_table, html_text, text_table
from quadopt.errors import optional
from quadopt.inputs.controls import as_number
from quadopt.types import Array, Names, PerColumn

if TYPE_CHECKING:
    import pandas

_SHOWN, _TARGETS_SHOWN = 60, 10  # in a printed table; the attributes hold everything
_STYLES = {"coef": ".6g", "std_error": ".4g", "lower": ".4g", "upper": ".4g", "p_value": ".3g"}
_TITLES = {"std_error": "std error", "lower": "2.5%", "upper": "97.5%", "p_value": "p"}


@dataclass(frozen=True, repr=False)
class FitSummary:
    """A linear fit in figures. With k targets, each figure gains a last axis of length k.

    Attributes
    ----------
    names : list of length d
    coef, std_error : ndarray of shape (d,)
        The error is NaN for a coefficient held at a bound.
    intercept, intercept_std_error : float or None
    covariance : ndarray of shape (d, d), or (k, d, d)
        Of the coefficients; formed when it is asked for.
    p_value : ndarray of shape (d,), or None
        Two-sided, against zero. There are none with a penalty or with a bound that binds.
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
    _covariance: Callable[[], Array] | None = None
    _spare: PerColumn = inf  # the degrees of freedom of Student's t, for intervals and tests
    _unbiased: bool = False

    @property
    def covariance(self) -> Array:
        if self._covariance is None:
            raise ValueError(
                "A large sparse fit has a dense covariance, which a summary does not keep. Use "
                "std_error, or bayesian_ridge and its predict(X, return_std=True)."
            )
        return self._covariance()

    @property
    def p_value(self) -> Array | None:
        figures = self._figures(0.95)
        return figures["p_value"][-len(self.names) :] if self._unbiased else None

    def interval(self, level: float = 0.95) -> Array:
        """Return each coefficient's interval. With a penalty, `note` says what it covers.

        Parameters
        ----------
        level : float
            Between 0 and 1.

        Returns
        -------
        ndarray of shape (d, 2) or (d, 2, k)
            The lower and the upper end. `to_frame` has the intercept's too.
        """
        figures = self._figures(level)
        return np.stack([figures["lower"], figures["upper"]], axis=1)[-len(self.names) :]

    def to_frame(self, level: float = 0.95) -> "pandas.DataFrame":
        """Return a pandas frame with a row for the intercept, if any, and for each coefficient.

        Its columns are coef, std_error, lower, upper and, where there are any, p_value. With
        several targets, the index holds (target, name) pairs.
        """
        pandas, names = optional("pandas", "frames"), self._row_names()
        index = pandas.Index(names, tupleize_cols=False)
        if self.targets is not None:
            targets = pandas.Index(self.targets, tupleize_cols=False)
            index = pandas.MultiIndex.from_product([targets, index], names=["target", None])
        return pandas.DataFrame(
            {key: v.T.ravel() for key, v in self._figures(level).items()}, index
        )

    def _row_names(self) -> Names:
        return self.names if self.intercept is None else ["(intercept)", *self.names]

    @np.errstate(all="ignore")
    def _figures(self, level: float) -> dict[str, Array]:
        """Return the columns of the table, with the intercept in their first row."""
        if not 0 < as_number(level, "level") < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.95, but is {level}.")
        coef, error = self.coef, self.std_error
        if self.intercept is not None:
            coef = np.concatenate([[self.intercept], coef])
            error = np.concatenate([np.array([self.intercept_std_error]), error])
        spare = np.minimum(self._spare, 1e20)  # which is as good as normal
        reach = scipy.special.stdtrit(spare, (1 + level) / 2) * error
        figures = {"coef": coef, "std_error": error, "lower": coef - reach, "upper": coef + reach}
        if self._unbiased:
            figures["p_value"] = 2 * scipy.special.stdtr(spare, -np.abs(coef / error))
        return figures

    def _sections(self) -> tuple[list[str], list[tuple[str, list[list[str]]]]]:
        """Return the header, and a title and cells for each target."""
        figures, names = self._figures(0.95), self._row_names()
        sections, kind = [], "uncentred R2" if self.intercept is None else "R2"
        for j, target in enumerate((self.targets or [None])[:_TARGETS_SHOWN]):
            at = (...,) if self.targets is None else (..., j)
            df, r2, noise = (
                np.asarray(v)[at] for v in (self.df, self.r_squared, self.noise_variance)
            )
            title = (
                f"{self.rows:,} rows, effective df {df:.4g}, {kind} {r2:.4f}, "
                f"noise sd {noise**0.5:.4g}"
            )
            cells = [
                [
                    str(name),
                    *(format(values[at][i], _STYLES[key]) for key, values in figures.items()),
                ]
                for i, name in enumerate(names[: _SHOWN + (self.intercept is not None)])
            ]
            if len(names) > len(cells):
                cells.append([f"and {len(names) - len(cells):,} more", *[""] * len(figures)])
            sections.append((title if self.targets is None else f"{target}: {title}", cells))
        return ["", *(_TITLES.get(key, key) for key in figures)], sections

    def _footer(self) -> str:
        hidden = len(self.targets or ()) - _TARGETS_SHOWN
        return f"And {hidden:,} more targets. {self.note}" if hidden > 0 else self.note

    def __repr__(self) -> str:
        header, sections = self._sections()
        align = "<" + ">" * (len(header) - 1)
        parts = [f"{title}\n{text_table(header, cells, align)}" for title, cells in sections]
        return "\n\n".join([*parts, fill(self._footer(), 80)])

    def _repr_html_(self) -> str:
        header, sections = self._sections()
        parts = (f"<p>{html_text(t)}</p>{html_table(header, cells)}" for t, cells in sections)
        return f"{''.join(parts)}<p>{html_text(self._footer())}</p>"
