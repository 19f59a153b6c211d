"""YOLOv3, with the additions of Yang et al. (CSDI-YOLO) for detecting concrete defects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
from keras import KerasTensor, layers

from crack_tf.class_names import DEFECT_CLASS_NAMES
from crack_tf.layers import CropLike, LaplacianSharpen, YoloGrids
from crack_tf.layers.grids import ANCHORS_PER_CELL, BOX_COLUMN_COUNT
from crack_tf.models import mobilenet, resnet18
from crack_tf.models.blocks import image_input
from crack_tf.models.darknet import darknet_features, leaky_conv, load_darknet_weights
from crack_tf.models.imagenet import load_imagenet_weights
from crack_tf.models.registry import get_preset, register_model
from crack_tf.models.saving import list_pretrained_models, load_model

# YOLOv3's (width, height) anchors, from COCO at 416 px.
COCO_ANCHORS = [
    (10, 13), (16, 30), (33, 23), (30, 61), (62, 45), (59, 119), (116, 90), (156, 198), (373, 326)
]  # fmt: skip
OBJECTNESS_BIAS = -6  # Almost all rows are negatives, so the initial objectness is about 0.002.


@dataclass(frozen=True)
class Preset:
    """A backbone, with the defaults of the `yolov3` arguments `width` and `input_px`."""

    backbone: Callable[[KerasTensor], list[KerasTensor]]
    imagenet_repository: str | None
    width: float
    input_px: int


PRESETS = {
    "paper": Preset(darknet_features, None, width=1.0, input_px=416),
    "resnet": Preset(resnet18.resnet18_features, resnet18.IMAGENET_REPOSITORY, 0.25, 416),
    "mobilenet": Preset(mobilenet.deep_features, mobilenet.IMAGENET_REPOSITORY, 0.1875, 416),
    "tiny": Preset(mobilenet.deep_features, mobilenet.IMAGENET_REPOSITORY, 0.125, 256),
}


@register_model("detector", PRESETS)
def yolov3(
    preset: str = "paper",
    *,
    class_names: Sequence[str] = DEFECT_CLASS_NAMES,
    anchors: Sequence[Sequence[float]] | None = None,
    width: float | None = None,
    input_px: int | None = None,
    sharpen: bool = True,
    reach: float = 1.0,
    backbone_from: str | Path | None = None,
) -> keras.Model:
    """Builds the detector of Yang et al.

    Differences from the paper:

    - It sharpens an image before resizing it. Here a layer in the model sharpens it afterward.
    - Its transfer learning sets the head's weights to 0, which blocks the gradient. Here the head
      is initialized randomly, with an objectness near 0.

    Args:
        preset: `"paper"` for Darknet-53, or, for a CPU, `"resnet"`, `"mobilenet"` or `"tiny"`.
        class_names: The classes to detect. They are saved with the model, as are the anchors.
        anchors: Nine `(width, height)` pairs in pixels, from small to large, as returned by
            `data.kmeans_anchors`. Defaults to `COCO_ANCHORS`, scaled to `input_px`.
        width: The head's channels as a fraction of YOLOv3's. Defaults to the preset's.
        input_px: The side of the square that images are resized to fit. Defaults to the preset's.
        sharpen: Whether the first layer is `LaplacianSharpen`.
        reach: See `layers.YoloGrids`. With 2, each box is assigned to four cells.
        backbone_from: The backbone's initial weights: `"imagenet"`, which downloads them; a
            detector's name or `.keras` file; or the path of Darknet's `darknet53.conv.74`.

    Returns:
        A model from `(batch, height, width, 3)` RGB, from 0 to 255 and of any size, to the
        `(batch, rows, 5 + classes + 5)` output of `layers.YoloGrids`.

    Example:
        >>> model = yolov3("tiny", class_names=["spalling"], backbone_from="yolov3")
        >>> model.compile("adam", crack_tf.losses.Yolo())

    References:
        Yang Kui, Wang Danni, Tang Shuang, Li Yan and Liu Gang,
        "基于改进YOLO算法的混凝土表观病害识别方法" (A method for identifying concrete surface
        defects based on an improved YOLO algorithm).

        Redmon and Farhadi, "YOLOv3: An Incremental Improvement", 2018.
    """
    config = get_preset(PRESETS, preset)
    input_px = input_px or config.input_px
    if anchors is None:
        anchors = np.multiply(COCO_ANCHORS, input_px / 416).tolist()

    image = image_input()
    x = LaplacianSharpen(name="sharpen")(image) if sharpen else image
    features = config.backbone(x)
    grids = head(features[-3:], len(class_names), width or config.width)
    rows = YoloGrids(class_names, anchors, input_px, reach, name="rows")(grids)
    model = keras.Model(image, rows, name="yolov3")

    if backbone_from == "imagenet":
        if not config.imagenet_repository:
            raise ValueError(
                f"backbone_from='imagenet' is not available for preset={preset!r}. "
                "Pass the path of darknet53.conv.74 instead."
            )
        load_imagenet_weights(model, config.imagenet_repository)
    elif backbone_from in list_pretrained_models() or str(backbone_from).endswith(".keras"):
        copy_backbone(load_model(str(backbone_from)), model)
    elif backbone_from:
        load_darknet_weights(model, backbone_from)
    return model


def head(features: list[KerasTensor], num_classes: int, width: float = 1.0) -> list[KerasTensor]:
    """Applies YOLOv3's feature pyramid and prediction layers.

    Args:
        features: The backbone's features at strides 8, 16 and 32.
        num_classes: The number of classes.
        width: The channels as a fraction of YOLOv3's.

    Returns:
        A `(batch, height, width, 3 * (5 + num_classes))` grid for each of `features`.
    """
    features_8, features_16, features_32 = features
    filters = max(round(128 * width), 1)
    x, grid_32 = detection_block(features_32, 4 * filters, num_classes, "head_32")
    x = route_block(x, features_16, 2 * filters, "head_16")
    x, grid_16 = detection_block(x, 2 * filters, num_classes, "head_16")
    x = route_block(x, features_8, filters, "head_8")
    _, grid_8 = detection_block(x, filters, num_classes, "head_8")
    return [grid_8, grid_16, grid_32]


def detection_block(
    x: KerasTensor, filters: int, num_classes: int, name: str
) -> tuple[KerasTensor, KerasTensor]:
    """Applies three pairs of 1×1 and 3×3 convolutions. Returns the last 1×1 output and the grid."""
    for index in range(3):
        route = leaky_conv(x, filters, 1, f"{name}_{index}_narrow")
        x = leaky_conv(route, 2 * filters, 3, f"{name}_{index}_widen")
    return route, prediction_conv(x, num_classes, f"{name}_grid")


def route_block(x: KerasTensor, skip: KerasTensor, filters: int, name: str) -> KerasTensor:
    """Reduces `x` to `filters` channels, upsamples it by 2 and concatenates `skip` with it."""
    x = leaky_conv(x, filters, 1, f"{name}_below")
    x = layers.UpSampling2D(name=f"{name}_up")(x)
    x = CropLike(name=f"{name}_crop")([x, skip])
    return layers.Concatenate(name=f"{name}_join")([x, skip])


def prediction_conv(x: KerasTensor, num_classes: int, name: str) -> KerasTensor:
    """Predicts a box, an objectness logit and class logits for each anchor of each cell."""
    conv = layers.Conv2D(
        ANCHORS_PER_CELL * (BOX_COLUMN_COUNT + num_classes),
        1,
        kernel_initializer=keras.initializers.RandomNormal(stddev=0.01),
        name=name,
    )
    grid = conv(x)
    anchor_bias = [0, 0, 0, 0, OBJECTNESS_BIAS] + [0] * num_classes
    conv.bias.assign(np.tile(anchor_bias, ANCHORS_PER_CELL))
    return grid


def copy_backbone(source: keras.Model, model: keras.Model) -> None:
    """Copies the backbone weights of `source` into `model`, whose head is left unchanged."""
    source_weights = {layer.name: layer.get_weights() for layer in source.layers}
    backbone_layers = [
        layer for layer in model.layers if layer.weights and not layer.name.startswith("head_")
    ]
    missing_names = [layer.name for layer in backbone_layers if layer.name not in source_weights]
    if missing_names:
        raise ValueError(
            f"Model {source.name!r} has a different backbone than this preset: it lacks "
            f"{len(missing_names)} layers, starting with {missing_names[0]!r}."
        )
    for layer in backbone_layers:
        layer.set_weights(source_weights[layer.name])
