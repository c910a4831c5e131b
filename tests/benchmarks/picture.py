"""Draw docs/speed.svg from the benchmarks' output: python -m tests.benchmarks.picture FILE ..."""

import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt

SHOWN = [
    ("ridge 100 × 10", "scikit-learn"),
    ("ridge 1,000,000 × 20", "scikit-learn"),
    ("ridge 50,000 × 2,000", "scikit-learn"),
    ("sparse ridge 200,000 × 50,000", "scikit-learn"),
    ("leave-one-out, 20,000 × 300", "RidgeCV"),
    ("Bayesian, 20,000 × 300", "BayesianRidge"),
    ("kernel ridge, 10,000 × 8, gamma 0.05", "KernelRidge"),
    ("dense order 4,000", "solve"),
    ("cholesky, mesh 500^2", "spsolve"),
]

if __name__ == "__main__":
    text = "".join(Path(name).read_text("utf-8") for name in sys.argv[1:])
    line = r"(?m)^{}.*\n(?:  .*\n)*?  {}  .*?([\d.]+)×"
    ratios = [float(re.search(line.format(*map(re.escape, row)), text)[1]) for row in SHOWN]
    plt.rcParams["svg.fonttype"] = "none"
    figure, ax = plt.subplots(figsize=(8, 3.2), layout="constrained")
    bars = ax.barh([f"{title} ({peer})" for title, peer in SHOWN], ratios)
    ax.bar_label(bars, fmt="%.1f×", padding=3)
    ax.set(xlabel="times faster than the peer in brackets", xlim=(0, 1.12 * max(ratios)))
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parents[2] / "docs" / "speed.svg", metadata={"Date": None})
