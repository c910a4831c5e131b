"""The efficient frontier of a long-only portfolio, with a budget and limits on each sector."""

import matplotlib.pyplot as plt
import numpy as np

import quadopt

ASSETS, SECTORS = 300, 6
rng = np.random.default_rng(0)
sector = np.arange(ASSETS) % SECTORS
betas, own_risk = rng.uniform(0.5, 1.5, ASSETS), rng.uniform(0.15, 0.45, ASSETS)
covariance = (
    0.02 * np.outer(betas, betas) + 0.01 * (sector == sector[:, None]) + np.diag(own_risk**2)
)
returns = 0.05 * betas + 0.004 * sector + 0.01 * rng.standard_normal(ASSETS)

membership = sector == np.arange(SECTORS)[:, None]
rules = [(np.ones(ASSETS), 1, 1), (membership, 0.05, 0.3)]
problem = quadopt.QuadraticProblem(covariance, returns, lower=0, upper=0.1, constraints=rules)

# Minimise ½·variance − appetite·return, starting each solve from the last.
w, portfolios = None, []
for appetite in np.geomspace(0.01, 10, 40):
    w = problem.with_rhs(appetite * returns).solve(w0=w).w
    portfolios.append(w)
W = np.array(portfolios)
risk = 100 * np.sqrt(np.sum(W @ covariance * W, axis=1))
print(f"The safest portfolio holds {np.sum(W[0] > 0)} assets, and the boldest {np.sum(w > 0)}.")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.plot(100 * np.sqrt(covariance.diagonal()), 100 * returns, ".", color="0.7", label="assets")
left.plot(risk, 100 * W @ returns, label="frontier")
left.set(xlabel="risk (%)", ylabel="expected return (%)")
left.legend()
right.stackplot(risk, membership @ W.T, labels=[f"sector {k}" for k in range(SECTORS)])
right.set(xlabel="risk (%)", ylabel="weight", xlim=risk[[0, -1]], ylim=(0, 1))
figure.legend(*right.get_legend_handles_labels(), loc="outside right upper", reverse=True)
figure.savefig("efficient_frontier.png")
print("Saved efficient_frontier.png")
