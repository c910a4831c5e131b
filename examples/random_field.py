"""A Gaussian Markov random field: its likelihood, a sample, and a map of its uncertainty."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import sparse

import quadopt

SIDE, NOISE = 120, 0.1
rng = np.random.default_rng(0)
step = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(SIDE - 1, SIDE))
laplacian = sparse.kronsum(step.T @ step, step.T @ step, format="csr")


def precision(reach):
    """That of a Matern field of about unit variance, which is correlated over `reach` cells."""
    root = laplacian + 8 / reach**2 * sparse.eye_array(SIDE**2)
    return reach**2 / (32 * np.pi) * root @ root


factor = quadopt.factorize(precision(30))
(truth,) = factor.sample(1, rng)
seen = rng.choice(SIDE**2, 200, replace=False)
y = truth[seen] + NOISE * rng.standard_normal(len(seen))
weights, b = np.zeros((2, SIDE**2))
weights[seen], b[seen] = NOISE**-2, y / NOISE**2


def fit(reach):
    """Return the log-likelihood of y, and the posterior's mean and factor."""
    Q = precision(reach)
    prior = factor.with_matrix(Q)  # the pattern is the same, so one analysis serves all
    posterior = factor.with_matrix(Q + sparse.diags_array(weights))
    mean = posterior.solve(b)
    misfit = y @ y / NOISE**2 - b @ mean + len(y) * np.log(2 * np.pi * NOISE**2)
    return (prior.logdet() - posterior.logdet() - misfit) / 2, mean, posterior


fits = {reach: fit(reach) for reach in (10, 20, 30, 45, 70)}
for reach, (likelihood, _, _) in fits.items():
    print(f"reach {reach}: log-likelihood {likelihood:.1f}")
_, mean, posterior = max(fits.values(), key=lambda result: result[0])

maps = {
    "a sample": truth,
    "its posterior mean": mean,
    "posterior standard deviation": np.sqrt(posterior.inverse_diagonal()),
}
figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
for ax, (title, values) in zip(axes, maps.items()):
    figure.colorbar(ax.imshow(values.reshape(SIDE, SIDE)))
    ax.set_title(title)
axes[1].plot(seen % SIDE, seen // SIDE, "k.", markersize=2)
figure.savefig("random_field.png")
print("Saved random_field.png")
