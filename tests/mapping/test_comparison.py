"""Verdicts and identifiers, on a drawn wall photographed from two viewpoints.

`FRONT` has the wall's own scale, so 100 wall pixels are 100 px and 10 mm in it.
"""

import cv2
import numpy as np
import pytest
from comparison_samples import FRONT, OBLIQUE, RIGHT, compare_photos, create_line, photograph
from report_samples import save_survey

import crack_tf
from crack_tf.mapping import comparison as verdicts
from crack_tf.measurement.image_quality import Quality
from crack_tf.measurement.scale import Scale

SHORT, LONG = create_line(100, 300), create_line(100, 420)
OTHER = create_line(150, 350, y=300)


def list_changes(comparison):
    return [(crack.change, crack.note) for crack in comparison.changes]


def occlude_extension(gray):
    gray[160:240, 300:460] = np.random.default_rng(0).normal(120, 10, (80, 160))
    return gray


def blur_extension(gray):
    gray[160:240, 300:460] = cv2.GaussianBlur(gray, (0, 0), 4)[160:240, 300:460]
    return gray


def add_parallax(gray):
    """Moves the surroundings of the crack by up to 9 px against the rest of the wall."""
    y, x = np.indices(gray.shape, np.float32)
    shift = 9 * np.exp(-(((x - 330) / 130) ** 2) - ((y - 200) / 110) ** 2)
    return cv2.remap(gray, x, y + shift, cv2.INTER_CUBIC)


def test_extension_is_grown_and_separate_line_is_new(tmp_path):
    new, grown = compare_photos(
        tmp_path, photograph([SHORT], OBLIQUE, "x.jpg"), photograph([LONG, OTHER])
    ).changes

    assert (new.change, new.photo, new.crack, new.before_cracks) == ("new", "a.jpg", 2, [])
    assert new.growth_mm == pytest.approx(20, abs=1.5)
    assert (grown.change, grown.crack, grown.before_cracks) == ("grown", 1, [("x.jpg", 1)])
    assert grown.growth_mm == pytest.approx(12, abs=1.5)
    assert grown.growth_px == pytest.approx(10 * grown.growth_mm, abs=1)


@pytest.mark.parametrize("seed", range(2))
def test_unchanged_crack_is_unchanged_from_a_random_viewpoint(tmp_path, seed):
    rng = np.random.default_rng(seed)
    view = {
        "center": (260 + seed, 220),
        "zoom": rng.uniform(0.75, 1.05),
        "rotation_deg": 180 * seed + rng.uniform(-20, 20),
        "tilt_deg": rng.uniform(-15, 15, 2),
    }
    (crack,) = compare_photos(tmp_path, photograph([LONG], view), photograph([LONG])).changes
    assert (crack.change, crack.growth_mm, crack.compared_fraction) == ("unchanged", 0, 1)


def test_parallax_is_not_growth(tmp_path):
    before = photograph([LONG], OBLIQUE, reported=[], edit=add_parallax)
    comparison = compare_photos(tmp_path, before, photograph([LONG]))
    assert list_changes(comparison) == [("unchanged", verdicts.NOT_REPORTED_EARLIER)]


def test_stretch_that_the_earlier_mask_missed_is_not_growth(tmp_path):
    pieces = [create_line(100, 200), create_line(320, 420)]
    before = photograph([LONG], OBLIQUE, reported=pieces)
    assert len(before.cracks) == 2

    (crack,) = compare_photos(tmp_path, before, photograph([LONG])).changes

    assert (crack.change, len(crack.before_cracks), len(crack.joined_ids)) == ("unchanged", 2, 1)


def test_pieces_of_a_split_crack_are_unchanged_and_share_its_identifier(tmp_path):
    after = photograph([LONG], reported=[create_line(100, 200), create_line(320, 420)])
    first, second = compare_photos(tmp_path, photograph([LONG], OBLIQUE), after).changes
    assert (first.change, second.change, first.id) == ("unchanged", "unchanged", second.id)


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"edit": occlude_extension}, verdicts.NOT_SHOWN_WELL),
        ({"edit": blur_extension}, verdicts.TOO_FAINT),
        (
            {"quality": Quality(1.4, "partly too dark", [[260, 0, 520, 360]], 0.5)},
            verdicts.NOT_SHOWN_WELL,
        ),
    ],
    ids=["occluded", "blurred", "unassessed"],
)
def test_extension_that_the_earlier_photo_hides_is_not_comparable(tmp_path, options, note):
    before = photograph([SHORT], OBLIQUE, **options)
    comparison = compare_photos(tmp_path, before, photograph([LONG]))

    assert list_changes(comparison) == [("not_comparable", note)]
    assert comparison.changes[0].growth_mm is None
    assert comparison.changes[0].compared_fraction == pytest.approx(200 / 320, abs=0.08)


@pytest.mark.parametrize("views", [(FRONT, RIGHT), (RIGHT, FRONT)], ids=["later", "earlier"])
def test_tip_outside_either_photo_is_not_comparable(tmp_path, views):
    line = create_line(125, 520)
    comparison = compare_photos(tmp_path, *(photograph([line], view) for view in views))
    assert list_changes(comparison) == [("not_comparable", verdicts.PARTLY_COVERED)]


def test_crack_across_both_frames_is_unchanged_over_their_common_part(tmp_path):
    line = create_line(0, 759)
    before = photograph([line], {"center": (360, 220)})
    (crack,) = compare_photos(tmp_path, before, photograph([line])).changes
    assert crack.change == "unchanged"
    assert crack.compared_fraction == pytest.approx(1 - 60 / 520, abs=0.03)


def test_same_line_on_another_wall_is_not_comparable(tmp_path):
    comparison = compare_photos(tmp_path, photograph([LONG], wall=1), photograph([LONG]))

    assert list_changes(comparison) == [("not_comparable", verdicts.NOT_COVERED)] * 2
    assert [crack.survey for crack in comparison.changes].count("before") == 1
    assert comparison.unpaired_before == comparison.unpaired_after == ["a.jpg"]


def test_not_found_says_whether_the_crack_is_still_visible(tmp_path):
    after = photograph([LONG], reported=[])
    comparison = compare_photos(tmp_path, photograph([LONG, OTHER], OBLIQUE), after)
    assert list_changes(comparison) == [
        ("not_found", verdicts.NOT_REPORTED_LATER),
        ("not_found", verdicts.NOT_VISIBLE),
    ]


@pytest.mark.parametrize(("width_px", "expected"), [(3.4, "unchanged"), (6, "widened")])
def test_widening_must_exceed_both_uncertainties(tmp_path, width_px, expected):
    before = photograph([LONG], OBLIQUE, reported=[])
    after = photograph([create_line(100, 420, width_px=width_px)])

    (crack,) = compare_photos(tmp_path, before, after).changes

    assert crack.change == expected
    if expected == "widened":
        assert crack.width_before == pytest.approx(0.3, abs=crack.width_before_error)
        assert crack.width_after == pytest.approx(0.6, abs=crack.width_after_error)


def test_error_in_one_scale_is_not_widening(tmp_path):
    after = photograph([LONG], scale=Scale("mm_per_px", 0.2))
    comparison = compare_photos(tmp_path, photograph([LONG], OBLIQUE), after)
    assert list_changes(comparison) == [("unchanged", "")]


def test_photo_without_a_scale_uses_that_of_the_earlier_photo(tmp_path):
    after = photograph([LONG], {"center": (300, 220), "zoom": 1.2}, scale=None)
    (crack,) = compare_photos(tmp_path, photograph([SHORT]), after).changes
    assert crack.growth_px == pytest.approx(144, abs=15)
    assert crack.growth_mm == pytest.approx(crack.growth_px / 12, rel=0.02)


def test_overlapping_photos_report_a_change_once(tmp_path):
    """The extension runs from x = 400 to 640. The photos end at 560 and start at 180."""
    before, after = (
        [photograph([line], FRONT, "left.jpg"), photograph([line], RIGHT, "right.jpg")]
        for line in (create_line(100, 400), create_line(100, 640))
    )
    (crack,) = compare_photos(tmp_path, before, after).changes

    assert (crack.change, crack.photo) == ("grown", "right.jpg")
    assert crack.other_views == [("left.jpg", 1)]
    assert crack.growth_mm == pytest.approx(24, abs=2)


def test_large_surveys_are_paired_through_similar_keypoints(tmp_path, monkeypatch):
    monkeypatch.setattr("crack_tf.mapping.photo_pairs.EXHAUSTIVE_MAX_PAIRS", 0)
    before = [photograph([], OBLIQUE, f"{wall}.jpg", wall=wall) for wall in (0, 1)]
    after = [photograph([], FRONT, f"{2 - wall}.jpg", wall=wall) for wall in (0, 2)]

    comparison = compare_photos(tmp_path, before, after)

    assert (comparison.unpaired_before, comparison.unpaired_after) == (["1.jpg"], ["0.jpg"])


def test_photo_without_a_counterpart_is_paired_by_sift(tmp_path, monkeypatch):
    monkeypatch.setattr("crack_tf.mapping.photo_pairs._choose_candidates", lambda *_: [])
    monkeypatch.setattr("crack_tf.mapping.photo_pairs.RETRY_COUNT", 1)
    view = {"center": (290, 220), "rotation_deg": 170, "tilt_deg": (0, 30)}
    before = [photograph([], wall=1), photograph([SHORT], view, "b.jpg")]

    comparison = compare_photos(tmp_path, before, photograph([LONG]))

    assert comparison.unpaired_before == ["a.jpg"]
    assert [crack.growth_mm for crack in comparison.changes] == [pytest.approx(12, abs=1.5)]


def test_identifiers_last_over_four_surveys_of_which_two_miss_a_crack(tmp_path):
    newest = create_line(80, 480, y=110)  # The longest, so that the crack numbers change.
    photos = [
        photograph([SHORT, OTHER], OBLIQUE),
        photograph([LONG, OTHER], FRONT, reported=[LONG]),
        photograph([LONG, OTHER, newest], OBLIQUE, reported=[LONG, newest]),
        photograph([LONG, OTHER, newest], FRONT),
    ]
    surveys = [save_survey(tmp_path / str(index), photo) for index, photo in enumerate(photos)]

    def compare_surveys(first, second):
        changes = crack_tf.compare(surveys[first], surveys[second], tmp_path / "out").changes
        return [crack.id for crack in changes]

    long_id, other_id = compare_surveys(0, 1)
    newest_id, _ = compare_surveys(1, 2)
    assert len({long_id, other_id, newest_id}) == 3
    # Unchanged cracks are sorted by length.
    assert compare_surveys(2, 3) == [newest_id, long_id, other_id]
    assert compare_surveys(0, 3) == [newest_id, long_id, other_id]
