"""Images with masks, cut into tiles in row-major order, for validation."""

from collections.abc import Sequence

import cv2
import numpy as np
import tensorflow as tf

from crack_tf.data.pipelines.arguments import validate_image, validate_mask
from crack_tf.data.pipelines.batching import batch_examples
from crack_tf.data.pipelines.storage import Example, ExampleStore, ExampleTensors
from crack_tf.data.pipelines.warping import Size
from crack_tf.data.samples import Sample
from crack_tf.image.tiling import TILE_ALIGNMENT_PX


def load_pixels(sample: Sample) -> np.ndarray:
    """Returns `(height, width, 4)` uint8: RGB and the mask as 0 or 255, to be warped together."""
    image, mask = sample.load()
    image = validate_image(image, sample.name)
    if image.shape[:2] != tuple(sample.size):
        raise ValueError(f"{sample.name} has size={sample.size}, but its image is {image.shape}.")
    mask = validate_mask(mask, image.shape[:2], sample.name)
    pixels = cv2.cvtColor(np.ascontiguousarray(image), cv2.COLOR_RGB2RGBA)
    pixels[..., 3] *= mask
    return pixels


def build_padded_tiles(
    samples: Sequence[Sample], size: Size, batch_size: int, store: ExampleStore
) -> tf.data.Dataset:
    """Batches every pixel once, in tiles of one `size` that are padded at the bottom and right."""
    grids = {sample: np.ceil(np.divide(sample.size, size)).astype(np.int32) for sample in samples}

    def convert_sample(sample: Sample) -> Example:
        pixels = load_pixels(sample)
        # A constant color, since a reflected border would repeat cracks without their labels.
        fill_color = np.rint(cv2.mean(pixels)[:3]).astype(np.uint8)
        return {"image": pixels, "grid": grids[sample], "fill_color": fill_color}

    def cut_padded_tile(example: ExampleTensors, index: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        image, mask = _cut_tile(example, index, size)
        # uint8 arithmetic wraps around, so this pads with the fill color.
        fill_color = example["fill_color"]
        image = tf.image.pad_to_bounding_box(image - fill_color, 0, 0, *size) + fill_color
        mask = tf.image.pad_to_bounding_box(mask, 0, 0, *size)
        return tf.ensure_shape(image, (*size, 3)), mask

    examples = store.create_dataset(samples, convert_sample, ("padded tiles", size))
    tiles = examples.flat_map(_enumerate_tiles).map(cut_padded_tile)
    return batch_examples(tiles, batch_size, sum(int(grids[s].prod()) for s in samples))


def build_fitted_tiles(
    samples: Sequence[Sample], max_tile_px: int, store: ExampleStore
) -> tf.data.Dataset:
    """Returns batches of one tile, whose size is chosen per image so that it needs no padding.

    Models mistake the edge of any padding for a crack. These tiles omit a narrow border instead.
    """
    grids = {s: np.ceil(np.divide(s.size, max_tile_px)).astype(np.int32) for s in samples}

    def convert_sample(sample: Sample) -> Example:
        size = np.array(sample.size, np.int32) // grids[sample]
        # Many U-Nets accept only multiples of their stride.
        aligned_size = np.where(size < TILE_ALIGNMENT_PX, size, size - size % TILE_ALIGNMENT_PX)
        return {"image": load_pixels(sample), "grid": grids[sample], "tile_size": aligned_size}

    def cut_fitted_tile(example: ExampleTensors, index: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return _cut_tile(example, index, example["tile_size"])

    examples = store.create_dataset(samples, convert_sample, ("fitted tiles", max_tile_px))
    tiles = examples.flat_map(_enumerate_tiles).map(cut_fitted_tile)
    return batch_examples(tiles, 1, sum(int(grids[s].prod()) for s in samples))


def _enumerate_tiles(example: ExampleTensors) -> tf.data.Dataset:
    indices = tf.data.Dataset.from_tensor_slices(tf.range(tf.reduce_prod(example["grid"])))
    return tf.data.Dataset.zip(tf.data.Dataset.from_tensors(example).repeat(), indices)


def _cut_tile(
    example: ExampleTensors, index: tf.Tensor, size: Size | tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    column_count = example["grid"][1]
    top, left = index // column_count * size[0], index % column_count * size[1]
    tile = example["image"][top : top + size[0], left : left + size[1]]
    return tile[..., :3], tile[..., 3:] // 255
