"""Three spaces of features predict many voxels, and each voxel gets a penalty for each space."""

import matplotlib.pyplot as plt
import numpy as np

import quadopt

rng = np.random.default_rng(0)
bands = np.repeat(["motion", "sound", "words"], [20, 40, 140])
listens_to = rng.choice(["motion", "sound", "words"], 150)
W = rng.standard_normal((len(bands), 150)) * (bands[:, None] == listens_to)
X = rng.standard_normal((1300, len(bands)))
Y = X @ (W / np.linalg.norm(W, axis=0)) + rng.standard_normal((1300, 150))

banded = quadopt.ridge_cv(X[:300], Y[:300], bands=bands, per_target=True)
plain = quadopt.ridge_cv(X[:300], Y[:300], per_target=True)
scores = [
    1 - (Y - fit.predict(X))[300:].var(axis=0) / Y[300:].var(axis=0) for fit in (plain, banded)
]
print("Mean R2 on new rows, with one penalty and with bands:", np.mean(scores, axis=1).round(3))

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for band in banded.bands:
    left.plot(*(score[listens_to == band] for score in scores), ".", label=f"driven by {band}")
left.axline((0.3, 0.3), slope=1, color="0.6")
left.set(xlabel="R² with one penalty", ylabel="R² with bands")
left.legend()
banded.plot(right, target=0).set_title(f"A voxel driven by {listens_to[0]}")
figure.savefig("banded_ridge.png")
print("Saved banded_ridge.png")
