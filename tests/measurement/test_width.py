import cv2
import numpy as np
import pytest
from measurement_samples import create_band_mask, measure_mask, render_mask

from benchmarks.widths import compute_profile_errors, render_crack
from crack_tf.measurement.measure import measure


def test_width_comes_from_image_not_mask():
    image = np.full((40, 60, 3), 200, "uint8")  # Not square, to detect swapped axes.
    image[19:22] = 0

    (crack,) = measure(image, create_band_mask(15, 25, (40, 60)), mm_per_px=0.1)

    assert crack.mean_width_mm == pytest.approx(0.3, abs=0.03)
    assert crack.length_mm == pytest.approx(6, abs=0.05)


@pytest.mark.parametrize("mask_rows", [(37, 43), (20, 60), (36, 56), (39, 41), (40, 41)])
@pytest.mark.parametrize("interior_level", [0, 60, 120])
def test_width_and_centerline_are_independent_of_mask_fit(mask_rows, interior_level):
    image = render_mask(create_band_mask(37, 43), interior_level)

    (crack,) = measure(image, create_band_mask(*mask_rows))

    assert crack.mean_width_px == pytest.approx(6, abs=0.3)
    assert crack.branches[0][:, 1] == pytest.approx(39.5, abs=0.2)


@pytest.mark.parametrize(
    ("width", "interior_level"),
    [(width, 20) for width in (0.5, 1, 2)]
    + [(width, level) for width in (3, 6, 15, 40) for level in (0, 80)],
)
@pytest.mark.parametrize(("angle", "arc"), [(0, 0), (22, 0), (45, 0), (107, 80)])
def test_rendered_crack_matches_geometry(width, interior_level, angle, arc):
    (crack,) = measure(*render_crack(width, angle, interior_level=interior_level, arc_deg=arc))

    assert crack.mean_width_px == pytest.approx(width, abs=0.3, rel=0.1)
    assert crack.mean_width_px == pytest.approx(width, abs=crack.width_error_px)
    assert crack.length_px == pytest.approx(240, rel=0.02)


@pytest.mark.parametrize("width", [2, 3, 4])
@pytest.mark.parametrize("interior_level", [0, 40, 80, 120])
def test_sharp_gray_crack_is_distinguished_from_narrower_black_one(width, interior_level):
    image = render_mask(create_band_mask(38, 38 + width), interior_level)

    (crack,) = measure(image, create_band_mask(35, 45))

    assert crack.mean_width_px == pytest.approx(width, abs=0.3)


def test_uncertainty_covers_low_contrast_hairline():
    (crack,) = measure(*render_crack(1, 30, interior_level=80))

    assert crack.mean_width_px == pytest.approx(1, abs=crack.width_error_px)


@pytest.mark.parametrize("blur_px", [3, 4, 5])
def test_defocus_does_not_widen_crack(blur_px):
    image, mask = render_crack(
        4, 20, interior_level=20, blur_px=blur_px, mask_margin_px=blur_px + 1
    )

    (crack,) = measure(image, mask)

    assert crack.max_width_px == pytest.approx(4, abs=0.6)


def test_uncertainty_covers_defocused_gray_crack():
    (crack,) = measure(*render_crack(10, 20, interior_level=90, blur_px=4, mask_margin_px=5))

    assert crack.max_width_px == pytest.approx(10, abs=crack.width_error_px)


@pytest.mark.parametrize("radius", [3, 8, 15])
@pytest.mark.parametrize("x", [6, 200])
def test_pore_does_not_set_max_width(radius, x):
    mask = cv2.circle(create_band_mask(39, 42).astype(np.uint8), (x, 40), radius, 1, -1) > 0

    (crack,) = measure_mask(mask)

    assert crack.max_width_px == pytest.approx(3, abs=0.4)


def test_shadow_does_not_add_width():
    image = render_mask(create_band_mask(38, 42))
    image[40:] //= 2

    (crack,) = measure(image, create_band_mask(35, 45))
    (edge,) = measure(render_mask(create_band_mask(40, 80), 90), create_band_mask(35, 45))

    assert crack.mean_width_px == pytest.approx(4, abs=0.4)
    assert edge.max_width_px < 1


def test_adjacent_crack_does_not_add_width():
    image = render_mask(create_band_mask(39, 42) | create_band_mask(49, 53))

    (crack,) = measure(image, create_band_mask(37, 44))

    assert crack.mean_width_px == pytest.approx(3, abs=0.3)


@pytest.mark.parametrize(("site", "max_error_mm"), [("BridgeS", 0.027), ("Indoors", 0.0375)])
def test_real_profile_error_and_coverage(real_data, site, max_error_mm):
    error, uncertainty = np.abs(compute_profile_errors(real_data, parity=1)[site]).T

    assert error.mean() <= max_error_mm
    assert np.mean(error <= uncertainty) >= 0.88
