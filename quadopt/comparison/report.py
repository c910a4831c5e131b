"""The result of a comparison, as a table or a plot."""

from dataclasses import dataclass
from itertools import cycle
from math import isnan, nan

import numpy as np

from quadopt.display import Axes, axes, html_table, html_text, legend, text_table
from quadopt.solution import Solution

_HEADER = ("solver", "converged", "ms", "iterations", "residual", "error", "message")


@dataclass(frozen=True)
class Row:
    """One solver's result.

    Attributes
    ----------
    solver : str
        Its label.
    converged : bool
        The comparison's verdict, not the solver's own.
    message : str
        The cause of a failure, or the reason for an automatic choice.
    seconds : float
        The best of a few runs, each from scratch.
    iterations : int or None
        None where a back end does not say.
    residual, error : float
        ‖b − Aw‖/‖b‖, and the relative distance from the reference; NaN without an answer.
    solution : Solution or None
    """

    solver: str
    converged: bool
    message: str
    seconds: float = nan
    iterations: int | None = None
    residual: float = nan
    error: float = nan
    solution: Solution | None = None


@dataclass(frozen=True, repr=False)
class Report:
    """A comparison. It prints as a table, and renders as one in notebooks.

    Attributes
    ----------
    rows : list of Row
    reference : str
        What the errors are measured against.
    """

    rows: list[Row]
    reference: str

    def _cells(self) -> list[list[str]]:
        def number(value: float | None, style: str) -> str:
            return "-" if value is None or isnan(value) else format(value, style)

        return [
            [
                row.solver,
                "yes" if row.converged else "no",
                number(1000 * row.seconds, ",.2f"),
                number(row.iterations, ","),
                number(row.residual, ".1e"),
                number(row.error, ".1e"),
                row.message,
            ]
            for row in self.rows
        ]

    def __repr__(self) -> str:
        return f"{text_table(_HEADER, self._cells(), '<<>>>><')}\nReference: {self.reference}"

    def _repr_html_(self) -> str:
        return f"{html_table(_HEADER, self._cells())}<p>Reference: {html_text(self.reference)}</p>"

    def plot(self, ax: "Axes | None" = None) -> Axes:
        """Plot each solver's residual against its step.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        ax = axes(ax)
        lines, labels, markers = [], [], cycle("osD^vx+")  # hollow, as direct solvers coincide
        for row in self.rows:
            if row.solution is None:
                continue
            residuals = np.maximum(row.solution.history.residual, 1e-17)
            if len(residuals) > 2:
                lines += ax.plot(residuals)
            else:  # a direct solver, or a back end with no history
                lines += ax.plot(row.iterations or 1, residuals[-1], next(markers), mfc="none")
            labels.append(row.solver)
        ax.set(xlabel="step", ylabel="‖b − Aw‖ / ‖b‖", yscale="log")
        if max((row.iterations or 0 for row in self.rows), default=0) > 200:
            ax.set_xscale("symlog", linthresh=1, linscale=0.5)
        else:
            ax.locator_params(axis="x", integer=True)
        ax.set_xlim(left=0)
        legend(ax, lines, labels)
        return ax
