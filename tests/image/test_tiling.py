import itertools

import cv2
import numpy as np
import pytest

from crack_tf.image.tiling import (
    TILE_ALIGNMENT_PX,
    get_blended_tiles,
    get_patch_bounds,
    get_tile_slices,
    predict_blended,
    predict_tiled,
)


def test_tile_slices_partition_axis_and_include_margins():
    rng = np.random.default_rng(0)
    for length in [1, 255, 256, 257, *rng.integers(1, 5000, 300)]:
        tiles = get_tile_slices(length, 256, 64)

        covered = [index for _, output in tiles for index in range(output.start, output.stop)]
        assert covered == list(range(length))
        for window, output in tiles:
            assert window.stop - window.start <= 256
            assert window.start % TILE_ALIGNMENT_PX == 0
            assert window == slice(max(output.start - 64, 0), min(output.stop + 64, length))


@pytest.mark.parametrize("size", [(1, 1), (31, 500), (128, 128), (129, 129), (300, 411)])
def test_predict_tiled_equals_untiled_filter(size):
    image = np.random.default_rng(0).integers(0, 255, (*size, 3), "uint8")

    def blur_tile(tile):
        return cv2.blur(tile[..., 0].copy(), (65, 65))

    assert np.array_equal(predict_tiled(blur_tile, image, 128, 32), blur_tile(image))


def test_blend_weights_sum_to_one_over_full_tiles():
    for length in [1, 255, 256, 257, *np.random.default_rng(0).integers(1, 5000, 200)]:
        total, tiles = np.zeros(length), get_blended_tiles(length, 256, 64)
        for window, weights in tiles:
            assert len(weights) == min(length, 256)
            total[window] += weights

        assert np.allclose(total, 1)
        assert all(a.stop - b.start >= 64 for (a, _), (b, _) in itertools.pairwise(tiles))


def test_predict_blended_removes_seams():
    ramp = np.linspace(0, 255, 700).astype("uint8")[None, :, None].repeat(300, 0)

    def fill_with_mean(tile):
        return np.full(tile.shape[:2], tile.mean(), "uint8")

    assert np.diff(predict_tiled(fill_with_mean, ramp, 256, 32).astype(int)).max() > 40
    assert np.diff(predict_blended(fill_with_mean, ramp, 256, 64).astype(int)).max() == 1
    assert np.array_equal(predict_blended(lambda tile: tile[..., 0], ramp, 256, 64), ramp[..., 0])


@pytest.mark.parametrize(
    ("length", "expected_starts", "expected_length"),
    [(40, [0], 40), (320, [0], 320), (321, [0, 94], 227), (649, [0, 211, 422], 227)],
)
def test_get_patch_bounds(length, expected_starts, expected_length):
    starts, patch_length = get_patch_bounds(length, 227)

    assert (starts.tolist(), patch_length) == (expected_starts, expected_length)
