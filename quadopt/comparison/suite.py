"""The result of a comparison on many problems."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from quadopt.comparison.report import Report, Row, number
from quadopt.display import Axes, axes, html_table, html_text, legend, text_table
from quadopt.errors import optional

if TYPE_CHECKING:
    import pandas

_FOOTER = "Times are in ms. Those in brackets did not converge; each problem's report says why."


@dataclass(frozen=True, repr=False)
class SuiteReport:
    """Problems against solvers. It prints as a table, and ``suite[label]`` is one problem's report.

    Attributes
    ----------
    reports : dict from label to Report
    """

    reports: dict[Hashable, Report]

    def __getitem__(self, label: Hashable) -> Report:
        return self.reports[label]

    def _by_solver(self) -> dict[str, tuple[Row, ...]]:
        return {
            rows[0].solver: rows for rows in zip(*(each.rows for each in self.reports.values()))
        }

    def _table(self) -> tuple[list[str], list[list[str]]]:
        def cell(row: Row) -> str:
            time = number(1000 * row.seconds, ",.2f")
            return time if row.converged else f"({time})" if row.solution else "(failed)"

        solvers = self._by_solver()
        cells = [
            [str(label), f"{each.order:,}", number(each.condition, ".1e"), *map(cell, each.rows)]
            for label, each in self.reports.items()
        ]
        counts = [
            f"{sum(row.converged for row in rows)} of {len(rows)}" for rows in solvers.values()
        ]
        return ["problem", "order", "condition", *solvers], [*cells, ["converged", "", "", *counts]]

    def __repr__(self) -> str:
        header, cells = self._table()
        return f"{text_table(header, cells, '<' + '>' * len(header))}\n{_FOOTER}"

    def _repr_html_(self) -> str:
        return f"{html_table(*self._table())}<p>{html_text(_FOOTER)}</p>"

    def to_frame(self) -> "pandas.DataFrame":
        """Return each report's frame, indexed by (problem, solver), with its order and condition.

        ``suite.to_frame()["seconds"].unstack()`` has problems against solvers.
        """
        pandas, reports = optional("pandas", "frames"), self.reports.values()
        frame = pandas.concat(
            [each.to_frame().assign(order=each.order, condition=each.condition) for each in reports]
        )
        labels = pandas.Index(list(self.reports), tupleize_cols=False).repeat(
            len(self._by_solver())
        )
        return frame.set_axis(
            pandas.MultiIndex.from_arrays([labels, frame.index], names=["problem", "solver"])
        )

    def plot(self, ax: "Axes | None" = None, *, by: str = "seconds") -> Axes:
        """Plot the performance profile.

        At τ, a solver's line is the share of problems that it solved within τ times the best cost.
        So its left end is how often it won, and its right end how often it converged.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
        by : {"seconds", "iterations"}
            The cost. A back end that reports no iterations counts as taking one.

        Returns
        -------
        matplotlib.axes.Axes
        """
        if by not in ("seconds", "iterations"):
            raise ValueError(f'by must be "seconds" or "iterations", but is {by!r}.')
        ax, solvers, lines = axes(ax), self._by_solver(), []
        costs = np.array([
            [getattr(row, by) or 1 if row.converged else np.nan for row in rows]
            for rows in solvers.values()
        ])  # fmt: skip
        ratios = costs / np.fmin.reduce(costs, axis=0)
        right = 2 * np.fmax.reduce(ratios, axis=None, initial=1)
        for own, style in zip(ratios, cycle(["-", "--", "-.", ":"])):
            at = np.unique([1, *own[np.isfinite(own)], right])
            lines += ax.step(at, (own <= at[:, None]).mean(axis=1), style, where="post")
        ax.set_xscale("log", base=2)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.set(xlim=(1, right), ylim=(-0.02, 1.02), ylabel="share of problems solved")
        ax.set_xlabel(f"within this many times the best solver's {by}")
        legend(ax, lines, list(solvers), "small")
        return ax
