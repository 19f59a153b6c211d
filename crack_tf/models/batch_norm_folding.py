"""Batch normalization folding, which speeds up inference."""

from collections import Counter

import keras
import numpy as np
from keras import layers

from crack_tf.models.graph import count_consumers, get_nodes


def fold_batch_norm(model: keras.Model) -> keras.Model:
    """Merges each batch normalization into the bias-free, linear convolution that precedes it.

    Args:
        model: Any model; it is not modified. Only the top-level layers of a Functional model are
            folded.

    Returns:
        A model with the same inference outputs, which shares all other layers with `model`, or
        `model` itself if it has nothing to fold.

    Example:
        >>> folded = fold_batch_norm(crack_tf.load_pretrained("fast_unet"))
    """
    if not hasattr(model, "operations") or isinstance(model, keras.Sequential):
        return model
    batch_norms = _find_foldable_pairs(model)
    if not batch_norms:
        return model
    folded_convs = {
        conv: type(conv).from_config(conv.get_config() | {"use_bias": True}) for conv in batch_norms
    }

    def call_layer(layer: keras.Layer, *args: object, **kwargs: object) -> object:
        return args[0] if layer in batch_norms.values() else layer(*args, **kwargs)

    folded_model = keras.models.clone_model(
        model, clone_function=lambda layer: folded_convs.get(layer, layer), call_function=call_layer
    )
    for conv, batch_norm in batch_norms.items():
        folded_convs[conv].set_weights(_compute_folded_weights(conv, batch_norm))
    return folded_model


def _find_foldable_pairs(model: keras.Model) -> dict[keras.Layer, keras.Layer]:
    """Maps each foldable convolution to the batch normalization that is its only consumer."""
    nodes = get_nodes(model)
    consumer_counts = count_consumers(model)
    call_counts = Counter(node.operation for node in nodes)
    unshared_nodes = [node for node in nodes if call_counts[node.operation] == 1]
    convs_by_output = {
        id(node.output_tensors[0]): node.operation
        for node in unshared_nodes
        if _is_foldable_conv(node.operation)
    }

    pairs = {}
    for node in unshared_nodes:
        if _is_foldable_batch_norm(node.operation):
            input_id = id(node.input_tensors[0])
            if input_id in convs_by_output and consumer_counts[input_id] == 1:
                pairs[convs_by_output[input_id]] = node.operation
    return pairs


def _compute_folded_weights(conv: keras.Layer, batch_norm: keras.Layer) -> list[np.ndarray]:
    (kernel,) = conv.get_weights()
    gamma, beta, mean, variance = batch_norm.get_weights()
    scale = gamma / np.sqrt(variance + batch_norm.epsilon)
    # A depthwise kernel's output channels span its last two axes.
    is_depthwise = isinstance(conv, layers.DepthwiseConv2D)
    kernel_scale = scale.reshape(kernel.shape[2:]) if is_depthwise else scale
    return [kernel * kernel_scale, beta - mean * scale]


def _is_foldable_conv(layer: keras.Layer) -> bool:
    is_conv = type(layer) in (layers.Conv2D, layers.DepthwiseConv2D)
    return is_conv and not layer.use_bias and layer.activation is keras.activations.linear


def _is_foldable_batch_norm(layer: keras.Layer) -> bool:
    is_batch_norm = type(layer) is layers.BatchNormalization
    return is_batch_norm and layer.axis in (-1, 3) and layer.scale and layer.center
