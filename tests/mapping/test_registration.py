import cv2
import numpy as np
import pytest
from mapping_samples import create_wall

from crack_tf.data.synthetic.views import relight_image, render_view
from crack_tf.mapping.candidates import choose_pairs, find_similar
from crack_tf.mapping.features import compute_features
from crack_tf.mapping.registration import NOT_PLANAR, TEXTURE_DIFFERS, register_pair


def register_images(source, target, **options):
    return register_pair(compute_features(source), compute_features(target), **options)


def transform_points(homography, points):
    return cv2.perspectiveTransform(np.array([points], float), homography)[0]


@pytest.mark.parametrize(
    ("zoom", "rotation_deg", "tilt_deg"), [(1, 0, (0, 0)), (0.8, 90, (10, 0)), (1.5, -20, (0, 15))]
)
def test_homography_matches_the_simulated_camera(zoom, rotation_deg, tilt_deg):
    wall = create_wall((400, 700))
    view, expected = render_view(wall, (330, 200), (300, 400), zoom, rotation_deg, tilt_deg)
    view = relight_image(view, np.random.default_rng(0))
    registration = register_images(wall[:, :400], view, require_same_lines=True)
    assert registration.problem is None
    points = [(260, 130), (380, 130), (380, 270), (260, 270)]
    np.testing.assert_allclose(
        transform_points(registration.homography, points),
        transform_points(expected, points),
        atol=0.5,
    )


def test_thumbnails_give_full_size_coordinates():
    wall = create_wall()
    source = compute_features(wall[:, :400], size=(3600, 4000))
    target = compute_features(wall[:, 200:600], size=(720, 800))
    # Thumbnail pixel (300, 100) has its center at 10 * 300 + 4.5, and at 2 * 100 + 0.5.
    mapped = transform_points(register_pair(source, target).homography, [(3004.5, 1004.5)])
    np.testing.assert_allclose(mapped, [(200.5, 200.5)], atol=0.3)


@pytest.mark.parametrize(
    "other",
    [create_wall((360, 400), seed=1), np.full((360, 400, 3), 200, "uint8"), create_wall((2, 400))],
    ids=["unrelated", "blank", "thin"],
)
def test_images_with_nothing_in_common_give_none(other):
    assert register_images(create_wall((360, 400)), other) is None
    assert register_images(other, create_wall((360, 400))) is None


def draw_formwork(image):
    for x, y in np.random.default_rng(5).integers(20, 380, (25, 2)).tolist():
        cv2.circle(image, (x, y), 4 + x % 5, (30, 30, 30), -1)
        cv2.rectangle(image, (x + 6, y - 3), (x + 8 + y % 9, y + 9), (60, 60, 60), -1)
    cv2.rectangle(image, (50, 40), (350, 330), (60, 60, 60), 3)
    return image


def test_panels_with_the_same_formwork_marks_are_refused():
    first, second = (draw_formwork(create_wall((400, 420), seed) // 3 + 120) for seed in (0, 1))
    assert register_images(first[:, :400], second[:, 20:]).problem == TEXTURE_DIFFERS
    assert register_images(first[:, :400], first[:, 20:]).problem is None


def test_panels_from_one_mold_are_told_apart_by_their_cracks():
    sound = create_wall((360, 400))
    cracked = cv2.line(sound.copy(), (60, 80), (300, 250), (40, 40, 40), 2)
    assert register_images(sound, cracked).problem is None
    for pair in (sound, cracked), (cracked, sound):
        assert register_images(*pair, require_same_lines=True).problem == TEXTURE_DIFFERS
    assert register_images(cracked, cracked, require_same_lines=True).problem is None


@pytest.mark.parametrize("parallax_px", [7, 30])
def test_stepped_face_is_refused(parallax_px):
    wall = create_wall()
    view = wall[:, 60:560].copy()
    view[120:230] = wall[120:230, 60 + parallax_px : 560 + parallax_px]
    assert register_images(wall[:, :500], view).problem == NOT_PLANAR


def test_cylinder_is_refused():
    wall, (rows, columns) = create_wall(), np.indices((360, 400), np.float32)
    angles = np.arcsin((columns - 200) / 215)
    first, second = (
        cv2.remap(wall, 300 + 215 * (angles + turn), rows, cv2.INTER_LINEAR) for turn in (0, 0.5)
    )
    assert register_images(first, second).problem is not None


def test_date_stamp_does_not_prevent_registration():
    wall = create_wall()
    views = [wall[:, left : left + 500].copy() for left in (0, 200)]
    for view in views:
        for color, thickness in ((0, 0, 0), 4), ((255, 255, 255), 1):
            cv2.putText(view, "2026-05-17 10:31 P4", (220, 300), 0, 0.7, color, thickness)
    registration = register_images(*views, require_same_lines=True)
    assert registration.problem is None
    assert registration.homography[0, 2] == pytest.approx(-200, abs=0.5)


def test_candidates_find_overlaps_in_any_order_without_trying_all_pairs():
    walls = [create_wall((200, 400), seed) for seed in range(8)]
    lefts = [compute_features(wall[:, :300]) for wall in walls]
    rights = [compute_features(wall[:, 100:]) for wall in walls]
    assert find_similar(lefts, rights[::-1], 1) == [[7 - index] for index in range(8)]

    positions = [None] * 16
    positions[1], positions[14] = (48.1, 11.5), (48.1, 11.50001)
    pairs = [pair for pairs in choose_pairs(lefts + rights, positions) for pair in pairs]
    assert {(index, index + 8) for index in range(8)} | {(0, 1), (1, 14)} <= set(pairs)
    assert len(set(pairs)) == len(pairs) < 16 * 15 / 4
