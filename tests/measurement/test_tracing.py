import math

import numpy as np
import pytest
from measurement_samples import create_band_mask, draw_lines, measure_mask, render_mask

from crack_tf.measurement.measure import measure


def test_fork_is_one_crack_with_three_branches():
    mask = draw_lines([(20, 100), (280, 100)], [(150, 100), (210, 20)], thickness=1)

    (crack,) = measure_mask(mask)

    assert len(crack.branches) == 3
    assert crack.length_px == pytest.approx(260 + 100, rel=0.02)


def test_ring_length_equals_circumference():
    y, x = np.indices((200, 300))

    (crack,) = measure_mask(np.abs(np.hypot(x - 150, y - 100) - 70) < 2)

    assert len(crack.branches) == 1
    assert crack.length_px == pytest.approx(2 * math.pi * 70, rel=0.01)


def test_smoothing_preserves_zigzag_length():
    corners = [(20 + 40 * index, 80 + 30 * (index % 2)) for index in range(7)]

    (crack,) = measure_mask(draw_lines(corners))

    assert crack.length_px == pytest.approx(6 * 50, rel=0.02)


def test_mask_bumps_and_small_holes_add_no_branches():
    mask = create_band_mask(25, 36, (60, 300))
    image = render_mask(mask)
    mask[20:25, 30:270:30] = mask[20:25, 31:270:30] = True
    mask[29:32, 45:270:30] = False

    (crack,) = measure(image, mask)

    assert len(crack.branches) == 1
    assert crack.length_px == pytest.approx(300, rel=0.01)


@pytest.mark.parametrize(("gap_px", "branch_count", "length_px"), [(8, 1, 300), (40, 2, 260)])
def test_only_short_gaps_count_as_length(gap_px, branch_count, length_px):
    mask = create_band_mask(19, 22, (40, 300))
    mask[:, 100 : 100 + gap_px] = False

    (crack,) = measure_mask(mask)

    assert len(crack.branches) == branch_count
    assert crack.length_px == pytest.approx(length_px, abs=2)
