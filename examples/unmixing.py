"""Unmix a spectral image: each pixel is a blend of three materials, in shares that sum to one."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage, special

import quadopt

SIDE, rng = 120, np.random.default_rng(0)
bands = np.linspace(0, 1, 80)
spectra = 0.2 + np.exp(-((bands[:, None] - [0.3, 0.5, 0.65]) ** 2) / 0.03)
fields = ndimage.gaussian_filter(rng.standard_normal((3, SIDE, SIDE)), (0, 7, 7))
shares = special.softmax(80 * fields, axis=0).reshape(3, -1)
pixels = spectra @ shares + 0.1 * rng.standard_normal((len(bands), SIDE**2))

fit = quadopt.ridge(spectra, pixels, 0, lower=0, constraints=(np.ones(3), 1, 1))
print(f"{SIDE**2:,} pixels, with a typical error of {np.std(fit.coef - shares):.3f} in a share")

figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
axes[0].plot(bands, pixels[:, 0], ".", color="0.6")
for spectrum, colour in zip(spectra.T, "rgb"):
    axes[0].plot(bands, spectrum, colour)
axes[0].set(title="the materials, and one pixel", xlabel="band")
for ax, title, values in zip(axes[1:], ["true shares", "unmixed"], [shares, fit.coef]):
    ax.imshow(values.T.reshape(SIDE, SIDE, 3).clip(0, 1))
    ax.set_title(title)
figure.savefig("unmixing.png")
print("Saved unmixing.png")
