"""Global adjustment: the homographies of all photos of a surface, from their pairwise links.

Chaining pairwise homographies accumulates error, so that a loop of photos does not close. Here all
of them are optimized together by sparse Gauss-Newton, on the reprojection error in the photos.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.linalg import fractional_matrix_power
from scipy.sparse import coo_array, csgraph, eye_array
from scipy.sparse.linalg import spsolve

from crack_tf.mapping.homographies import compute_jacobians, get_corners
from crack_tf.mapping.registration import Registration
from crack_tf.measurement.scale import project_points

# Coordinates are normalized: the origin is a photo's center, and the unit is its longer side.
INITIAL_ROBUST_SCALE, ROBUST_SCALE = 0.25, 0.004
MAX_ITERATIONS = 20
MIN_STEP = 1e-5
DAMPING = 1e-9
PARAMETER_COUNT = 8
EQUAL_DISTANCE_WEIGHT = 0.3

type Links = Mapping[tuple[int, int], Registration]


def adjust_homographies(sizes: Sequence[tuple[int, int]], links: Links) -> np.ndarray:
    """Returns the `(n, 3, 3)` homographies from each photo to one plane that faces them all.

    Args:
        sizes: The `(height, width)` of each photo.
        links: The registration from photo `i` to photo `j`, by `(i, j)`. They connect all photos.
    """
    normalizers = np.array([_get_normalizer(size) for size in sizes])
    homographies = _chain_homographies(normalizers, links)
    if len(links) >= len(sizes):  # Without a loop, the chain is already optimal.
        homographies = _minimize_residuals(homographies, normalizers, links)
    return _rectify(homographies, np.max(sizes, axis=1)) @ normalizers


def _get_normalizer(size: tuple[int, int]) -> np.ndarray:
    center_x, center_y = get_corners(size).mean(0)
    return np.array([(1, 0, -center_x), (0, 1, -center_y), (0, 0, max(size))]) / [[max(size)]]


def _to_unit_determinant(homographies: np.ndarray) -> np.ndarray:
    return homographies / np.cbrt(np.linalg.det(homographies))[..., None, None]


def _chain_homographies(normalizers: np.ndarray, links: Links) -> np.ndarray:
    """Composes the links along the shortest paths from the first photo."""
    count = len(normalizers)
    graph = coo_array((np.ones(len(links)), np.transpose(list(links))), (count, count))
    order, parents = csgraph.breadth_first_order(graph.tocsr(), 0, directed=False)
    homographies = np.tile(np.eye(3), (count, 1, 1))
    for index, parent in zip(order[1:].tolist(), parents[order[1:]].tolist(), strict=True):
        if (index, parent) in links:
            to_parent = links[index, parent].homography
        else:
            to_parent = np.linalg.inv(links[parent, index].homography)
        to_parent = normalizers[parent] @ to_parent @ np.linalg.inv(normalizers[index])
        homographies[index] = _to_unit_determinant(homographies[parent] @ to_parent)
    return homographies


def _minimize_residuals(
    homographies: np.ndarray, normalizers: np.ndarray, links: Links
) -> np.ndarray:
    """Updates each homography as `H (I + D)`, where `D` has 8 free elements. The first is fixed."""
    points = {
        (i, j): (
            project_points(normalizers[i], link.source_points),
            project_points(normalizers[j], link.target_points),
        )
        for (i, j), link in links.items()
    }
    offsets = np.arange(PARAMETER_COUNT)
    columns = (PARAMETER_COUNT * np.array(list(links))[..., None] + offsets).reshape(len(links), -1)
    block_indices = np.broadcast_arrays(columns[:, :, None], columns[:, None, :])
    size = PARAMETER_COUNT * len(homographies)
    # Graduated non-convexity: the initial chain may include the link that is wrong.
    for iteration in range(MAX_ITERATIONS):
        robust_scale = max(INITIAL_ROBUST_SCALE / 2**iteration, ROBUST_SCALE)
        blocks, gradient = [], np.zeros(size)
        inverses = np.linalg.inv(homographies)
        for link_columns, ((i, j), link_points) in zip(columns, points.items(), strict=True):
            residuals, jacobian = _linearize_link(inverses[j] @ homographies[i], *link_points)
            # The Cauchy weight keeps one wrong link from bending the others.
            weight = 1 / (1 + np.mean(residuals**2) / robust_scale**2)
            blocks.append(weight * jacobian.T @ jacobian)
            gradient[link_columns] += weight * jacobian.T @ residuals
        hessian = coo_array((np.ravel(blocks), [index.ravel() for index in block_indices]))
        free = slice(PARAMETER_COUNT, None)
        damped = (hessian + DAMPING * eye_array(size)).tocsc()[free, free]
        steps = np.zeros((len(homographies), 9))
        steps[1:, :PARAMETER_COUNT] = spsolve(damped, -gradient[free]).reshape(-1, PARAMETER_COUNT)
        homographies = _to_unit_determinant(homographies @ (np.eye(3) + steps.reshape(-1, 3, 3)))
        if np.abs(steps).max() < MIN_STEP:
            break
    return homographies


def _linearize_link(
    homography: np.ndarray, source_points: np.ndarray, target_points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `(2n,)` residuals, and their `(2n, 16)` derivatives by both photos' updates."""
    points = np.column_stack([source_points, np.ones(len(source_points))])
    mapped = points @ homography.T
    projected = mapped[:, :2] / mapped[:, 2:]
    # The derivative of the perspective division, with shape (n, 2, 3).
    division = np.concatenate([np.tile(np.eye(2), (len(points), 1, 1)), -projected[..., None]], 2)
    division /= mapped[:, 2, None, None]
    by_source = (division @ homography)[..., None] * points[:, None, None]
    by_target = -division[..., None] * mapped[:, None, None]
    jacobian = np.hstack([d.reshape(-1, 9)[:, :PARAMETER_COUNT] for d in (by_source, by_target)])
    return (projected - target_points).ravel(), jacobian


def _rectify(homographies: np.ndarray, sides_px: np.ndarray) -> np.ndarray:
    """Chooses the plane's coordinates so that the photos are distorted as little as possible.

    In the coordinates of any one photo, its tilt would magnify the far end of a long wall without
    bound. The result has the median resolution of the photos, and their commonest orientation.
    """
    # A photo that faces the plane from the usual distance has the last row (0, 0, 1).
    weights = np.array([1, 1, EQUAL_DISTANCE_WEIGHT])
    coefficients = (homographies * weights).transpose(0, 2, 1).reshape(-1, 3)
    expected = np.tile((0, 0, EQUAL_DISTANCE_WEIGHT), len(homographies))
    last_row = np.linalg.lstsq(coefficients, expected)[0]
    projective = np.linalg.svd(last_row[None])[2][::-1]  # Completes it to an invertible matrix.
    projective[2] = last_row
    projective[0] *= np.sign(np.linalg.det(projective))
    homographies = projective @ homographies

    jacobians = np.array([compute_jacobians(h, np.zeros((1, 2)))[0] for h in homographies])
    zooms = np.sqrt(np.abs(np.linalg.det(jacobians)))
    jacobians /= zooms[:, None, None]
    whitening = fractional_matrix_power((jacobians @ jacobians.mT).mean(0), -0.5).real
    whitening /= np.sqrt(np.linalg.det(whitening))
    (xx, xy), (yx, yy) = (whitening @ jacobians).transpose(1, 2, 0)
    directions = np.exp(1j * np.arctan2(yx - xy, xx + yy))
    # Photos in portrait, or from a drone's return leg, must not turn the others.
    probes = np.exp(1j * np.radians(np.arange(0, 360, 10)))
    is_aligned = (probes[:, None] * directions.conj()).real > np.cos(np.pi / 6)
    angle = np.angle(directions[is_aligned[is_aligned.sum(1).argmax()]].sum())
    affine = np.eye(3)
    rotation = np.array([(np.cos(angle), np.sin(angle)), (-np.sin(angle), np.cos(angle))])
    affine[:2, :2] = rotation @ whitening / np.median(zooms / sides_px)
    return affine @ homographies
