import keras
import numpy as np
import pytest
from drawing import build_threshold_segmenter, create_cracked_image

from crack_tf.inference.segmenter import Segmenter


@pytest.mark.parametrize("input_px", [None, 128])
def test_output_has_size_of_image(input_px):
    segmenter = Segmenter(build_threshold_segmenter(size=input_px))

    for size in [(1, 1), (31, 500), (227, 227), (45, 1024), (45, 1025)]:
        image, mask = create_cracked_image(size, row=0)
        assert np.array_equal(segmenter(image), 255 * mask)


def test_model_with_global_pooling_receives_256_px_tiles():
    layers = [keras.layers.GroupNormalization(1), keras.layers.Conv2D(1, 1, activation="sigmoid")]
    segmenter = Segmenter(keras.Sequential([keras.Input((None, None, 3)), *layers]))
    image = create_cracked_image((256, 900))[0]
    before = segmenter(image)

    image[:, 800:] = 0

    assert np.array_equal(segmenter(image)[:, :500], before[:, :500])
    assert not np.array_equal(segmenter(image)[:, 700:800], before[:, 700:800])


@pytest.mark.parametrize("runtime", ["onnx", "tensorflow"])
def test_nan_output_raises_instead_of_returning_empty_mask(runtime):
    with pytest.raises(ValueError, match="nan"):
        Segmenter(build_threshold_segmenter(np.nan), runtime)(create_cracked_image()[0])


def test_memoized_instance_is_replaced_when_weights_change():
    model = build_threshold_segmenter()
    segmenter = Segmenter.get_cached(model)
    assert Segmenter.get_cached(model) is segmenter

    model.set_weights(build_threshold_segmenter(darker_than=0).get_weights())

    assert not Segmenter.get_cached(model)(create_cracked_image()[0]).any()
