import json
import math

import numpy as np
import pytest
from measurement_samples import create_random_mask, draw_lines, measure_mask, render_mask
from PIL import Image
from scipy import ndimage

from crack_tf.inspection.results import Result
from crack_tf.measurement.cracks import build_crack
from crack_tf.measurement.measure import measure, remove_cracks


def count_components(mask):
    return ndimage.label(mask, np.ones((3, 3)))[1]


def test_empty_mask_has_no_cracks():
    assert measure_mask(np.zeros((20, 30), bool)) == []


@pytest.mark.parametrize("size", [(1, 1), (1, 50), (50, 1), (2, 2), (31, 100)])
@pytest.mark.parametrize("level", [0, 255])
def test_full_mask_is_one_crack(size, level):
    (crack,) = measure(np.full(size, level, np.uint8), np.ones(size, bool))

    assert crack.length_px == pytest.approx(max(size), abs=1)
    assert crack.max_width_px == 0


@pytest.mark.parametrize(
    ("end", "angle"), [((250, 100), 0), ((100, 10), 90), ((190, 10), 45), ((10, 10), 135)]
)
def test_orientation_is_counterclockwise(end, angle):
    (crack,) = measure_mask(draw_lines([(100, 100), end]))

    assert crack.orientation_deg == pytest.approx(angle, abs=0.5)


def test_cracks_are_numbered_from_longest():
    cracks = measure_mask(draw_lines([(20, 20), (120, 20)], [(20, 150), (280, 150)], thickness=1))

    assert [crack.id for crack in cracks] == [1, 2]
    assert [crack.length_px for crack in cracks] == pytest.approx([260, 100], abs=2)


def test_branches_have_one_vertex_per_8_px():
    (crack,) = measure_mask(draw_lines([(0, 20), (299, 180)]))

    assert len(crack.branches[0]) <= crack.length_px / 7


def test_mm_attributes_are_none_without_scale():
    (crack,) = measure_mask(draw_lines([(0, 20), (299, 180)]))

    assert {value for name, value in vars(crack).items() if name.endswith("_mm")} == {None}
    assert {type(value) for name, value in vars(crack).items() if name.endswith("_px")} == {float}


@pytest.mark.parametrize(
    "convert",
    [
        lambda mask: mask.astype(np.uint8) * 255,
        lambda mask: mask.astype(np.float32),
        lambda mask: mask.astype(np.int64)[..., None],
        lambda mask: np.array(Image.fromarray(mask)),
        np.asfortranarray,
    ],
)
def test_result_is_independent_of_mask_dtype_and_layout(convert):
    mask = draw_lines([(20, 30), (280, 150)])
    (expected,) = measure_mask(mask)

    (crack,) = measure(render_mask(mask), convert(mask))

    assert np.array_equal(crack.branches, expected.branches)
    assert not remove_cracks(convert(mask), [], [crack]).any()


@pytest.mark.parametrize(
    ("mask", "scale", "message"),
    [
        (np.zeros((30, 20)), None, r"\(20, 30\). Received: \(30, 20\)"),
        (np.zeros((20, 30, 3)), None, "height, width"),
        (np.full((20, 30), 0.3), None, "Threshold"),
        *[(np.zeros((20, 30)), value, "mm_per_px") for value in (0, -1, math.nan, math.inf, "1")],
    ],
)
def test_invalid_argument_error_names_argument(mask, scale, message):
    with pytest.raises(ValueError, match=message):
        measure(np.zeros((20, 30), np.uint8), mask, scale)


def test_image_wider_than_remap_limit_is_measured():
    mask = np.zeros((24, 40_000), bool)
    mask[10:13, 31_000:39_000] = True

    (crack,) = measure_mask(mask)

    assert (crack.length_px, crack.mean_width_px) == pytest.approx((8000, 3), rel=0.01)


def test_remove_cracks_uses_vertices_of_crack_without_seeds():
    kept, dropped = draw_lines([(20, 20), (280, 20)]), draw_lines([(20, 150), (280, 150)])
    crack = build_crack([np.array([(30, 150, 3), (200, 150, 3)])], width_error_px=0.5)

    assert np.array_equal(remove_cracks(kept | dropped, [], [crack]), kept)
    assert np.array_equal(remove_cracks(kept | dropped, [crack], [crack]), kept | dropped)


@pytest.mark.parametrize("seed", range(60))
def test_saved_cracks_partition_mask_components(seed):
    mask = create_random_mask(seed)
    image = np.random.default_rng(seed).integers(0, 256, mask.shape, np.uint8)
    record = Result("a", "a", cracks=measure(image, mask, 0.1)).to_record()
    cracks = Result.from_record(json.loads(json.dumps(record, allow_nan=False))).cracks

    crack_masks = [mask & ~remove_cracks(mask, [], [crack]) for crack in cracks]

    assert np.array_equal(sum(crack_masks), mask)
    assert all(crack_mask.any() for crack_mask in crack_masks)
    assert sum(map(count_components, crack_masks)) == count_components(mask)
    assert np.array_equal(remove_cracks(mask, cracks[:1], cracks[1:]), crack_masks[0])
    assert all(0 <= crack.mean_width_px <= crack.max_width_px for crack in cracks)
    assert all(0 <= crack.orientation_deg < 180 for crack in cracks)
