"""Finite-element matrices and weighted graphs."""

import numpy as np
from scipy import sparse
from scipy.spatial import Delaunay, KDTree


def triangulated(count, dimensions, seed=0):
    """Return the points and simplices of an unstructured mesh, graded towards one corner."""
    side = round(count ** (1 / dimensions))
    points = np.indices([side] * dimensions).reshape(dimensions, -1).T.astype(float)
    inside = (points > 0) & (points < side - 1)
    rng = np.random.default_rng(seed)
    points = ((points + inside * rng.uniform(-0.3, 0.3, points.shape)) / (side - 1)) ** 1.5
    points = rng.permutation(points)  # a mesh generator numbers its nodes in no useful order
    cells = Delaunay(points).simplices
    volumes = np.abs(np.linalg.det(points[cells[:, 1:]] - points[cells[:, :1]]))
    return points, cells[volumes > 1e-6 * side**-dimensions / side]


def _assembled(blocks, unknowns):
    size = unknowns.shape[1]
    places = np.repeat(unknowns, size, axis=1).ravel(), np.tile(unknowns, size).ravel()
    A = sparse.csr_array((blocks.ravel(), tuple(index.astype(np.int32) for index in places)))
    return (A + A.T) / 2


def _gradients(points, cells):
    corners = np.concatenate([np.ones((*cells.shape, 1)), points[cells]], axis=2)
    return np.linalg.inv(corners)[:, 1:], np.abs(np.linalg.det(corners))[:, None, None]


def poisson(points, cells):
    """The stiffness matrix of linear elements, with no boundary values."""
    G, volumes = _gradients(points, cells)
    return _assembled(volumes * G.transpose(0, 2, 1) @ G, cells)


def elasticity(points, cells, ratio=0.3):
    """The stiffness matrix of a free elastic body, with each node's unknowns together."""
    (G, volumes), k = _gradients(points, cells), points.shape[1]
    blocks = np.einsum("eia,ejb->eaibj", G, G) * (2 * ratio / (1 - 2 * ratio))
    blocks += np.einsum("eja,eib->eaibj", G, G)
    blocks += np.einsum("eka,ekb,ij->eaibj", G, G, np.eye(k), optimize=True)
    unknowns = (k * cells[:, :, None] + np.arange(k)).reshape(len(cells), -1)
    return _assembled(volumes * blocks.reshape(len(cells), k * (k + 1), -1), unknowns)


def rigid_modes(points):
    n, k = points.shape
    modes = [np.tile(axis, (n, 1)) for axis in np.eye(k)]
    for i, j in zip(*np.triu_indices(k, 1)):
        modes.append(np.outer(points[:, i], np.eye(k)[j]) - np.outer(points[:, j], np.eye(k)[i]))
    return np.column_stack([mode.ravel() for mode in modes])


def clamped(A, points):
    """Return A without the unknowns on one face, and which ones are left."""
    free = np.repeat(points[:, 0] > 0, A.shape[0] // len(points))
    return A[free][:, free], free


def laplacian(first, second, weights, order):
    places = first.astype(np.int32), second.astype(np.int32)
    W = sparse.csr_array((weights, places), shape=(order, order))
    W = W + W.T
    return sparse.csr_array(sparse.diags_array(W.sum(axis=0)) - W)


def grid_edges(*shape):
    nodes = np.arange(np.prod(shape)).reshape(shape)
    ends = [(np.delete(nodes, -1, k), np.delete(nodes, 0, k)) for k in range(len(shape))]
    return [np.concatenate([part.ravel() for part in side]) for side in zip(*ends)]


def grounded(L, rng, count=20):
    free = np.ones(L.shape[0], bool)
    free[rng.choice(len(free), count, replace=False)] = False
    return L[free][:, free]


def random_weights(rng, *shape, decades=6):
    first, second = grid_edges(*shape)
    return laplacian(first, second, 10 ** rng.uniform(-decades, 0, len(first)), np.prod(shape))


def two_phases(rng, *shape, contrast=1e6):
    from scipy.ndimage import gaussian_filter

    field = gaussian_filter(rng.standard_normal(shape), 1.5).ravel()
    conductivity = np.where(field > np.quantile(field, 0.7), contrast, 1.0)
    first, second = grid_edges(*shape)
    weights = 2 / (1 / conductivity[first] + 1 / conductivity[second])
    return laplacian(first, second, weights, len(field))


def neighbours(rng, count, dimensions=4, degree=8):
    points = rng.standard_normal((count, dimensions))
    distances, others = (part[:, 1:] for part in KDTree(points).query(points, degree + 1))
    weights = np.exp(-((distances / np.median(distances)) ** 2).clip(max=20))
    return laplacian(np.repeat(np.arange(count), degree), others.ravel(), weights.ravel(), count)
