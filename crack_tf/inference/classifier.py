"""Sliding-window inference with a patch classifier, and class activation maps (CAM)."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import keras
import numpy as np
from scipy import ndimage, special

from crack_tf.class_names import CRACK
from crack_tf.image.tiling import MAX_SINGLE_PATCH_PX, PATCH_PX, get_patch_bounds
from crack_tf.inference.model_source import ModelSource
from crack_tf.inference.network import Network, NetworkSpec
from crack_tf.inference.predictor import Predictor
from crack_tf.inference.served_model import is_url
from crack_tf.models.registry import class_names, get_task

BATCH_SIZE = 8
MAX_PATCH_PX = MAX_SINGLE_PATCH_PX
HEAT_MAP_CELL_PX = 8
# From each of these patch counts, a crack must appear in one more adjacent patch.
NEIGHBOR_PATCH_COUNTS = (7, 49)


class PatchScan(NamedTuple):
    """A classifier's outputs for the patches of one image.

    Attributes:
        probabilities: `(rows, columns, classes)` array.
        heat_map: Each patch's class activation map times its crack probability, with one element
            per `HEAT_MAP_CELL_PX` pixels on each axis.
    """

    probabilities: np.ndarray
    heat_map: np.ndarray


class Classifier(Predictor):
    """Predicts the class probabilities and the class activation maps of patches.

    Attributes:
        class_names: In the order of the probabilities.
        crack: Index of the crack class.

    Example:
        >>> (scan,) = Classifier("squeezenet").scan([image])
    """

    task = "classifier"
    network: Network

    def __init__(self, model: ModelSource, runtime: str | None = None) -> None:
        if is_url(model):
            raise ValueError(
                "A served classifier returns no patch probabilities; call it with "
                f"`crack_tf.serving.Client.predict`. Received: model={model!r}"
            )
        super().__init__(model, runtime)
        self.class_names: list[str] = self.network.metadata["class_names"]
        self.crack_index = self.class_names.index(CRACK)
        self._input_size = self.network.metadata["input_size"]

    @classmethod
    def build_spec(cls, model: keras.Model) -> NetworkSpec:
        cls.validate_task(get_task(model), model.name)
        names = class_names(model)
        if CRACK not in names:
            raise ValueError(f"{model.name} must have a class named {CRACK!r}. Received: {names}")
        _, height, width, _ = model.input_shape
        metadata = {"class_names": names, "input_size": [height, width] if height else None}
        return NetworkSpec(_add_logit_maps(model), (None, height, width, 3), metadata)

    def __call__(self, patches: Sequence[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
        """Classifies uint8 RGB patches, whose sizes may differ.

        Returns:
            `(patches, classes)` probabilities, and each patch's class activation map. A map ranges
            from 0, where another class has a higher logit than the crack class, to 1.
        """
        if self._input_size:
            patches = [cv2.resize(patch, self._input_size[::-1]) for patch in patches]
        probabilities = np.empty((len(patches), len(self.class_names)))
        activation_maps = [np.ones((1, 1), np.float32)] * len(patches)
        for indices in _batch_by_shape(patches):
            outputs = self.network(np.stack([patches[index] for index in indices]))
            probabilities[indices] = outputs["probabilities"]
            for index, logits in zip(indices, outputs.get("logit_maps", []), strict=False):
                activation_maps[index] = self._compute_activation_map(logits)
        if not np.isfinite(probabilities).all():
            raise ValueError(f"Classifier {self.name!r} returned NaN or infinite probabilities.")
        return probabilities, activation_maps

    def scan(self, images: Sequence[np.ndarray]) -> Iterator[PatchScan]:
        """Classifies the patches of each image at native resolution; images share batches."""
        patch_size = self._input_size or (PATCH_PX, PATCH_PX)
        grids = [list(map(_get_patch_slices, image.shape[:2], patch_size)) for image in images]
        patches = [
            image[window]
            for image, grid in zip(images, grids, strict=True)
            for window in itertools.product(*grid)
        ]
        predictions = zip(*self(patches), strict=True)

        for image, (rows, columns) in zip(images, grids, strict=True):
            heat_map_shape = [math.ceil(side / HEAT_MAP_CELL_PX) for side in image.shape[:2]]
            heat_map = np.zeros(heat_map_shape, np.float32)
            probabilities = []
            for window in itertools.product(rows, columns):
                patch_probabilities, activation_map = next(predictions)
                probabilities.append(patch_probabilities)
                cells = heat_map[tuple(map(_convert_to_cells, window))]
                resized = _resize_activation_map(activation_map, cells.shape)
                np.maximum(cells, patch_probabilities[self.crack_index] * resized, out=cells)
            yield PatchScan(np.reshape(probabilities, (len(rows), len(columns), -1)), heat_map)

    def _compute_activation_map(self, logits: np.ndarray) -> np.ndarray:
        other_logits = np.delete(logits, self.crack_index, axis=-1)
        margin = logits[..., self.crack_index] - other_logits.max(axis=-1)
        return margin.clip(0) / max(margin.max(), 1e-6)


def aggregate_patch_probabilities(probabilities: np.ndarray) -> float:
    """Reduces the `(rows, columns)` crack probabilities of an image's patches to one.

    The maximum would classify every large image as cracked, since one of hundreds of patches is a
    false positive. A crack, unlike a pore, continues into adjacent patches, so a rank filter first
    limits each patch to the probability that its neighbors support.
    """
    patch_count = probabilities.size
    if patch_count == 1:
        return probabilities.item()
    neighbor_count = sum(patch_count >= count for count in NEIGHBOR_PATCH_COUNTS)
    support = ndimage.rank_filter(probabilities, -1 - neighbor_count, size=3, mode="constant")
    maximum = np.minimum(probabilities, support).max()
    # Multiple-comparison correction: the odds are divided by the square root of the patch count.
    return float(special.expit(special.logit(maximum) - 0.5 * math.log(patch_count)))


def _batch_by_shape(patches: Sequence[np.ndarray]) -> Iterator[list[int]]:
    """Yields the indices of up to `BATCH_SIZE` patches that have the same shape."""
    indices_by_shape = defaultdict(list)
    for index, patch in enumerate(patches):
        indices_by_shape[patch.shape].append(index)
    for indices in indices_by_shape.values():
        yield from map(list, itertools.batched(indices, BATCH_SIZE, strict=False))


def _get_patch_slices(length: int, patch_px: int) -> list[slice]:
    starts, patch_length = get_patch_bounds(length, patch_px)
    return [slice(start, start + int(patch_length)) for start in starts.tolist()]


def _convert_to_cells(pixels: slice) -> slice:
    return slice(pixels.start // HEAT_MAP_CELL_PX, math.ceil(pixels.stop / HEAT_MAP_CELL_PX))


def _resize_activation_map(activation_map: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    # With "valid" pooling, the map ends half a cell short of the patch's edges.
    padded = np.pad(activation_map.repeat(2, axis=0).repeat(2, axis=1), 1, "edge")
    # Bilinear downscaling by a large factor would skip a thin crack.
    interpolation = cv2.INTER_AREA if padded.shape[0] > 2 * shape[0] else cv2.INTER_LINEAR
    return cv2.resize(padded, shape[::-1], interpolation=interpolation)


def _add_logit_maps(model: keras.Model) -> keras.Model:
    """Adds the per-position logits as an output, if the model ends in global average pooling."""
    outputs = {"probabilities": model.outputs[0]}
    if isinstance(model.layers[-2], keras.layers.GlobalAveragePooling2D):
        outputs["logit_maps"] = model.layers[-2].input
    return keras.Model(model.inputs[0], outputs, name=model.name)
