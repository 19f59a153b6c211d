from math import log

import keras
import numpy as np
import pytest

from crack_tf.losses import Dice, Focal, FocalCrossEntropy, FocalDice, FocalDiceCentreline

LABELS = np.array([1, 1, 0, 0], "float32").reshape(1, 2, 2, 1)
PREDICTIONS = np.array([0.9, 0.5, 0.2, 0.0], "float32").reshape(1, 2, 2, 1)
FOCAL = -(0.25 * (0.1**2 * log(0.9) + 0.5**2 * log(0.5)) + 0.75 * 0.2**2 * log(0.8)) / 4
LOSS_CLASSES = [Dice, Focal, FocalCrossEntropy, FocalDice, FocalDiceCentreline]
DICE = 1 - (2 * 1.4 + 1) / (2 + 1.6 + 1)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [(Focal(), FOCAL), (Dice(), DICE), (FocalDice(dice_weight=0.5), FOCAL + 0.5 * DICE)],
)
def test_loss_matches_manual_calculation(loss, expected):
    restored = keras.losses.deserialize(keras.losses.serialize(loss))

    assert float(loss(LABELS, PREDICTIONS)) == pytest.approx(expected, rel=1e-5)
    assert float(restored(LABELS[..., 0], PREDICTIONS)) == pytest.approx(expected, rel=1e-5)


def test_dice_is_the_mean_over_images():
    batch_loss = Dice()(np.concatenate([LABELS, LABELS]), np.concatenate([PREDICTIONS, LABELS]))

    assert float(batch_loss) == pytest.approx(DICE / 2)


def test_dice_penalizes_false_positives_on_crack_free_images():
    assert float(Dice()(0 * LABELS, 0 * LABELS)) == 0
    assert float(Dice()(0 * LABELS, LABELS)) == pytest.approx(2 / 3)


@pytest.mark.parametrize("loss", [Focal, Dice, FocalDice])
@pytest.mark.parametrize("dtype", [None, "mixed_float16"])
def test_half_precision_does_not_overflow(loss, dtype):
    ones = np.ones((1, 512, 512, 1), "float16")

    assert float(loss(dtype=dtype)(ones, ones)) == pytest.approx(0, abs=1e-6)
    assert 0.9 < float(loss(dtype=dtype)(ones, 0 * ones)) < 6


def test_focal_cross_entropy_is_the_sum_of_both_terms():
    label, prediction = (
        np.float32([1, 0]).reshape(1, 1, 2, 1),
        np.full((1, 1, 2, 1), 0.8, "float32"),
    )
    cross_entropy = -(np.log(0.8) + np.log(0.2)) / 2
    focal = -(0.25 * 0.2**2 * np.log(0.8) + 0.75 * 0.8**2 * np.log(0.2)) / 2

    assert float(FocalCrossEntropy()(label, prediction)) == pytest.approx(
        cross_entropy + focal, rel=1e-5
    )


def test_centerline_term_tolerates_width_and_penalizes_false_negatives_and_positives():
    label, false_positive = np.zeros((2, 1, 40, 100, 1), "float32")
    label[:, 10:15] = false_positive[:, 30] = 1
    ridge, dilated = np.zeros_like(label), np.zeros_like(label)
    ridge[:, 11:14] = dilated[:, 7:18] = 1

    def compute_centerline_term(prediction):
        return float(FocalDiceCentreline()(label, prediction) - FocalDice()(label, prediction))

    # The blurred label's rows have the values 19/25, 18/25 and 15/25, so its ridge is 300 px.
    assert [
        compute_centerline_term(prediction)
        for prediction in (ridge, dilated, 0 * label, label + false_positive)
    ] == pytest.approx([0, 0, 1 - 50 / 350, 1 - 650 / 700], abs=1e-4)


def create_random_batch(num_classes):
    """Returns `(2, 12, 14)` class indices and the matching softmax probabilities."""
    rng = np.random.default_rng(0)
    class_ids = rng.integers(0, num_classes, (2, 12, 14))
    return class_ids, rng.dirichlet(np.ones(num_classes), (2, 12, 14)).astype("float32")


@pytest.mark.parametrize("loss_class", LOSS_CLASSES)
def test_binary_mask_layouts_give_the_same_loss(loss_class):
    masks, softmax = create_random_batch(2)
    loss, sigmoid = loss_class(), softmax[..., 1:]
    expected = pytest.approx(float(loss(masks[..., None], sigmoid)), rel=1e-5)
    expected_first = pytest.approx(float(loss(masks[:1, ..., None], sigmoid[:1])), rel=1e-5)

    assert float(loss(255 * masks.astype("uint8")[..., None], sigmoid)) == expected
    assert float(loss(masks.astype(bool), sigmoid)) == expected
    assert float(loss(masks, sigmoid[..., 0])) == expected
    assert float(loss(255 * masks, softmax)) == expected
    assert float(loss(masks[0], sigmoid[0, ..., 0])) == expected_first
    assert float(loss(masks[0], sigmoid[0])) == expected_first


@pytest.mark.parametrize("loss_class", LOSS_CLASSES)
def test_multi_class_loss_is_the_mean_of_the_foreground_losses(loss_class):
    class_ids, probabilities = create_random_batch(3)
    loss = loss_class()
    loss_1, loss_2 = (float(loss(class_ids == c, probabilities[..., c, None])) for c in (1, 2))
    only_class_2 = loss_class.from_config(loss_class(target_class_ids=[2]).get_config())

    for labels in (class_ids, class_ids[..., None], np.eye(3)[class_ids]):
        assert float(loss(labels, probabilities)) == pytest.approx((loss_1 + loss_2) / 2, rel=1e-5)
        assert float(only_class_2(labels, probabilities)) == pytest.approx(loss_2, rel=1e-5)


def test_fit_on_0_255_masks_without_a_channel_axis_matches_fit_on_0_1_masks():
    masks, _ = create_random_batch(2)
    images = masks[..., None].repeat(3, axis=3).astype("float32")

    def fit_kernel(labels):
        head = keras.layers.Conv2D(1, 1, activation="sigmoid", kernel_initializer="zeros")
        model = keras.Sequential([keras.Input((None, None, 3)), head])
        model.compile("sgd", FocalDice(), jit_compile=True)
        model.fit(images, labels, epochs=2, shuffle=False, verbose=0)
        return head.kernel.numpy()

    expected = fit_kernel(masks[..., None].astype("float32"))

    assert expected.min() > 0
    np.testing.assert_allclose(fit_kernel(255 * masks.astype("uint8")), expected, rtol=1e-5)
