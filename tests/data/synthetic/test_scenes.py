import cv2
import numpy as np
import pytest

from crack_tf.data.synthetic import GroundTruthCrack, add_lookalikes, synthetic_scene
from crack_tf.data.synthetic.canvas import Canvas
from crack_tf.data.synthetic.cracks import rasterize_cracks
from crack_tf.data.synthetic.lookalikes import LOOKALIKE_WEIGHTS

SIZE = (120, 180)  # Not square: exposes swapped axes.


def create_gray_canvas(seed=0):
    image = np.full((*SIZE, 3), 150, np.uint8)
    return Canvas(image, np.ones(SIZE, bool), np.random.default_rng(seed))


def create_straight_crack(start, end, width_px):
    return GroundTruthCrack(np.linspace(start, end, 50), np.full(50, width_px))


def test_lookalikes_are_not_in_mask():
    for seed in range(10):
        scene = synthetic_scene(SIZE, seed=seed, cracks=0, lookalikes=3)
        assert not scene.mask.any()
        assert scene.cracks == []


@pytest.mark.parametrize("size", [(1, 1), (2, 1), (31, 500), (500, 31)])
def test_scene_has_requested_size(size):
    for seed in range(12):
        scene = synthetic_scene(size, seed=seed, lookalikes=4)
        assert (scene.photo.shape, scene.photo.dtype) == ((*size, 3), np.uint8)
        assert (scene.mask.shape, scene.mask.dtype) == (size, bool)


def test_same_seed_gives_same_scene():
    first, repeated, other = (synthetic_scene(SIZE, seed=seed, cracks=1) for seed in (1, 1, 2))
    assert np.array_equal(first.photo, repeated.photo)
    assert np.array_equal(first.mask, repeated.mask)
    assert not np.array_equal(first.mask, other.mask)


def test_default_crack_count_includes_zero():
    assert {bool(synthetic_scene((32, 32), seed=s).cracks) for s in range(30)} == {False, True}


def test_length_is_sum_of_segment_lengths():
    assert GroundTruthCrack(np.array([[0, 0], [3, 4], [3, 10]]), np.ones(3)).length_px == 5 + 6


@pytest.mark.parametrize(
    ("y", "width_px", "column"),
    [(2, 0.4, [0, 0, 102, 0, 0]), (2.5, 0.4, [0, 0, 51, 51, 0]), (2, 2.2, [0, 153, 255, 153, 0])],
)
def test_coverage_equals_overlap_area(y, width_px, column):
    coverage, _ = rasterize_cracks([create_straight_crack((0, y), (40, y), width_px)], (5, 41))
    assert coverage[:, 20].tolist() == column


@pytest.mark.parametrize("width_px", [0.5, 1, 3, 12])
def test_integrated_darkness_matches_crack_width(width_px):
    for seed in range(4):
        scene = synthetic_scene((200, 300), seed=seed, width_px=width_px, lookalikes=0)
        uncracked = synthetic_scene(
            (200, 300), seed=seed, width_px=width_px, lookalikes=0, cracks=0
        )
        (crack,) = scene.cracks

        equivalent_width_px = (
            1 - scene.photo[..., 1] / uncracked.photo[..., 1]
        ).sum() / crack.length_px

        assert np.all(crack.width_px == width_px)
        assert (
            0.75 < equivalent_width_px / width_px < 0.97
        )  # The inside is 80 to 92% darker than the surface.


def test_hairline_mask_is_connected_and_3_px_wide():
    scene = synthetic_scene(SIZE, width_px=0.7, lookalikes=0)
    assert cv2.connectedComponents(scene.mask.astype(np.uint8), connectivity=4)[0] == 2
    assert scene.mask.sum() / scene.cracks[0].length_px == pytest.approx(3, abs=0.2)


def test_centerlines_lie_in_one_mask_component():
    for seed in range(20):
        scene = synthetic_scene(SIZE, seed=seed, cracks=1, lookalikes=0)
        x, y = np.concatenate([crack.points for crack in scene.cracks]).round().astype(int).T
        assert scene.mask[y, x].all()
        assert cv2.connectedComponents(scene.mask.astype(np.uint8))[0] == 2


@pytest.mark.parametrize("draw", LOOKALIKE_WEIGHTS, ids=lambda draw: draw.__name__)
def test_each_lookalike_changes_image(draw):
    canvases = [create_gray_canvas(seed) for seed in range(5)]
    for canvas in canvases:
        draw(canvas)
    assert max(np.abs(canvas.image - 150.0).max() for canvas in canvases) > 30


def test_only_occlusion_clears_mask():
    canvas = create_gray_canvas()
    left = np.zeros(SIZE, np.uint8)
    left[:, :50] = 255

    canvas.shade(left, 0.5)
    canvas.paint(left, np.array([2, 1, 0.4]))
    assert canvas.image[0, 0].tolist() == [150, 75, 30]
    assert canvas.mask.all()

    canvas.occlude(left, np.ones(3))
    assert np.array_equal(canvas.mask, left == 0)


@pytest.mark.parametrize("mask", [np.ones(SIZE, bool), np.ones((*SIZE, 1), np.float32)])
def test_add_lookalikes_does_not_modify_arguments(mask):
    image = np.full((*SIZE, 3), 150, np.uint8)

    new_image, new_mask = add_lookalikes(image, mask, np.random.default_rng(0), count=12)

    assert (image == 150).all() and mask.all()
    assert (new_image != 150).any() and not new_mask.all()
    assert (new_mask.shape, new_mask.dtype) == (mask.shape, mask.dtype)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("size", 512),
        ("size", (0, 5)),
        ("size", (5.5, 5)),
        ("cracks", -1),
        ("lookalikes", 1.5),
        ("width_px", 0),
        ("width_px", np.nan),
    ],
)
def test_invalid_scene_argument_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        synthetic_scene(**{name: value})


def test_invalid_lookalike_argument_is_named():
    image, mask, rng = np.zeros((4, 6, 3), np.uint8), np.zeros((4, 6)), np.random.default_rng(0)
    with pytest.raises(ValueError, match="`image`"):
        add_lookalikes(image / 255, mask, rng)
    with pytest.raises(ValueError, match="`mask`"):
        add_lookalikes(image, mask.T, rng)
    with pytest.raises(ValueError, match="`count`"):
        add_lookalikes(image, mask, rng, count=-1)
