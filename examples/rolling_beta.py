"""A stock's beta as it drifts, by a fixed window and by fading weights, across a bad print."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import quadopt

rng = np.random.default_rng(0)
days = pd.bdate_range("2015", periods=2500)
beta = 1 + 0.5 * np.sin(np.arange(len(days)) / 300)
market = pd.DataFrame({"market": 0.01 * rng.standard_normal(len(days))}, days)
stock = beta * market["market"] + 0.006 * rng.standard_normal(len(days))
market.iloc[900] = 1e8  # which spoils its own windows, and no later one

fixed = quadopt.rolling_ridge(market, stock, 0, window=120, fit_intercept=True).to_frame()
trusted = market["market"].abs() < 1
fading = quadopt.rolling_ridge(
    market, stock, 0, halflife=40, min_rows=60, sample_weight=trusted, fit_intercept=True
).to_frame()
print(fixed.tail(3))

figure, ax = plt.subplots(figsize=(9, 3.5), layout="constrained")
ax.plot(days, beta, "k:", label="true")
ax.plot(fixed["market"], label="120 days, with the bad print")
ax.plot(fading["market"], label="half-life of 40 days, with a weight of zero on it")
ax.set_ylabel("beta")
ax.legend(loc="lower right")
figure.savefig("rolling_beta.png")
print("Saved rolling_beta.png")
