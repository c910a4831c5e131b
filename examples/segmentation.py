"""Segment a noisy volume from three seeds, by the random walker (Grady, 2006)."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import sparse

import quadopt

SIDE = 48
z, y, x = np.mgrid[:SIDE, :SIDE, :SIDE] / SIDE - 0.5
ball, bar = np.sqrt((x + 0.2) ** 2 + y**2 + z**2) < 0.2, (abs(x - 0.25) < 0.1) & (abs(y) < 0.35)
truth = ball + 2 * bar
image = (truth + 0.2 * np.random.default_rng(0).standard_normal(truth.shape)).ravel()

# A walker rarely crosses a large step in brightness: the weights run from 1e-10 to 1.
step = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(SIDE - 1, SIDE))
around = [(sparse.eye_array(SIDE**k), sparse.eye_array(SIDE ** (2 - k))) for k in range(3)]
D = sparse.vstack([sparse.kron(sparse.kron(left, step), right) for left, right in around]).tocsr()
laplacian = D.T @ sparse.diags_array(np.exp(-30 * (D @ image) ** 2) + 1e-10) @ D

seeds = np.zeros((*truth.shape, 3))
for label, (row, column) in enumerate([(4, 4), (24, 14), (24, 36)]):
    seeds[23:26, row - 1 : row + 2, column - 1 : column + 2, label] = 1
chances = seeds.reshape(-1, 3)
free = ~chances.any(axis=1)

# Each column is the chance that a walker from a voxel reaches that label's seed first.
solution = quadopt.solve(laplacian[free][:, free], -(laplacian @ chances)[free])
chances[free] = solution.w
labels = chances.argmax(axis=1)
print(solution)
print(f"{np.mean(labels == truth.ravel()):.1%} of the voxels are labelled rightly")

maps = {"the middle slice": image, "chance of the ball": chances[:, 1], "labels": labels}
figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
for ax, (title, values) in zip(axes, maps.items()):
    figure.colorbar(ax.imshow(values.reshape(truth.shape)[SIDE // 2]))
    ax.set_title(title)
figure.savefig("segmentation.png")
print("Saved segmentation.png")
