from dataclasses import replace

import numpy as np
import pytest
from measurement_samples import create_band_mask, measure_mask

from crack_tf.measurement.cracks import build_crack
from crack_tf.measurement.scale import Scale

HALF_MM = Scale("mm_per_px", 0.5)
# Maps (x, y) to (x, y) / (1 - x / 500), so the vanishing line is x = 500.
RECEDING = Scale("marker", 1, [[1, 0, 0], [0, 1, 0], [-0.002, 0, 1]])


def measure_horizontal_crack(length_px):
    """Returns a crack 4 px wide along y = 21.5."""
    return measure_mask(create_band_mask(20, 24, (40, length_px)))[0]


def build_horizontal_crack(*widths_px, width_error_px=0.5):
    """Returns a crack with one vertex every 10 px."""
    rows = [(10.0 * index, 0, width) for index, width in enumerate(widths_px)]
    return build_crack([np.array(rows)], width_error_px)


def test_build_crack_weights_by_segment_length():
    crack = build_crack([np.array([(0, 0, 1), (30, -40, 3), (36, -48, 3)])], 0.4)

    assert (crack.length_px, crack.max_width_px) == pytest.approx((60, 3))
    assert crack.mean_width_px == pytest.approx((50 * 2 + 10 * 3) / 60)
    assert crack.orientation_deg == 53.1


def test_build_crack_gives_orientation_of_single_segment():
    assert build_crack([np.array([(5, 0, 1), (5, 90, 1)])], 0.4).orientation_deg == 90


@pytest.mark.parametrize("branches", [[], [np.zeros((1, 3))], [np.zeros((4, 2))]])
def test_build_crack_rejects_invalid_shapes(branches):
    with pytest.raises(ValueError, match="branches"):
        build_crack(branches, 0.4)


@pytest.mark.parametrize(
    ("limit_mm", "expected"),
    [(1.7, "over"), (1.75, "uncertain"), (2.2, "uncertain"), (2.25, "under")],
)
def test_compare_to_limit_uses_uncertainty(limit_mm, expected):
    crack = build_horizontal_crack(4, 4)  # 2 ± 0.25 mm at `HALF_MM`.

    assert crack.apply_scale(HALF_MM).compare_to_limit(limit_mm) == expected
    assert crack.compare_to_limit(limit_mm) is None


def test_split_by_width_cuts_between_vertices():
    crack = build_horizontal_crack(1, 1, 2, 5, 5, 1).apply_scale(HALF_MM)

    segments = crack.split_by_width([1, 2], "mm")

    assert [segment.band for segment in segments] == [0, 2, 0]
    assert [segment.length for segment in segments] == pytest.approx([12.5, 10, 2.5])
    assert [segment.points[:, 0].tolist() for segment in segments] == [
        [0, 10, 20, 25],
        [25, 30, 40, 45],
        [45, 50],
    ]
    assert [segment.band for segment in crack.split_by_width([1, 2], "px")] == [0, 1, 2, 0]
    assert crack.apply_scale(None).split_by_width([1, 2], "mm") == []


def test_split_by_width_applies_perspective():
    crack = measure_horizontal_crack(250).apply_scale(RECEDING)

    narrow, wide = crack.split_by_width([6], "mm", RECEDING)

    # The width is 4 / (1 - x / 500), which is 6 at x = 500 / 3, or 250 mm along the wall.
    assert (narrow.length, wide.length) == pytest.approx((250, 250), abs=12)
    assert narrow.length + wide.length == pytest.approx(crack.length_mm)


@pytest.mark.parametrize("scale", [HALF_MM, RECEDING, None])
def test_gauge_reading_replaces_measured_widths(scale):
    crack = replace(build_horizontal_crack(2, 2, 4, 4), gauge_width_mm=0.3).apply_scale(scale)

    assert (crack.max_width_mm, crack.width_error_mm) == (0.3, 0)
    assert crack.mean_width_mm == pytest.approx(0.225, abs=0.01)
    assert crack.compare_to_limit(0.3) == "under"
    bands = [segment.band for segment in crack.split_by_width([0.2, 0.3], "mm", scale)]
    assert bands == ([0, 1] if scale else [])


def test_length_and_width_use_separate_scales():
    sheared = Scale("marker", 1, [[2, 3, 0], [0, 0.5, 0], [0, 0, 1]])

    crack = measure_horizontal_crack(100).apply_scale(sheared)

    assert (crack.length_mm, crack.mean_width_mm, crack.max_width_mm) == pytest.approx((200, 2, 2))
    assert crack.get_branches_mm(sheared)[0][:, 1:] == pytest.approx(np.tile((10.75, 2), (14, 1)))
    assert crack.apply_scale(None).length_mm is None


def test_max_width_is_at_far_end_under_perspective():
    crack = measure_horizontal_crack(250).apply_scale(RECEDING)

    assert crack.length_mm == pytest.approx(500, rel=0.01)
    assert crack.mean_width_mm == pytest.approx(4 * 750 / 500, rel=0.01)
    assert crack.max_width_mm == pytest.approx(8, rel=0.01)


@pytest.mark.parametrize("length_px", [480, 900])
def test_crack_near_vanishing_line_has_no_mm(length_px):
    crack = measure_horizontal_crack(length_px).apply_scale(RECEDING)

    assert (crack.length_mm, crack.max_width_mm, crack.get_branches_mm(RECEDING)) == (
        None,
        None,
        [],
    )
