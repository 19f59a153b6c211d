import keras
import numpy as np
import onnx
import pytest
from keras import layers

from crack_tf.inference.onnx_conversion import convert_model
from crack_tf.inference.onnx_runtime import create_session
from crack_tf.layers import CropLike

INPUT_SHAPE = (1, None, None, 3)


def convert_and_compare(model, size, is_aligned=False):
    """Asserts that the graph agrees with Keras on an image of `size`, and returns its nodes."""
    graph = convert_model(model, INPUT_SHAPE, is_aligned)
    images = np.random.default_rng(1).integers(0, 256, (1, *size, 3), np.uint8)
    (output,) = create_session(graph).run(None, {"images": images})
    np.testing.assert_allclose(output, model(images.astype("float32")), atol=1e-4)
    return onnx.load_from_string(graph).graph.node


@pytest.mark.parametrize(("scale", "is_fused"), [(0.01, True), ([0.01, 0.02, 0.03], False)])
def test_input_layout_is_fused_only_for_scalar_scaling(scale, is_fused):
    image = keras.Input(INPUT_SHAPE[1:])
    padded = layers.ZeroPadding2D(((1, 0), (2, 1)))(layers.Rescaling(scale, -1.5)(image))
    model = keras.Model(image, layers.Conv2D(4, (3, 5), strides=(1, 2))(padded))

    op_types = [node.op_type for node in convert_and_compare(model, (31, 50))]

    assert ("Transpose" not in op_types[: op_types.index("Conv")]) == is_fused


@pytest.mark.parametrize(("stride", "keeps_crop"), [(32, False), (64, True)])
def test_aligned_graph_omits_only_redundant_crops(stride, keeps_crop):
    image = keras.Input(INPUT_SHAPE[1:])
    coarse = layers.Conv2D(1, 1, strides=stride)(layers.Rescaling(1 / 255)(image))
    model = keras.Model(image, CropLike()([layers.UpSampling2D(stride)(coarse), image]))

    nodes = convert_and_compare(model, (32, 288), is_aligned=True)

    assert any(node.op_type == "Slice" for node in nodes) == keeps_crop
    (resize,) = (node for node in nodes if node.op_type == "Resize")
    assert len(resize.input) == 3  # Scales, and no sizes.
