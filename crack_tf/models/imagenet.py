"""Loads ImageNet weights from timm checkpoints.

Backbone layers are matched by name: each has its checkpoint key, with underscores for the dots.
"""

import re
from collections.abc import Mapping

import keras
import numpy as np
from keras import KerasTensor, layers

# Matches the layer names of the MobileNetV4 and ResNet-18 backbones.
BACKBONE_LAYER_PATTERN = re.compile(r"conv_stem$|blocks_\d+_\d+|conv1$|layer\d+_\d+_")
BATCH_NORM_SUFFIXES = ("weight", "bias", "running_mean", "running_var")


def imagenet_normalization(image: KerasTensor) -> KerasTensor:
    """Standardizes values from 0 to 255 by ImageNet's channel-averaged mean and deviation."""
    return layers.Rescaling(1 / 57.6, offset=-1.99, name="standardise")(image)


def load_imagenet_weights(model: keras.Model, repository: str) -> None:
    """Downloads a checkpoint from Hugging Face and loads it into the backbone, in place.

    Args:
        model: A model built on `mobilenet_features`, `deep_features` or `resnet18_features`.
        repository: The `IMAGENET_REPOSITORY` of the backbone's module.

    Raises:
        ValueError: If `model` has no backbone layers, or if the checkpoint has no weights of the
            right shape for one of them. No weights are modified in that case.

    Example:
        >>> load_imagenet_weights(fast_unet(), mobilenet.IMAGENET_REPOSITORY)
    """
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    convs = [
        layer
        for layer in model.layers
        if hasattr(layer, "kernel") and BACKBONE_LAYER_PATTERN.match(layer.name)
    ]
    if not convs:
        raise ValueError(
            f"Model {model.name!r} has no backbone layers to load {repository} into. Expected "
            f"top-level convolutions with names that match {BACKBONE_LAYER_PATTERN.pattern!r}."
        )
    checkpoint = load_file(hf_hub_download(repository, "model.safetensors"))
    arrays = {key.replace(".", "_"): array for key, array in checkpoint.items()}

    weights_by_layer = {}
    for conv in convs:
        weights_by_layer[conv] = _find_kernel(conv, arrays)
        weights_by_layer[model.get_layer(f"{conv.name}_bn")] = _find_batch_norm(conv.name, arrays)
    unmatched_names = [
        layer.name
        for layer, weights in weights_by_layer.items()
        if [array.shape for array in weights] != [tuple(weight.shape) for weight in layer.weights]
    ]
    if unmatched_names:
        raise ValueError(
            f"Checkpoint {repository} has no weights of the expected shape for "
            f"{len(unmatched_names)} backbone layers of model {model.name!r}, starting with "
            f"{unmatched_names[:5]}."
        )
    for layer, weights in weights_by_layer.items():
        layer.set_weights(weights)


def _find_kernel(conv: keras.Layer, arrays: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """Returns the weights of `conv` in Keras's layout, or an empty list if they are missing."""
    axes = (2, 3, 0, 1) if isinstance(conv, layers.DepthwiseConv2D) else (2, 3, 1, 0)
    for key in (f"{conv.name}_weight", f"{conv.name}_conv_weight"):
        if key in arrays:
            return [arrays[key].transpose(axes)]
    return []


def _find_batch_norm(conv_name: str, arrays: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """Returns the weights of the batch normalization after a convolution, or an empty list."""
    # In timm it is a child module in MobileNet's blocks, and a sibling module elsewhere.
    sibling_name = re.sub("conv(?=[12]$)", "bn", conv_name)
    sibling_name = sibling_name.replace("downsample_0", "downsample_1").replace("conv_stem", "bn1")
    for prefix in (f"{conv_name}_bn", f"{conv_name}_bn1", sibling_name):
        keys = [f"{prefix}_{suffix}" for suffix in BATCH_NORM_SUFFIXES]
        if all(key in arrays for key in keys):
            return [arrays[key] for key in keys]
    return []
