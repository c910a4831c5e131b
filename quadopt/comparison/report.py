"""The result of a comparison on one problem, as a table or a plot."""

from dataclasses import dataclass
from math import isclose, isnan, nan
from typing import TYPE_CHECKING

from quadopt.comparison.plots import Curve, Plane, draw_curves, draw_paths, draw_rates
from quadopt.display import Axes, axes, html_table, html_text, legend, text_table
from quadopt.errors import optional
from quadopt.solution import Solution

if TYPE_CHECKING:
    import pandas

_HEADER = ("solver", "converged", "ms", "iterations", "residual", "error", "message")
_COLUMNS = ("converged", "seconds", "iterations", "residual", "error", "message")


def number(value: float | None, style: str) -> str:
    """Write a figure that may be unknown."""
    return "-" if value is None or isnan(value) else format(value, style)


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
    curve : Curve or None
        The course of the solve, in true values.
    """

    solver: str
    converged: bool
    message: str
    seconds: float = nan
    iterations: int | None = None
    residual: float = nan
    error: float = nan
    solution: Solution | None = None
    curve: Curve | None = None


@dataclass(frozen=True, repr=False)
class Report:
    """A comparison. It prints as a table, and renders as one in notebooks.

    Attributes
    ----------
    rows : list of Row
    reference : str
        What the errors are measured against.
    order : int
        The number of unknowns.
    condition, scaled_condition : float
        Estimates of A's condition number κ, and of the same at a unit diagonal, which is what
        Jacobi's preconditioner leaves. NaN where they are unknown.
    """

    rows: list[Row]
    reference: str
    order: int
    condition: float
    scaled_condition: float
    _plane: Plane | None = None

    def _cells(self) -> list[list[str]]:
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

    def _footer(self) -> list[str]:
        line = f"Condition number: about {self.condition:.1e}"
        line += f", or {self.scaled_condition:.1e} at a unit diagonal" * self._scaling_matters()
        return [line] * (not isnan(self.condition)) + [f"Reference: {self.reference}"]

    def _scaling_matters(self) -> bool:
        plain, scaled = self.condition, self.scaled_condition
        return not (isnan(scaled) or isclose(plain, scaled, rel_tol=0.5))

    def __repr__(self) -> str:
        return "\n".join([text_table(_HEADER, self._cells(), "<<>>>><"), *self._footer()])

    def _repr_html_(self) -> str:
        lines = "".join(f"<p>{html_text(line)}</p>" for line in self._footer())
        return html_table(_HEADER, self._cells()) + lines

    def to_frame(self) -> "pandas.DataFrame":
        """Return a pandas frame with a row for each solver, and the fields of `Row` as columns."""
        pandas = optional("pandas", "frames")
        columns = {name: [getattr(row, name) for row in self.rows] for name in _COLUMNS}
        index = pandas.Index([row.solver for row in self.rows], name="solver")
        return pandas.DataFrame(columns, index).astype({"iterations": "Int64"})

    def _curves(self) -> dict[str, Curve]:
        return {row.solver: row.curve for row in self.rows if row.curve}

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        y: str = "residual",
        x: str = "steps",
        rates: bool = False,
    ) -> Axes:
        """Plot how each solver converges. One that reports no iterates is a single mark.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
        y : {"residual", "error", "objective"}
            Each is recomputed at the iterate. The objective is shown less its minimum.
        x : {"steps", "seconds"}
        rates : bool
            Add the textbook worst cases for CG and gradient descent at A's condition number.

        Returns
        -------
        matplotlib.axes.Axes
        """
        if y not in ("residual", "error", "objective") or x not in ("steps", "seconds"):
            raise ValueError(
                'y must be "residual", "error" or "objective", and x "steps" or "seconds".'
            )
        if rates and x != "steps":
            raise ValueError('The textbook rates are for each step, so they need x="steps".')
        lines = draw_curves(ax := axes(ax), curves := self._curves(), x, y)
        labels = list(curves)
        if rates and curves:
            scaled = self.scaled_condition if self._scaling_matters() else nan
            more = draw_rates(ax, next(iter(curves.values())), y, self.condition, scaled)
            lines, labels = lines + list(more.values()), labels + list(more)
        legend(ax, lines, labels, "small")
        return ax

    def plot_path(self, ax: "Axes | None" = None) -> Axes:
        """For two unknowns, draw each solver's iterates on the contours of the objective.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        if self._plane is None:
            raise ValueError("plot_path needs two unknowns, one column of b, and a minimum.")
        lines = draw_paths(ax := axes(ax), curves := self._curves(), self._plane)
        legend(ax, lines, list(curves), "small")
        return ax
