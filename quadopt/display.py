"""Tables, plot axes and progress bars, in which users' text stays text."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from html import escape
from typing import TYPE_CHECKING, TypeAlias

from quadopt.errors import optional

if TYPE_CHECKING:
    import matplotlib.axes
    import matplotlib.lines
    import tqdm

Axes: TypeAlias = "matplotlib.axes.Axes"
Bar: TypeAlias = "tqdm.tqdm | None"


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> str:
    """Lay out cells in columns; `align` has "<" or ">" for each."""
    lines = [[" ".join(cell.split()) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths)).rstrip()
        for row in lines
    )


def html_text(text: str) -> str:
    """Escape HTML, and the dollar signs that notebooks would typeset as mathematics."""
    return escape(text).replace("$", "<span>$</span>")


def html_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Render cells for a notebook."""

    def line(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html_text(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line(row, "td") for row in rows)
    return f"<table><thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>"


def axes(ax: "Axes | None") -> Axes:
    """Return `ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    return optional("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]


def legend(
    ax: Axes, lines: "list[matplotlib.lines.Line2D]", labels: Sequence[object], size: str = "medium"
) -> None:
    """Label lines literally: Matplotlib would parse "$" and hide a leading "_"."""
    box = ax.legend(lines, ["label"] * len(lines), fontsize=size)
    for text, label in zip(box.get_texts(), labels):
        text.set(text=str(label), parse_math=False)


def progress_bar(
    wanted: bool, unit: str, count: int | None = None, leave: bool = True, delay: float = 0
) -> AbstractContextManager[Bar]:
    """Return a context that gives a bar on standard error, or None. It waits `delay` seconds."""
    if not wanted:
        return nullcontext()
    from tqdm.auto import tqdm  # slow to import

    return tqdm(total=count, unit=unit, desc="quadopt", leave=leave, delay=delay)
