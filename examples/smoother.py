"""Smooth a noisy series with a gap, and draw the band within which the curve should lie."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import sparse

import quadopt

rng = np.random.default_rng(0)
t = np.linspace(0, 10, 2000)
truth = np.sin(t**1.4) * np.exp(-t / 8)
y = truth + 0.25 * rng.standard_normal(len(t))
y[(t > 4) & (t < 4.8)] = np.nan

X, D = sparse.eye_array(len(t)), quadopt.differences(len(t), order=2)
fit = quadopt.bayesian_ridge(X, y, penalty=D, sample_weight=~np.isnan(y))
summary = fit.summary(X, y, ~np.isnan(y))
lower, upper = summary.interval(0.95).T
print(f"lam {fit.lam:.3g}, {summary.df:.1f} degrees of freedom")
print(f"The band covers {np.mean((lower < truth) & (truth < upper)):.0%} of the true curve.")

figure, ax = plt.subplots(figsize=(9, 3.5), layout="constrained")
ax.plot(t, y, ".", color="0.75", markersize=2)
ax.plot(t, truth, "k:", label="true")
ax.plot(t, fit.coef, label="smoothed")
ax.fill_between(t, lower, upper, alpha=0.3, label="95% band", zorder=2)
ax.legend()
figure.savefig("smoother.png")
print("Saved smoother.png")
