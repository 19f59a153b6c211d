import cv2
import numpy as np
import pytest
from measurement_samples import create_band_mask, create_random_mask, draw_lines, render_mask
from scipy import ndimage

from crack_tf.measurement.extraction import extract_cracks
from crack_tf.measurement.measure import remove_cracks

SIZE = (600, 840)


def create_ribbon(width_px, slope=0.15, roughness_px=2.5):
    """Returns the mask of a ribbon across the image, with irregular edges."""
    y, x = np.indices(SIZE)
    noise = ndimage.gaussian_filter1d(np.random.default_rng(0).normal(size=(2, SIZE[1])), 4)
    top, bottom = roughness_px * noise / noise.std()
    distance = (y - SIZE[0] / 2 - slope * (x - SIZE[1] / 2)) / np.hypot(1, slope)
    return (distance > top - width_px / 2) & (distance < bottom + width_px / 2)


def mark_edges(region):
    """Returns what a segmenter gives for a very wide crack: broken strips along its edges."""
    edges = region & ~ndimage.binary_erosion(region, iterations=7, border_value=1)
    edges[:, np.arange(SIZE[1]) % 200 > 130] = False
    return edges


@pytest.mark.parametrize("width_px", [50, 100, 150])
@pytest.mark.parametrize("slope", [0, 0.4])
def test_wide_crack_with_marked_edges_is_one_crack(width_px, slope):
    ribbon = create_ribbon(width_px, slope)

    (crack,), mask = extract_cracks(render_mask(ribbon, 20), mark_edges(ribbon))

    assert crack.mean_width_px == pytest.approx(width_px, rel=0.05)
    assert crack.max_width_px == pytest.approx(width_px, rel=0.08)
    assert crack.length_px == pytest.approx(SIZE[1] * np.hypot(1, slope), rel=0.08)
    assert (mask != ribbon).sum() < 0.02 * ribbon.sum()


@pytest.mark.parametrize(
    ("region", "level"),
    [
        pytest.param(create_ribbon(100, roughness_px=0), 20, id="straight-joint"),
        pytest.param(create_ribbon(100), 90, id="stain"),
        pytest.param(np.logical_or.accumulate(create_ribbon(100), 0), 20, id="one-sided-shadow"),
    ],
)
def test_dark_region_that_is_not_a_crack_is_not_filled(region, level):
    edges = mark_edges(region)

    cracks, mask = extract_cracks(render_mask(region, level), edges)

    assert cracks == []
    assert not mask.any()
    assert edges.any()


def test_crack_along_shadow_edge_is_kept():
    image = render_mask(create_band_mask(38, 42))
    image[40:] //= 2

    (crack,), _ = extract_cracks(image, create_band_mask(35, 45))

    assert crack.mean_width_px == pytest.approx(4, abs=0.4)


def test_pore_is_removed_and_crack_is_kept():
    line = draw_lines([(0, 100), (299, 100)])
    pore = cv2.circle(np.zeros(line.shape, np.uint8), (150, 60), 9, 1, -1) > 0

    (crack,), mask = extract_cracks(render_mask(line | pore), line | pore)

    assert np.array_equal(mask, line)
    assert len(crack.blob_seeds) == 1


def test_invalid_pixels_are_removed():
    line = create_band_mask(39, 42)
    valid_mask = np.ones_like(line)
    valid_mask[:, 300:] = False

    (crack,), mask = extract_cracks(render_mask(line), line, 0.5, valid_mask)

    assert crack.length_mm == pytest.approx(150, abs=1)
    assert np.array_equal(mask, line & valid_mask)


@pytest.mark.parametrize("seed", range(40))
def test_returned_cracks_cover_returned_mask(seed):
    mask = create_random_mask(seed)
    noise = np.random.default_rng(seed).integers(0, 50, mask.shape, np.uint8)
    image = render_mask(np.roll(mask, seed % 4)) + noise

    cracks, corrected_mask = extract_cracks(image, mask)

    assert not remove_cracks(corrected_mask, [], cracks).any()
    assert all(corrected_mask[y, x] for crack in cracks for x, y in crack.blob_seeds)
    assert np.array_equal(mask, create_random_mask(seed))
