import numpy as np
import pytest

from crack_tf.class_names import CLASS_ALIASES
from crack_tf.data.box_samples import synthetic_box_samples
from crack_tf.data.synthetic.canvas import Canvas
from crack_tf.data.synthetic.defects import DEFECT_RENDERERS


def test_seven_consecutive_seeds_cover_all_classes():
    samples = synthetic_box_samples(7, (96, 128), seed=40)

    assert {label for sample in samples for label in sample.labels} == set(CLASS_ALIASES)
    assert {sample.labelled for sample in samples} == {frozenset(CLASS_ALIASES)}


def test_same_seed_gives_same_scene():
    first, second = synthetic_box_samples(2, (96, 128), seed=3)
    (repeated,) = synthetic_box_samples(1, (96, 128), seed=4)

    assert np.array_equal(second.load(), repeated.load())
    assert np.array_equal(second.boxes, repeated.boxes)
    assert first.checksum != second.checksum == repeated.checksum


@pytest.mark.parametrize("size", [(64, 64), (64, 300), (200, 120)])
def test_boxes_are_disjoint_and_inside_image(size):
    for sample in synthetic_box_samples(35, size):
        assert 1 <= len(sample.boxes) == len(sample.labels) == len(sample.outlines) <= 3
        assert sample.boxes.dtype == np.float32
        covered = np.zeros(size, int)
        for left, top, right, bottom in sample.boxes.astype(int):
            assert 0 <= left < right <= size[1] and 0 <= top < bottom <= size[0]
            covered[top:bottom, left:right] += 1
        assert covered.max() == 1
    assert sample.load().shape == (*size, 3)


@pytest.mark.parametrize("class_name", DEFECT_RENDERERS)
def test_defect_mask_bounds_match_changed_pixels(class_name):
    for seed in range(5):
        image = np.full((90, 140, 3), 150, np.uint8)
        canvas = Canvas(image, np.zeros((90, 140), bool), np.random.default_rng(seed))

        mask_pixels = np.argwhere(DEFECT_RENDERERS[class_name](canvas))

        changed = np.argwhere(abs(image - 150.0).max(-1) > 15)
        np.testing.assert_allclose(changed.min(0), mask_pixels.min(0), atol=4)
        np.testing.assert_allclose(changed.max(0), mask_pixels.max(0), atol=4)


@pytest.mark.parametrize("size", [(32, 416), 416, (416.0, 416.0)])
def test_invalid_size_is_rejected(size):
    with pytest.raises(ValueError, match="`size` must be"):
        synthetic_box_samples(1, size)
