import cv2
import numpy as np
import pytest
from measurement_samples import create_band_mask, render_mask

from benchmarks.widths import render_crack
from crack_tf.measurement.editing import measure_polyline
from crack_tf.measurement.scale import Scale


@pytest.mark.parametrize("width_px", [1, 3, 10, 40])
def test_imprecise_clicks_give_true_width(width_px):
    image, _ = render_crack(width_px, 0, interior_level=20)
    center = len(image) / 2

    crack = measure_polyline(image, [(center - 100, center - 9), (center + 100, center + 11)])

    assert crack.mean_width_px == pytest.approx(width_px, abs=0.3, rel=0.1)
    assert crack.length_px == pytest.approx(200, rel=0.03)


def test_path_follows_curve_between_clicks():
    x = np.linspace(50, 750, 701)
    y = 150 + 45 * np.sin((x - 50) * np.pi / 350) + 5 * np.sin(x / 12)
    image = np.random.default_rng(0).integers(160, 200, (300, 800), np.uint8)
    points = (16 * np.column_stack([x, y])).astype(np.int32)
    cv2.polylines(image, [points], False, 30, 2, cv2.LINE_AA, shift=4)

    crack = measure_polyline(image, [(52, 152), (400, 156), (748, 146)], Scale("mm_per_px", 0.5))

    (branch,) = crack.branches
    assert np.abs(branch[:, 1] - np.interp(branch[:, 0], x, y)).max() < 2
    assert crack.length_mm == pytest.approx(0.5 * np.hypot(1, np.diff(y)).sum(), rel=0.03)
    assert crack.origin == "inspector"


def test_line_attracts_path_and_shadow_does_not():
    image = render_mask(create_band_mask(30, 33), 110)
    image[45:] = 40

    crack = measure_polyline(image, [(10, 40), (390, 40)])

    assert crack.branches[0][:, 1] == pytest.approx(31, abs=0.5)


def test_featureless_image_keeps_clicked_line():
    crack = measure_polyline(np.full((100, 100), 150, np.uint8), [(10, 10), (10, 10), (70, 90)])

    assert crack.length_px == pytest.approx(100, abs=1)
    assert crack.max_width_px == 0


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([1, 2], "shape"),
        ([(5, 5)], "line of 2"),
        ([(5, 5), (5, 6)], "line of 2"),
        ([(5, 5), (101, 5)], "inside the 100×50"),
        ([(5, 5), (np.nan, 5)], "inside"),
        ([(0, 0), (99, 0)] * 2000, "to 200000 px"),
    ],
)
def test_invalid_points_raise(points, message):
    with pytest.raises(ValueError, match=message):
        measure_polyline(np.zeros((50, 100), np.uint8), points)
