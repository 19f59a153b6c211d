import cv2
import numpy as np
import pytest
from measurement_samples import create_band_mask, render_mask

from crack_tf.measurement.measure import measure

SIZE = (120, 900)


def test_wide_opening_sets_max_width():
    opening = create_band_mask(39, 42)
    opening[37:44, 250:310] = True

    (crack,) = measure(render_mask(opening), create_band_mask(35, 46))

    assert crack.max_width_px == pytest.approx(7, abs=0.4)
    assert crack.mean_width_px == pytest.approx((340 * 3 + 60 * 7) / 400, abs=0.2)
    assert crack.max_width_at == pytest.approx((280, 40), abs=25)


@pytest.mark.parametrize("interior_level", [10, 60])
@pytest.mark.parametrize("width", [6, 12, 30])
def test_wide_part_of_mostly_fine_crack_is_kept(interior_level, width):
    opening = create_band_mask(60, 61, SIZE)
    opening[60 - width // 2 : 60 + width // 2, 650:] = True
    image = cv2.GaussianBlur(render_mask(opening, interior_level), (0, 0), 1)

    (crack,) = measure(image, cv2.dilate(opening.astype(np.uint8), np.ones((5, 5))))

    assert crack.max_width_px == pytest.approx(width, rel=0.1)


@pytest.mark.parametrize(("stain_level", "stain_blur_px"), [(70, 4), (110, 1), (110, 5)])
def test_stain_does_not_set_max_width(stain_level, stain_blur_px):
    stain = np.zeros(SIZE, bool)
    stain[45:76, 300:520] = True
    line = create_band_mask(59, 62, SIZE)
    stained = cv2.GaussianBlur(render_mask(stain, stain_level), (0, 0), stain_blur_px)
    image = cv2.GaussianBlur(np.where(line, 45, stained).astype(np.uint8), (0, 0), 0.8)

    (crack,) = measure(image, stain | line)

    assert crack.max_width_px == pytest.approx(3, abs=1)
    assert crack.length_px == pytest.approx(900, rel=0.02)


def test_max_width_is_not_located_in_replaced_stretch():
    opening = create_band_mask(59, 62, SIZE)
    opening[58:63, 500:600] = opening[45:76, 600:] = True
    image = render_mask(opening, 20)
    image[45:76, 600:] = 120  # A stain that hides the end of the crack.
    image[76:, 600:] = 125

    (crack,) = measure(image, create_band_mask(56, 65, SIZE) | opening)

    assert crack.max_width_px == pytest.approx(5, abs=0.5)
    assert 490 < crack.max_width_at[0] < 610
