"""Cutting and splitting centerlines, and distances to them."""

import cv2
import numpy as np
import pytest

from crack_tf.measurement.centerlines import SampledCenterline, get_segments, measure_distances


def create_random_walk(rng, start=(0, 0)):
    steps = rng.uniform((2, -8), (12, 8), (rng.integers(3, 12), 2))
    points = np.vstack([start, start + steps.cumsum(0)])
    return np.column_stack([points, rng.uniform(1, 5, len(points))])


def sum_lengths(branches):
    return sum(np.linalg.norm(np.diff(branch[:, :2], axis=0), axis=1).sum() for branch in branches)


@pytest.mark.parametrize("seed", range(10))
def test_sampling_and_splitting_preserve_length(seed):
    rng = np.random.default_rng(seed)
    branches = [create_random_walk(rng, rng.uniform(0, 99, 2)) for _ in range(1 + seed % 4)]
    centerline = SampledCenterline(branches)

    assert centerline.lengths_px.sum() == pytest.approx(sum_lengths(branches))
    extracted = centerline.extract_branches(np.ones(len(centerline.points), bool))
    assert np.allclose(np.concatenate(extracted), np.concatenate(branches))
    first, second = centerline.split(rng.integers(len(centerline.points)))
    assert sum_lengths(first + second) == pytest.approx(sum_lengths(branches))


def test_split_assigns_each_branch_to_the_side_it_adjoins():
    trunk, left_twig, beyond_gap = (
        np.array(rows, float)
        for rows in ([[0, 0, 1], [100, 0, 1]], [[0, 0, 1], [70, 30, 1]], [[130, 0, 1], [150, 0, 1]])
    )

    left, right = SampledCenterline([trunk, left_twig, beyond_gap]).split(20)  # At x = 40.

    assert sum_lengths(left) == pytest.approx(40 + np.hypot(70, 30))
    assert sum_lengths(right) == pytest.approx(60 + 20)


@pytest.mark.parametrize("seed", range(5))
def test_distances_agree_with_opencv(seed):
    rng = np.random.default_rng(seed)
    polyline, points = create_random_walk(rng)[:, :2], rng.uniform(-20, 80, (30, 2))
    contour = np.vstack([polyline, polyline[::-1]]).astype(np.float32)

    expected = [abs(cv2.pointPolygonTest(contour, point, True)) for point in points.tolist()]

    assert measure_distances(points, get_segments([polyline])) == pytest.approx(expected, abs=1e-3)
