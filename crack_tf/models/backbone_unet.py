"""A U-Net decoder on a `keras.applications` or KerasHub backbone."""

import importlib
import math
from collections.abc import Callable, Sequence

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from crack_tf.layers import ResizeLike
from crack_tf.models.blocks import DYNAMIC_RGB_SHAPE, InputShape, conv_bn, image_input
from crack_tf.models.graph import find_cut_tensors, get_nodes
from crack_tf.models.registry import register_model
from crack_tf.models.segmentation_head import (
    resolve_class_names,
    segmentation_logits,
    segmentation_probabilities,
)

# The input size at which the strides of a backbone with a dynamic input size are measured.
REFERENCE_SIDE_PX = 512
# A Vision Transformer's class token and register tokens, which precede its patch tokens.
MAX_PREFIX_TOKENS = 8


@register_model("segmenter")
def backbone_unet(
    backbone: str | keras.Model = "MobileNetV2",
    *,
    imagenet: bool = False,
    preprocess_input: Callable | None = None,
    decoder_channels: Sequence[int] = (16, 32, 64, 128, 256),
    num_classes: int | None = None,
    class_names: Sequence[str] | None = None,
    input_shape: InputShape | None = None,
) -> keras.Model:
    """Builds a U-Net whose encoder is a `keras.applications` or KerasHub image backbone.

    The skip connections are the backbone's last features at each stride. A Vision Transformer has
    only one stride, so its patch tokens are decoded without skip connections.

    Args:
        backbone: A name in `keras.applications`, such as `"ResNet50"`, or a Functional model with
            one image input, such as a KerasHub backbone. A model's weights are shared.
        imagenet: Whether to download ImageNet weights for a backbone given by name.
        preprocess_input: The backbone's mapping from RGB, 0 to 255, to its input, such as
            `keras.applications.resnet.preprocess_input` or a KerasHub `ImageConverter`. It is
            required for a model, and defaults to the right one for a name. It must be affine in a
            pixel's channels. It is stored as a frozen 1×1 convolution, without any resizing, so
            the saved model contains no Python code.
        decoder_channels: The decoder's channels at strides 2, 4, 8 and so on. The last value also
            applies to any larger strides.
        num_classes: The output channels. 1, the default, is a sigmoid crack probability. More are
            a softmax in which channel 0 is the background.
        class_names: The name of each channel, such as `["background", "crack", "spalling"]`.
            `inspect` and `export` use the channel named `"crack"`.
        input_shape: `(height, width, channels)`. Defaults to the backbone's, or to any size.

    Returns:
        A model from `(batch, height, width, 3)` RGB, from 0 to 255, to
        `(batch, height, width, num_classes)` probabilities. Its encoder is the layer `"backbone"`.

    Example:
        >>> model = backbone_unet("ResNet50", imagenet=True)
        >>> model.get_layer("backbone").trainable = False
        >>> model.compile("adam", crack_tf.losses.FocalDice())
    """
    class_names = resolve_class_names(num_classes, class_names)
    if isinstance(backbone, str):
        image = image_input(input_shape or DYNAMIC_RGB_SHAPE)
        backbone, default_preprocess = _create_application(backbone, imagenet, image.shape[1:])
        preprocess_input = preprocess_input or default_preprocess
    else:
        _validate_backbone(backbone, imagenet)
        image = image_input(input_shape or backbone.inputs[0].shape[1:])
    if preprocess_input is None:
        raise ValueError(
            f"`preprocess_input` is required when `backbone` is a model, because {backbone.name!r} "
            "does not store its input range. Pass the backbone's `preprocess_input` function or "
            "`ImageConverter`, or `lambda x: x` if it takes RGB from 0 to 255."
        )

    if len(backbone.outputs[-1].shape) == 3 and not _get_pyramid_features(backbone):
        backbone = _wrap_token_backbone(backbone, image.shape[1:])
    features_by_level = _select_features(backbone, image.shape[1:])
    encoder = keras.Model(backbone.inputs[0], list(features_by_level.values()), name="backbone")
    encoder_outputs = keras.tree.flatten(encoder(affine_preprocessing(image, preprocess_input)))
    skips = dict(zip(features_by_level, encoder_outputs, strict=True))

    # Level n has the stride 2**n.
    bottleneck_level = max(skips)
    x = skips[bottleneck_level]
    for level in reversed(range(1, bottleneck_level)):
        channels = decoder_channels[min(level, len(decoder_channels)) - 1]
        x = decoder_block(x, skips.get(level), channels, f"decoder_{level}")

    logits = segmentation_logits(x, len(class_names), kernel_size=3)
    logits = ResizeLike(name="full_size")([logits, image])
    return keras.Model(image, segmentation_probabilities(logits, class_names), name="backbone_unet")


def decoder_block(
    x: KerasTensor, skip: KerasTensor | None, channels: int, name: str
) -> KerasTensor:
    """Upsamples `x`, concatenates `skip` with it if given, and applies two 3×3 convolutions."""
    x = conv_bn(x, channels, 1, f"{name}_reduce")
    if skip is None:
        x = layers.UpSampling2D(name=f"{name}_up")(x)
    else:
        # In a backbone with unpadded convolutions, the ratio of the sizes is not exactly 2.
        x = ResizeLike(name=f"{name}_up")([x, skip])
        x = layers.Concatenate(name=f"{name}_concatenate")([x, skip])
    x = conv_bn(x, channels, 3, f"{name}_conv_1")
    return conv_bn(x, channels, 3, f"{name}_conv_2")


def affine_preprocessing(image: KerasTensor, preprocess_input: Callable) -> KerasTensor:
    """Applies a frozen 1×1 convolution that is equivalent to the affine `preprocess_input`."""
    channels = image.shape[-1]

    def preprocess_color(color: np.ndarray) -> np.ndarray:
        uniform_image = np.full((1, 32, 32, channels), color, "float32")
        (output,) = ops.convert_to_numpy(ops.cast(preprocess_input(uniform_image), "float32"))
        return output[output.shape[0] // 2, output.shape[1] // 2]

    # Black gives the bias, and each primary color gives one row of the kernel.
    bias = preprocess_color(np.zeros(channels))
    kernel = np.stack([preprocess_color(color) - bias for color in 255 * np.eye(channels)]) / 255

    test_color = np.linspace(50, 200, channels)
    actual, expected = preprocess_color(test_color), test_color @ kernel + bias
    if not np.allclose(actual, expected, atol=0.01 * 255 * np.abs(kernel).max()):
        raise ValueError(
            "`preprocess_input` must be affine in a pixel's channels. For the color "
            f"{test_color}, expected {expected}. Received: {actual}"
        )
    conv = layers.Conv2D(len(bias), 1, trainable=False, name="preprocessing")
    preprocessed = conv(image)
    conv.set_weights([kernel[None, None], bias])
    return preprocessed


def _create_application(
    name: str, imagenet: bool, input_shape: InputShape
) -> tuple[keras.Model, Callable]:
    """Returns the `keras.applications` model called `name`, and its `preprocess_input`."""
    names = [name for name in dir(keras.applications) if name[0].isupper()]
    if name not in names:
        raise ValueError(
            f"`backbone` must be a Keras model or one of {names}. Received: backbone={name!r}"
        )
    builder = getattr(keras.applications, name)
    weights = "imagenet" if imagenet else None
    backbone = builder(include_top=False, weights=weights, input_shape=tuple(input_shape))
    return backbone, importlib.import_module(builder.__module__).preprocess_input


def _validate_backbone(backbone: keras.Model, imagenet: bool) -> None:
    input_shapes = [tensor.shape for tensor in getattr(backbone, "inputs", None) or []]
    if [len(shape) for shape in input_shapes] != [4] or isinstance(backbone, keras.Sequential):
        raise ValueError(
            "`backbone` must be a name or a Functional model with one (batch, height, width, "
            f"channels) input. Received: {type(backbone).__name__} with input shapes {input_shapes}"
        )
    if imagenet:
        raise ValueError(
            "`imagenet=True` requires `backbone` to be a name; a model keeps its own weights. "
            f"Received: backbone={backbone.name!r}"
        )


def _select_features(backbone: keras.Model, input_shape: InputShape) -> dict[int, KerasTensor]:
    """Returns the backbone's last 4D features at each level, where the stride is 2**level."""
    height, width, channels = input_shape
    candidates = _get_pyramid_features(backbone) or _list_feature_tensors(backbone)

    reference_shape = (1, height or REFERENCE_SIDE_PX, width or REFERENCE_SIDE_PX, channels)
    reference_input = keras.Input(batch_shape=reference_shape)
    reference_outputs = keras.tree.flatten(
        keras.Model(backbone.inputs[0], candidates)(reference_input)
    )
    features_by_level = {}
    for candidate, reference_output in zip(candidates, reference_outputs, strict=True):
        feature_height = reference_output.shape[1]
        if feature_height and feature_height > 1:  # A height of 1 is global pooling.
            features_by_level[round(math.log2(reference_shape[1] / feature_height))] = candidate
    features_by_level = {level: x for level, x in sorted(features_by_level.items()) if level > 0}
    if not features_by_level:
        raise ValueError(
            f"Backbone {backbone.name!r} must have (batch, height, width, channels) features at a "
            f"stride of 2 or more. Received: output_shape={backbone.output_shape}"
        )
    return features_by_level


def _get_pyramid_features(backbone: keras.Model) -> list[KerasTensor]:
    """Returns the 4D features that a KerasHub backbone declares, if any."""
    pyramid = keras.tree.flatten(getattr(backbone, "pyramid_outputs", None) or [])
    return [tensor for tensor in pyramid if len(tensor.shape) == 4]


def _wrap_token_backbone(backbone: keras.Model, input_shape: InputShape) -> keras.Model:
    """Returns a model that outputs the patch tokens of `backbone` as 4D features."""
    # The backbone stays one nested model: KerasHub's ViT layers cannot be deserialized separately.
    image = keras.Input(input_shape)
    tokens = keras.tree.flatten(backbone(image))[-1]
    return keras.Model(image, _reshape_patch_tokens(tokens, input_shape[0], input_shape[1]))


def _list_feature_tensors(backbone: keras.Model) -> list[KerasTensor]:
    """Returns the 4D tensors in `backbone`, in ascending order of suitability as skips."""
    tensors = [
        tensor
        for node in get_nodes(backbone)
        for tensor in node.output_tensors
        # Padding and cropping prepare the input of the next stride.
        if not isinstance(node.operation, layers.ZeroPadding2D | layers.Cropping2D)
        and len(tensor.shape) == 4
    ]
    # The output of a block is preferable to a tensor in one branch of the next block.
    cut_ids = set(map(id, find_cut_tensors(backbone)))
    return sorted(tensors, key=lambda tensor: id(tensor) in cut_ids)


def _reshape_patch_tokens(
    tokens: KerasTensor, height: int | None, width: int | None
) -> KerasTensor:
    """Reshapes a Vision Transformer's `(batch, tokens, channels)` output to a grid of patches."""
    _, token_count, channels = tokens.shape
    if token_count and height and width:
        for patch_px in range(1, min(height, width) + 1):
            rows, columns = height // patch_px, width // patch_px
            prefix_count = token_count - rows * columns
            if 0 <= prefix_count <= MAX_PREFIX_TOKENS:
                patch_tokens = layers.Cropping1D((prefix_count, 0), name="patch_tokens")(tokens)
                return layers.Reshape((rows, columns, channels), name="patch_grid")(patch_tokens)
    raise ValueError(
        "A backbone that outputs tokens must have a fixed image size and one token per square "
        f"patch. Received: output_shape={tokens.shape}, image size=({height}, {width})"
    )
