import keras
import numpy as np
from keras import layers
from layer_references import assert_close, create_random_array, randomize_weights

from crack_tf.models import fold_batch_norm
from crack_tf.models.blocks import conv_bn

IMAGES = create_random_array(2, 6, 7, 3)


def get_batch_norm_names(model):
    return [layer.name for layer in model.layers if isinstance(layer, layers.BatchNormalization)]


def test_repeated_calls_fold_the_current_weights():
    image = keras.Input((None, None, 3))
    model = keras.Model(image, conv_bn(conv_bn(image, 4, 3, "regular"), None, 3, "depthwise"))
    first = fold_batch_norm(model)
    randomize_weights(model, IMAGES)

    second = fold_batch_norm(model)

    assert get_batch_norm_names(first) == get_batch_norm_names(second) == []
    assert get_batch_norm_names(model) == ["regular_bn", "depthwise_bn"]
    assert_close(second(IMAGES), model(IMAGES))
    assert not np.allclose(first(IMAGES), model(IMAGES))


def test_shared_convolutions_and_reused_outputs_are_not_folded():
    image = keras.Input((None, None, 3))
    shared_conv = layers.Conv2D(3, 1, use_bias=False)
    x = shared_conv(layers.BatchNormalization(name="after_shared")(shared_conv(image)))
    reused = layers.Conv2D(3, 1, use_bias=False)(x)
    x = reused + layers.BatchNormalization(name="after_reused")(reused)
    model = randomize_weights(keras.Model(image, conv_bn(x, 2, 1, "foldable")), IMAGES)

    folded = fold_batch_norm(model)

    assert get_batch_norm_names(folded) == ["after_shared", "after_reused"]
    assert_close(folded(IMAGES), model(IMAGES))
