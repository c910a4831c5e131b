"""Fit a year of daily maximum temperatures on three tanh basis functions.

Usage: python temperatures.py [FILE.csv], where the file has a row for each day and a TMAX column.
The model is from the Math4ML book (HealthML), which fits Potsdam's temperatures of 1900.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import quadopt

if len(sys.argv) > 1:
    title, temperature = "Daily maximum temperature", pd.read_csv(sys.argv[1])["TMAX"].to_numpy()
else:
    print("No CSV file was given, so this runs on generated data.")
    season = 13 - 11 * np.cos(2 * np.pi * (np.arange(365) - 15) / 365)
    title, temperature = "Generated temperatures", np.random.default_rng(0).normal(season, 4)

day = np.arange(len(temperature))
X = np.tanh(np.outer(day, [0.1, 0.2, 0.3]) - [10, 50, 100])
train, test = np.split(np.random.RandomState(2).permutation(len(day)), [100])

for solver in ("cholesky", "cg", "gd"):
    fit = quadopt.ridge(X[train], temperature[train], lam=0.1, solver=solver)
    squared = (fit.predict(X) - temperature) ** 2
    print(f"{solver:<9} train MSE {squared[train].mean():.4f}  test MSE {squared[test].mean():.4f}")

figure, ax = plt.subplots(layout="constrained")
ax.plot(day[test], temperature[test], ".", color="0.7", label="test")
ax.plot(day[train], temperature[train], ".", label="train")
ax.plot(day, fit.predict(X), label="ridge fit")
ax.set(title=title, xlabel="day of the year", ylabel="°C")
ax.legend()
figure.savefig("temperatures.png")
print("Saved temperatures.png")
