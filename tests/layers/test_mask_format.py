import keras
import numpy as np
import pytest
import tensorflow as tf

from crack_tf.layers.mask_format import standardize_masks


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, 255, 51], [0, 1, 0.2]),
        ([0, 1, 0.2], [0, 1, 0.2]),
        ([-0.1, 1.1, 0.2], [0, 1, 0.2]),  # Bicubic overshoot.
        ([0, 2, 1], [0, 1, 1]),  # Class indices, with a one-channel model.
    ],
)
def test_binary_mask_is_scaled_to_unit_range(values, expected):
    labels, _ = standardize_masks(np.float32([values]), np.zeros((1, 3)))

    np.testing.assert_allclose(labels, np.reshape(expected, (1, 1, 3, 1)), rtol=1e-6)


def test_each_image_is_scaled_independently():
    masks = np.float32([[0, 1], [0, 255]]).reshape(2, 1, 2, 1)

    labels, _ = standardize_masks(masks, np.zeros_like(masks))

    assert np.ravel(labels).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("label_shape", "prediction_shape", "message"),
    [
        ((2, 30, 20), (2, 20, 30, 1), "height and width"),  # Transposed.
        ((20, 30), (2, 20, 30, 1), "batch size"),
        ((2, 20, 30, 3), (2, 20, 30, 1), "channels"),  # An RGB mask.
        ((20, 30, 3), (20, 30, 3), "Cannot identify the axes"),
        ((600,), (600,), "Cannot identify the axes"),
    ],
)
def test_incompatible_shapes_are_rejected(label_shape, prediction_shape, message):
    with pytest.raises(ValueError, match=message) as error:
        standardize_masks(np.zeros(label_shape), np.zeros(prediction_shape))

    assert f"y_true.shape={label_shape}, y_pred.shape={prediction_shape}" in str(error.value)


def test_target_class_id_out_of_range_is_rejected():
    with pytest.raises(ValueError, match=r"from 0 to 2.*target_class_ids=\[3\]"):
        standardize_masks(np.zeros((1, 4, 4)), np.zeros((1, 4, 4, 3)), target_class_ids=[3])


@pytest.mark.parametrize("invalid_id", [3, 255, -1])
def test_class_index_out_of_range_raises_in_a_graph_and_is_nan_under_xla(invalid_id):
    inputs = tf.constant([[[0.0, invalid_id]]]), keras.ops.zeros((1, 1, 2, 3))

    with tf.device("CPU"), pytest.raises(tf.errors.InvalidArgumentError, match="valid range"):
        tf.function(standardize_masks, autograph=False)(*inputs)
    labels, _ = tf.function(standardize_masks, autograph=False, jit_compile=True)(*inputs)

    assert np.isnan(labels).all()
