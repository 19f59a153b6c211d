"""The `tf.data` pipeline for segmenters."""

import itertools
import math
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

from crack_tf.data.errors import format_first_items
from crack_tf.data.formats.crack_classes import CrackValue
from crack_tf.data.pipelines import arguments, crops
from crack_tf.data.pipelines.arguments import AUGMENTATIONS, DEFAULT_ZOOM_RANGE
from crack_tf.data.pipelines.batching import batch_examples
from crack_tf.data.pipelines.distractors import DistractorOverlays
from crack_tf.data.pipelines.packing import pack_image, unpack_rgb
from crack_tf.data.pipelines.photometric import apply_photometric_augmentation
from crack_tf.data.pipelines.sampling import (
    StatelessRandom,
    derive_seed,
    map_with_rng,
    mix_datasets,
)
from crack_tf.data.pipelines.storage import Example, ExampleStore, ExampleTensors
from crack_tf.data.pipelines.tiles import build_padded_tiles, load_pixels
from crack_tf.data.pipelines.warping import Size
from crack_tf.data.samples import Sample, read_samples

# The directory of a split, or samples that have been read or generated.
type Source = str | Path | Sequence[Sample]

DEFAULT_CROP_SIZE = (256, 256)
MAX_TILE_PX = 640
INTERLEAVED_IMAGE_COUNT = 8


def segmentation_dataset(
    source: Source | Sequence[Source],
    batch_size: int = 8,
    augment: bool = False,
    *,
    size: tuple[int, int] | None = None,
    changes: Collection[str] = AUGMENTATIONS,
    zoom: Sequence[float] = DEFAULT_ZOOM_RANGE,
    weights: Sequence[float] | None = None,
    lookalikes: float = 0.0,
    crack_value: CrackValue | None = None,
    label_format: str | None = None,
    seed: int = 0,
    cache_gb: float = 2.0,
    tfrecord_directory: str | Path | None = None,
    num_shards: int = 1,
    shard_index: int = 0,
) -> tf.data.Dataset:
    """Builds batches of images and masks for `model.fit` and `model.evaluate`.

    Images keep their resolution: they are cropped, never resized to fit.

    Args:
        source: The directory of a split, `synthetic_samples(...)`, or a list of several to mix.
        batch_size: Examples per batch.
        augment: If true, each epoch has new random crops. If false, it has every pixel once, in
            order: images are cut into tiles, which are padded at the bottom and right.
        size: `(height, width)` of an example. By default crops are 256×256, and tiles are as large
            as the images, up to 640×640.
        changes: The augmentations: `"geometry"` (rotation, flip and zoom), `"light"` (exposure,
            contrast, color and shadows) and `"camera"` (blur, noise and JPEG compression).
        zoom: The minimum and maximum magnification of a crop.
        weights: Each dataset's relative number of crops. By default proportional to its size.
        lookalikes: The fraction of crops that get a synthetic distractor, such as graffiti.
        crack_value: The crack's gray level, palette index, RGB color or class, if the labels have
            several; a list of those; or `"all"`.
        label_format: Such as `"masks"`, `"yolo"` or `"coco"`, if it cannot be inferred.
        seed: The same seed gives the same sequence of epochs.
        cache_gb: The memory budget for decoded images. A dataset that exceeds it is converted to
            sharded TFRecord files and streamed from them.
        tfrecord_directory: Where to keep those files for later runs. By default they are temporary.
        num_shards: Splits the samples among this many workers, before any are augmented.
        shard_index: This worker's shard, from 0.

    Returns:
        A dataset of `(images, masks)`: float32 `(batch, height, width, 3)` RGB from 0 to 255, and
        float32 `(batch, height, width, 1)` of 0 and 1.

    Example:
        >>> train = segmentation_dataset("deepcrack/train", augment=True)
        >>> val = segmentation_dataset("deepcrack/val")
        >>> model.fit(train, validation_data=val, epochs=20)
    """
    arguments.validate_count("batch_size", batch_size)
    arguments.validate_augmentations(changes)
    arguments.validate_zoom_range(zoom)
    arguments.validate_fraction("lookalikes", lookalikes)
    size = None if size is None else arguments.validate_size("size", size)
    if not augment and (weights is not None or lookalikes):
        raise ValueError("`weights` and `lookalikes` apply to random crops: pass `augment=True`.")

    read_directory = partial(read_samples, crack_value=crack_value, label_format=label_format)
    sets = arguments.read_sample_sets(source, Sample, read_directory)
    samples = list(itertools.chain.from_iterable(sets))
    store = ExampleStore(cache_gb, tfrecord_directory)
    if not augment:
        height, width = np.max([sample.size for sample in samples], axis=0).clip(max=MAX_TILE_PX)
        samples = arguments.select_shard(samples, num_shards, shard_index)
        return build_padded_tiles(samples, size or (int(height), int(width)), batch_size, store)

    validate_has_cracks(samples)
    size = size or DEFAULT_CROP_SIZE
    sets = [arguments.select_shard(samples, num_shards, shard_index) for samples in sets]
    seed = derive_seed(seed, shard_index)
    crop_counts = [sum(crops.count_crops(s.size, size) for s in samples) for samples in sets]
    epoch_size = sum(crop_counts)
    weights = crop_counts if weights is None else weights
    arguments.validate_weights(weights, len(sets))
    overlays = DistractorOverlays(epoch_size, size, seed) if lookalikes else None
    augmenter = CropAugmenter(size, changes, zoom, overlays, lookalikes)

    examples = sample_examples(sets, weights, size, store, seed).take(epoch_size)
    augmented = map_with_rng(examples, augmenter.create_crop, seed)
    return batch_examples(augmented, batch_size, epoch_size)


def sample_examples(
    sets: Sequence[Sequence[Sample]],
    weights: Sequence[float],
    crop_size: Size,
    store: ExampleStore,
    seed: int,
) -> tf.data.Dataset:
    """Returns an infinite, shuffled mix of `sets`, with one element for each crop to take."""
    samples = itertools.chain.from_iterable(sets)
    sample_indices = {sample: index for index, sample in enumerate(samples)}

    def convert_sample(sample: Sample) -> Example:
        pixels = load_pixels(sample)
        return {
            "image": pixels,
            "crack_points": crops.sample_mask_points(pixels[..., 3]),
            "edge_points": crops.sample_edge_points(pixels),
            "crop_count": np.array(crops.count_crops(sample.size, crop_size), np.int64),
            "index": np.array(sample_indices[sample], np.int64),
        }

    def repeat_per_crop(example: ExampleTensors) -> tf.data.Dataset:
        return tf.data.Dataset.from_tensors(example).repeat(example["crop_count"])

    datasets = []
    for set_samples in itertools.compress(sets, weights):
        key: tuple[Any, ...] = ("crops", crop_size, sample_indices[set_samples[0]])
        examples = store.create_dataset(set_samples, convert_sample, key, derive_seed(seed, *key))
        # Interleaving spreads the crops of one large image over several batches.
        cycle_length = min(INTERLEAVED_IMAGE_COUNT, len(set_samples))
        datasets.append(examples.repeat().interleave(repeat_per_crop, cycle_length))
    return mix_datasets(datasets, [weight for weight in weights if weight], seed)


@dataclass(frozen=True, eq=False)
class CropAugmenter:
    """The augmentation of one training example.

    Attributes:
        size: `(height, width)` of a crop.
        augmentations: As `changes` in `segmentation_dataset`.
        zoom_range: The minimum and maximum magnification.
        overlays: The distractors to composite, if any.
        overlay_probability: The fraction of crops that get one.
        fade_probability: The fraction of crops whose cracks lose contrast.
        false_positives: Mined points that attract crops, if any.
    """

    size: Size
    augmentations: Collection[str] = AUGMENTATIONS
    zoom_range: Sequence[float] = DEFAULT_ZOOM_RANGE
    overlays: DistractorOverlays | None = None
    overlay_probability: float = 0.0
    fade_probability: float = 0.0
    false_positives: crops.FalsePositivePoints | None = None

    def create_crop(
        self, example: ExampleTensors, rng: StatelessRandom
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns a `(*size, 3)` uint8 image and its `(*size, 1)` boolean mask."""
        pixels = pack_image(example["image"])
        center = crops.sample_crop_center(example, self.size, rng, self.false_positives)
        if "geometry" in self.augmentations:
            image, mask = crops.extract_random_crop(pixels, center, self.size, rng, self.zoom_range)
        else:
            image, mask = crops.extract_crop(pixels, center, self.size)
        if self.fade_probability and rng.random() < self.fade_probability:
            image = crops.fade_cracks(image, mask, rng)
        if self.overlays is not None and rng.random() < self.overlay_probability:
            image, mask = self.overlays.composite(image, mask, rng)
        return unpack_rgb(apply_photometric_augmentation(image, rng, self.augmentations)), mask


def resize_sample(sample: Sample, size: Size) -> Sample:
    """Returns `sample` stretched to `(height, width)`, as papers with a fixed input size do."""

    def load_resized() -> tuple[np.ndarray, np.ndarray]:
        is_shrinking = math.prod(size) < math.prod(sample.size)
        interpolation = cv2.INTER_AREA if is_shrinking else cv2.INTER_LINEAR
        pixels = cv2.resize(load_pixels(sample), size[::-1], interpolation=interpolation)
        return pixels[..., :3].copy(), pixels[..., 3] > 127

    checksum = sample.checksum and zlib.crc32(repr(size).encode(), sample.checksum)
    return replace(sample, size=size, load=load_resized, image_path=None, checksum=checksum)


def validate_has_cracks(samples: Sequence[Sample]) -> None:
    """Raises `ValueError` if every mask is empty."""
    if not any(sample.has_cracks for sample in samples):
        names = format_first_items([sample.name for sample in samples])
        raise ValueError(f"Every mask is empty, so there is no crack to train on in {names}.")
