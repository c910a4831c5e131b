"""From a data frame to a penalty, a summary and plots.

Usage: python choose_penalty.py [FILE.csv TARGET]. Without a file it runs on generated data.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import quadopt

if len(sys.argv) > 2:
    frame, target = pd.read_csv(sys.argv[1]).dropna(), sys.argv[2]
else:
    print("No CSV file and target were given, so this runs on generated data.")
    rng = np.random.default_rng(0)
    values = rng.standard_normal((60, 12)) + rng.standard_normal((60, 1))
    frame, target = pd.DataFrame(values).add_prefix("x"), "y"
    frame[target] = values @ rng.standard_normal(12) + 3 * rng.standard_normal(60)

X, y = pd.get_dummies(frame.drop(columns=target), drop_first=True), frame[target]
options = {"fit_intercept": True, "standardize": True}

fit = quadopt.ridge_cv(X, y, **options)
print(f"Leave-one-out chose lam = {fit.lam:.4g}")
print(f"The evidence chose lam = {quadopt.bayesian_ridge(X, y, **options).lam:.4g}\n")
print(fit.summary(X, y))

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
fit.plot(left)
quadopt.ridge_path(X, y, **options).plot(right)
figure.savefig("choose_penalty.png")
print("Saved choose_penalty.png")
