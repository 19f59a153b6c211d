from dataclasses import replace

import numpy as np
import pytest
from mapping_samples import create_crack, create_placement

from crack_tf.inference.defects import Defect
from crack_tf.mapping.coverage import assess_coverage
from crack_tf.mapping.crack_merging import merge_cracks
from crack_tf.mapping.defect_merging import merge_defects
from crack_tf.mapping.findings import PhotoFindings
from crack_tf.mapping.placement import Placement
from crack_tf.measurement.scale import Scale

SCALE = Scale("mm_per_px", 0.5)


def create_pair(left=None, right=None):
    """Two photos that overlap from x = 300 to 600, with one crack from x = 100 to 800."""
    left = {"cracks": [create_crack((100, 100), (599, 100), scale=SCALE)]} | (left or {})
    right = {"cracks": [create_crack((0, 101), (500, 101), scale=SCALE)]} | (right or {})
    return [
        PhotoFindings("left", create_placement(), scale=SCALE, **left),
        PhotoFindings("right", create_placement(300), scale=SCALE, **right),
    ]


def merge_lengths(photos):
    return [crack.length_px for crack in merge_cracks(photos, SCALE).findings]


def test_crack_in_two_photos_counts_once():
    merged = merge_cracks(create_pair(), SCALE)
    (crack,) = merged.findings
    assert crack.length_mm == pytest.approx(350, abs=3)
    assert {source.photo: source.fraction for source in merged.sources[1]} == pytest.approx(
        {"left": 5 / 7, "right": 2 / 7}, abs=0.01
    )


@pytest.mark.parametrize(
    ("finest_width_px", "unassessed_regions", "expected_mm"),
    [(1, [], 0.75), (3, [], 2.0), (1, [[0, 0, 600, 400]], 2.0)],
    ids=["closer", "closer but blurred", "closer but dark"],
)
def test_width_comes_from_the_view_with_the_finest_resolution(
    finest_width_px, unassessed_regions, expected_mm
):
    close_scale = Scale("mm_per_px", 0.25)
    far_crack = create_crack((100, 100), (300, 100), width_px=4, scale=SCALE)
    close_crack = create_crack((200, 200), (599, 200), width_px=3, scale=close_scale)
    far = PhotoFindings("far", create_placement(), [far_crack], scale=SCALE)
    close = PhotoFindings("close", create_placement(zoom=0.5), [close_crack], scale=close_scale)
    close = replace(close, finest_width_px=finest_width_px, unassessed_regions=unassessed_regions)
    (crack,) = merge_cracks([far, close], SCALE).findings
    assert crack.max_width_mm == crack.mean_width_mm == pytest.approx(expected_mm)
    assert crack.length_mm == pytest.approx(100, abs=1)


def test_crack_that_the_better_photo_missed_is_kept():
    photos = create_pair({"cracks": [], "finest_width_px": 0.5})
    assert merge_lengths(photos) == pytest.approx([500])


def test_parallel_and_crossing_cracks_stay_separate():
    cracks = [create_crack((0, 130), (200, 130)), create_crack((250, 0), (250, 300), crack_id=2)]
    photos = create_pair(right={"cracks": [crack.apply_scale(SCALE) for crack in cracks]})
    assert merge_lengths(photos) == pytest.approx([499, 300, 200], abs=8)


@pytest.mark.parametrize("seed", range(10))
def test_random_views_of_one_crack_add_up_to_its_length(seed):
    rng = np.random.default_rng(seed)
    x = np.arange(0, 1001, 5.0)
    points = np.column_stack([x, 200 + 40 * np.sin(x / 50 + seed)])
    photos = []
    for start in range(0, 141, 20):
        angle, zoom = rng.uniform(-0.1, 0.1), rng.uniform(0.98, 1.02)
        cos, sin = zoom * np.cos(angle), zoom * np.sin(angle)
        homography = np.array([(cos, -sin, 5 * start - 50), (sin, cos, 0), (0, 0, 1)])
        placement = Placement((400, 600), homography)
        seen = placement.to_photo(points[start : start + 61]) + rng.uniform(-1, 1, 2)
        photos.append(PhotoFindings(str(start), placement, [create_crack(*seen)]))
    (crack,) = merge_cracks(photos, None).findings
    assert crack.length_px == pytest.approx(np.hypot(*np.diff(points.T)).sum(), rel=0.05)


def test_rejection_removes_only_the_stretch_that_the_inspector_saw():
    rejected = create_crack((100, 100), (599, 100))
    photos = create_pair({"cracks": [], "original_cracks": [rejected]})
    assert merge_lengths(photos) == pytest.approx([200], abs=5)


def test_erased_stretch_does_not_return_from_another_photo():
    trimmed = create_crack((100, 100), (400, 100), origin="inspector", scale=SCALE)
    original = create_crack((100, 100), (599, 100))
    photos = create_pair({"cracks": [trimmed], "original_cracks": [original]})
    assert sum(merge_lengths(photos)) == pytest.approx(300 + 200, abs=10)


def test_excluded_region_applies_to_all_photos_except_to_drawn_cracks():
    left = {"cracks": [], "excluded_regions": [[[300, 0], [500, 0], [500, 300], [300, 300]]]}
    assert merge_lengths(create_pair(left)) == pytest.approx([300], abs=5)
    drawn = create_crack((0, 101), (500, 101), origin="inspector", scale=SCALE)
    assert merge_lengths(create_pair(left, {"cracks": [drawn]})) == pytest.approx([500])


def test_split_in_a_coarser_photo_divides_the_merged_crack():
    halves = [
        create_crack((start, 101), (stop, 101), crack_id=index, origin="inspector", scale=SCALE)
        for index, (start, stop) in enumerate([(0, 200), (200, 500)], 1)
    ]
    photos = create_pair(right={"cracks": halves, "finest_width_px": 2})
    assert merge_lengths(photos) == pytest.approx([400, 300], abs=8)


def test_gauge_reading_remark_and_state_in_a_coarser_photo_carry_through():
    annotations = {"gauge_width_mm": 0.4, "remark": "live", "condition_state": 3}
    gauged = create_crack((0, 100), (299, 100), origin="inspector", scale=SCALE, **annotations)
    left = {"cracks": [create_crack((300, 100), (599, 100), scale=SCALE)]}
    photos = create_pair(left, {"cracks": [gauged], "finest_width_px": 2})
    (crack,) = merge_cracks(photos, SCALE).findings
    assert (crack.max_width_mm, crack.width_error_mm, crack.origin) == (0.4, 0, "inspector")
    assert {name: getattr(crack, name) for name in annotations} == annotations


def test_stretch_without_a_scale_does_not_hide_the_millimeters_of_the_rest():
    left, right = create_pair(right={"cracks": [create_crack((0, 101), (500, 101))]})
    cracks = merge_cracks([left, replace(right, scale=None)], SCALE).findings
    assert [crack.length_mm for crack in cracks] == [pytest.approx(249.5), None]


def test_defect_cut_by_a_border_merges_with_its_whole_view():
    left = [Defect("spalling", 0.9, (550, 50, 600, 150), 1)]
    right = [
        Defect("spalling", 0.5, (250, 50, 500, 150), 1),
        Defect("rust", 0.4, (250, 50, 300, 150), 2),
    ]
    merged = merge_defects(create_pair({"defects": left}, {"defects": right}))
    assert [(d.label, d.score, d.box) for d in merged.findings] == [
        ("spalling", 0.9, (550, 50, 800, 150)),
        ("rust", 0.4, (550, 50, 600, 150)),
    ]
    assert [source.photo for source in merged.sources[1]] == ["right", "left"]


def test_decisions_on_a_defect_carry_through():
    found = Defect("spalling", 0.9, (400, 50, 500, 150), 1)
    right = {"defects": [replace(found, box=(100, 50, 200, 150))]}
    assert not merge_defects(create_pair({"original_defects": [found]}, right)).findings
    resized = replace(found, box=(400, 50, 470, 150), origin="inspector")
    left = {"defects": [resized], "original_defects": [found]}
    assert merge_defects(create_pair(left, right)).findings == [resized]


def test_region_is_unassessed_only_if_no_photo_can_assess_it():
    problems = ["partly too dark", None]
    covered = create_pair({"unassessed_regions": [[300, 0, 600, 400]]})
    valid_fraction, quality = assess_coverage(covered, problems, (800, 900))
    assert (valid_fraction, quality.problem) == (pytest.approx(0.5, abs=0.02), None)
    exposed = create_pair({"unassessed_regions": [[150, 0, 600, 400]]})
    _, quality = assess_coverage(exposed, problems, (400, 900))
    assert quality.problem == "partly too dark"
    assert quality.unassessed_fraction == pytest.approx(1 / 6, abs=0.02)
    assert quality.unassessed_regions == [pytest.approx([150, 0, 300, 400], abs=10)]
