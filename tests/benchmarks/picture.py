"""Draw docs/speed.svg from the figures in docs/benchmarks.md: python -m tests.benchmarks.picture"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[2] / "docs"
# Each bar's label, and the start of the row whose first ratio it shows.
SHOWN = {
    "ridge, 100 × 10 (scikit-learn)": "100 × 10 |",
    "ridge, 1,000,000 × 20 (scikit-learn)": "1,000,000 × 20 |",
    "ridge, 50,000 × 2,000 (scikit-learn)": "50,000 × 2,000 |",
    "kernel ridge, 10,000 × 8 (scikit-learn)": "RBF kernel ridge",
    "10,000 groups (polars-ds)": "500,000 × 8 in",
    "portfolio of 500 assets (PIQP)": "portfolios of 500",
    "dense solve, order 4,000 (SciPy)": "4,000 |",
    "sparse factor, 11 meshes (CHOLMOD)": "analyse, factor and solve",
    "dense solve, order 10 (SciPy)": "10 |",
    "a controller's step, 16 unknowns (PIQP)": "a controller's step",
    "smoother at a given penalty (SciPy)": "100,000 points, at a given",
}

if __name__ == "__main__":
    text = (DOCS / "benchmarks.md").read_text("utf-8")
    rows = (rf"(?m)^\| {re.escape(start)}.*?([\d.]+)×" for start in SHOWN.values())
    ratios = [float(re.search(row, text)[1]) for row in rows]
    plt.rcParams["svg.fonttype"] = "none"
    figure, ax = plt.subplots(figsize=(8, 3.6), layout="constrained")
    bars = ax.barh(list(SHOWN), ratios)
    ax.axvline(1, color="gray", linestyle=":", zorder=0)
    ax.bar_label(bars, fmt="%.1f×", padding=3)
    ax.set(xlabel="speed relative to the peer in brackets", xlim=(0, 1.12 * max(ratios)))
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None})
