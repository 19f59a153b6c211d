"""The `tf.data` pipeline for detectors."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import tensorflow as tf

from crack_tf.class_names import DEFECT_CLASS_NAMES, validate_class_names
from crack_tf.data import box_views
from crack_tf.data.box_samples import BoxSample, read_box_samples
from crack_tf.data.pipelines import arguments
from crack_tf.data.pipelines.arguments import AUGMENTATIONS
from crack_tf.data.pipelines.batching import batch_examples
from crack_tf.data.pipelines.packing import pack_image, unpack_rgb
from crack_tf.data.pipelines.photometric import apply_photometric_augmentation
from crack_tf.data.pipelines.sampling import (
    StatelessRandom,
    derive_seed,
    map_with_rng,
    mix_datasets,
)
from crack_tf.data.pipelines.storage import Example, ExampleStore, ExampleTensors
from crack_tf.image.transforms import letterbox, shrink_image

type Source = str | Path | Sequence[BoxSample]

PADDING = -1.0


def detection_dataset(
    source: Source | Sequence[Source],
    batch_size: int = 8,
    augment: bool = False,
    *,
    class_names: Sequence[str] = DEFECT_CLASS_NAMES,
    input_px: int = 416,
    changes: Collection[str] = AUGMENTATIONS,
    mosaic: float = 0.0,
    label_format: str | None = None,
    seed: int = 0,
    cache_gb: float = 2.0,
    tfrecord_directory: str | Path | None = None,
    num_shards: int = 1,
    shard_index: int = 0,
) -> tf.data.Dataset:
    """Builds batches of images and boxes for `model.fit` and `model.evaluate`.

    Args:
        source: The directory of a split, `synthetic_box_samples(...)`, or a list of several, which
            are merged by class name.
        batch_size: Images per batch.
        augment: If true, each epoch is shuffled and has new `changes`.
        class_names: The model's classes. By default the paper's seven, as in `yolov3`.
        input_px: The side of the square that each image is letterboxed into.
        changes: As in `segmentation_dataset`. `"geometry"` is quarter turns, flips and a random
            affine transform.
        mosaic: The fraction of augmented examples that are a mosaic of four images.
        label_format, seed, cache_gb, tfrecord_directory, num_shards, shard_index: As in
            `segmentation_dataset`.

    Returns:
        A dataset of `(images, labels)`: float32 `(batch, input_px, input_px, 3)` RGB from 0 to 255,
        and `(batch, rows, 5)` pixel `xyxy` and class index, as `losses.Yolo` describes them. Every
        batch is padded with −1 to the same number of rows, so that XLA compiles a model once. The
        `class_names` attribute gives the order of the classes.

    Example:
        >>> names = ["spalling", "exposed_rebar"]
        >>> train = detection_dataset("spalling_rebar/train", augment=True, class_names=names)
    """
    arguments.validate_count("batch_size", batch_size)
    arguments.validate_count("input_px", input_px)
    arguments.validate_augmentations(changes)
    arguments.validate_fraction("mosaic", mosaic)
    class_names = validate_class_names(class_names)
    if not augment:
        changes, mosaic = (), 0.0

    read_directory = partial(read_box_samples, label_format=label_format)
    sets = arguments.read_sample_sets(source, BoxSample, read_directory)
    samples = [sample for samples in sets for sample in samples]
    row_count = count_label_rows(samples, class_names, mosaic)
    augmenter = BoxAugmenter(class_names, input_px, row_count, changes, mosaic)
    samples = arguments.select_shard(samples, num_shards, shard_index)
    seed = derive_seed(seed, shard_index)
    store = ExampleStore(cache_gb, tfrecord_directory)

    if augment:
        examples = sample_examples([samples], [1], augmenter, store, seed).take(len(samples))
    else:
        key = augmenter.get_conversion_key(samples)
        examples = tf.data.Dataset.zip(
            (store.create_dataset(samples, augmenter.convert_sample, key),)
        )
    augmented = map_with_rng(examples, augmenter.create_view, seed)
    dataset = batch_examples(augmented, batch_size, len(samples))
    dataset.class_names = class_names
    return dataset


@dataclass(frozen=True, eq=False)
class BoxAugmenter:
    """The conversion and the augmentation of one example for a detector.

    Attributes:
        class_names: The model's classes.
        input_px: The side of a view, which is the model's input image.
        row_count: The number of label rows of every view, from `count_label_rows`.
        augmentations: As `changes` in `detection_dataset`.
        mosaic_probability: The fraction of views that are a mosaic.
    """

    class_names: Sequence[str]
    input_px: int
    row_count: int
    augmentations: Collection[str] = ()
    mosaic_probability: float = 0.0

    def convert_sample(self, sample: BoxSample) -> Example:
        """Loads a sample, with its image shrunk to about the size at which it will be shown."""
        image = arguments.validate_image(sample.load(), sample.name)
        if "geometry" in self.augmentations:
            image = shrink_image(image, self.input_px * 5 // 4)
            scale = np.divide(image.shape[1::-1], sample.size[::-1])
        else:
            image, box_scale = letterbox(image, self.input_px)
            scale = box_scale[:2]
        class_indices = [self.class_names.index(label) for label in sample.labels]
        unlabeled = [i for i, name in enumerate(self.class_names) if name not in sample.labelled]
        polygons = box_views.stack_polygons(sample.boxes, sample.outlines) * scale
        return {
            "image": cv2.cvtColor(image, cv2.COLOR_RGB2RGBA),  # Four channels pack without a copy.
            "boxes": (sample.boxes.reshape(-1, 4) * np.tile(scale, 2)).astype(np.float32),
            "polygons": polygons.astype(np.float32),
            "class_indices": np.array(class_indices, np.float32),
            "unlabeled_class_indices": np.array(unlabeled, np.float32),
        }

    def get_conversion_key(self, samples: Sequence[BoxSample]) -> tuple:
        """Returns all that `convert_sample` depends on, beyond the samples' checksums."""
        labeled_classes = [sorted(sample.labelled) for sample in samples]
        is_warped = "geometry" in self.augmentations
        return "boxes", list(self.class_names), self.input_px, is_warped, labeled_classes

    def create_view(
        self, examples: tuple[ExampleTensors, ...], rng: StatelessRandom
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns a uint8 view of `examples[0]`, or a mosaic of all four, and its label rows."""
        # A box of zero size tells the loss that this image's dataset does not label its class.
        markers = tf.pad(examples[0]["unlabeled_class_indices"][:, None], [(0, 0), (4, 0)])
        if self.mosaic_probability and rng.random() < self.mosaic_probability:
            view, rows = box_views.create_mosaic(examples, self.input_px, rng)
            if tf.shape(rows)[0] + tf.shape(markers)[0] > self.row_count:
                view, rows = self._create_single_view(examples[0], rng)
        else:
            view, rows = self._create_single_view(examples[0], rng)

        rows = tf.concat([rows, markers], axis=0)
        padding = [(0, self.row_count - tf.shape(rows)[0]), (0, 0)]
        rows = tf.ensure_shape(tf.pad(rows, padding, constant_values=PADDING), (self.row_count, 5))
        view = tf.ensure_shape(view, (self.input_px, self.input_px))
        return unpack_rgb(apply_photometric_augmentation(view, rng, self.augmentations)), rows

    def _create_single_view(
        self, example: ExampleTensors, rng: StatelessRandom
    ) -> tuple[tf.Tensor, tf.Tensor]:
        if "geometry" in self.augmentations:
            size = (self.input_px, self.input_px)
            affine = box_views.random_affine(tf.shape(example["image"])[:2], size, rng)
            return box_views.warp_example(example, affine, size)
        rows = tf.concat([example["boxes"], example["class_indices"][:, None]], axis=1)
        return pack_image(example["image"]), rows


def sample_examples(
    sets: Sequence[Sequence[BoxSample]],
    weights: Sequence[float],
    augmenter: BoxAugmenter,
    store: ExampleStore,
    seed: int,
) -> tf.data.Dataset:
    """Returns an infinite, shuffled mix of `sets`, in tuples of 1 example, or 4 for mosaics."""
    has_mosaics = augmenter.mosaic_probability > 0
    datasets: list[tf.data.Dataset] = []
    group_weights = []
    for samples, weight in zip(sets, weights, strict=True):
        # Unlabeled classes are marked per view, so the images of a mosaic must agree on them.
        groups = defaultdict(list)
        for sample in samples if weight else ():
            groups[sample.labelled if has_mosaics else None].append(sample)
        for group in groups.values():
            key, group_seed = augmenter.get_conversion_key(group), derive_seed(seed, len(datasets))
            examples = store.create_dataset(group, augmenter.convert_sample, key, group_seed)
            # Each iterator over a shuffled dataset has its own order.
            datasets.append(tf.data.Dataset.zip((examples.repeat(),) * (4 if has_mosaics else 1)))
            group_weights.append(weight * len(group) / len(samples))
    return mix_datasets(datasets, group_weights, seed)


def count_label_rows(
    samples: Sequence[BoxSample], class_names: Sequence[str], mosaic_probability: float
) -> int:
    """Returns a number of rows that holds the labels of any image, and of nearly any mosaic.

    The cost of the loss grows with the rows, so the rare mosaic with more boxes is not used.
    """
    if unknown := {label for sample in samples for label in sample.labels} - set(class_names):
        raise ValueError(
            f"`class_names` must include every class in the labels. Received: {class_names}, "
            f"which lacks {sorted(unknown)}."
        )
    box_counts = np.array([len(sample.labels) for sample in samples])
    marker_counts = np.array([len(set(class_names) - sample.labelled) for sample in samples])
    if mosaic_probability:
        box_counts = box_counts.clip(min=4 * np.percentile(box_counts, 90, method="higher"))
    return max(int((box_counts + marker_counts).max()), 1)
