"""The `tf.data` pipeline for classifiers."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import tensorflow as tf

from crack_tf.class_names import CRACK, NO_CRACK, validate_class_names
from crack_tf.data.patches import (
    Patch,
    get_patch_class_names,
    is_split_directory,
    read_patch_splits,
)
from crack_tf.data.pipelines import arguments
from crack_tf.data.pipelines.arguments import AUGMENTATIONS
from crack_tf.data.pipelines.batching import batch_examples
from crack_tf.data.pipelines.packing import pack_image, round_to_uint8, unpack_rgb
from crack_tf.data.pipelines.photometric import apply_photometric_augmentation
from crack_tf.data.pipelines.sampling import StatelessRandom, derive_seed, map_with_rng
from crack_tf.data.pipelines.storage import Example, ExampleStore, ExampleTensors
from crack_tf.data.pipelines.warping import Size
from crack_tf.image.tiling import PATCH_PX

type Source = str | Path | Sequence[Patch]

MIN_CRACK_PIXELS = 150  # A crop with fewer crack pixels, but more than none, is ambiguous.
MIN_CROP_FRACTION = 0.87  # Of a patch's side. The crack may lie at the very edge.


def classification_dataset(
    source: Source | Sequence[Source],
    batch_size: int = 32,
    augment: bool = False,
    *,
    split: str | None = None,
    size: tuple[int, int] = (PATCH_PX, PATCH_PX),
    class_names: Sequence[str] | None = None,
    changes: Collection[str] = AUGMENTATIONS,
    balance: bool = False,
    seed: int = 0,
    cache_gb: float = 2.0,
    tfrecord_directory: str | Path | None = None,
    num_shards: int = 1,
    shard_index: int = 0,
) -> tf.data.Dataset:
    """Builds shuffled batches of patches and their classes for `model.fit` and `model.evaluate`.

    Args:
        source: A directory with a subdirectory per class, such as METU or SDNET2018; patches; or a
            list of several, which are concatenated.
        batch_size: Examples per batch.
        augment: If true, each epoch has new `changes`. If false, it has each patch once, unchanged.
        split: `"train"`, `"val"`, `"test"` or `"all"`. A directory without splits is divided
            70/15/15, without duplicates and with each photo's patches in one split. The default
            with `augment` is `"train"`, so that `evaluate` scores unseen patches.
        size: `(height, width)` that patches are resized to.
        class_names: The order of the classes. By default crack, no crack, then any others.
        changes: As in `segmentation_dataset`. `"geometry"` is quarter turns, flips and crops.
        balance: Whether an augmented epoch draws all classes equally often.
        seed, cache_gb, tfrecord_directory, num_shards, shard_index: As in `segmentation_dataset`.

    Returns:
        A dataset of `(images, labels)`: float32 `(batch, height, width, 3)` RGB from 0 to 255, and
        one-hot `(batch, classes)`. Its `class_names` attribute gives the order of the classes.

    Example:
        >>> train = classification_dataset("metu", split="train", augment=True)
        >>> val = classification_dataset("metu", split="val")
    """
    arguments.validate_count("batch_size", batch_size)
    arguments.validate_augmentations(changes)
    size = arguments.validate_size("size", size)
    if balance and not augment:
        raise ValueError("`balance` applies to random sampling: pass `augment=True`.")

    def read_directory(directory: Path) -> list[Patch]:
        default_split = "train" if augment and not is_split_directory(directory) else "all"
        return read_patch_splits(directory, [split or default_split])[0]

    sets = arguments.read_sample_sets(source, Patch, read_directory)
    patches = [patch for patches in sets for patch in patches]
    class_names = validate_class_names(class_names or get_patch_class_names(patches))
    patches = arguments.select_shard(patches, num_shards, shard_index)
    seed = derive_seed(seed, shard_index)
    store = ExampleStore(cache_gb, tfrecord_directory)

    examples = sample_patches(patches, class_names, size, balance, store, seed).take(len(patches))
    augmented = augment_patches(examples, class_names, size, changes if augment else (), seed)
    dataset = batch_examples(augmented, batch_size, len(patches))
    dataset.class_names = class_names
    return dataset


def sample_patches(
    patches: Sequence[Patch],
    class_names: Sequence[str],
    size: Size,
    balance: bool,
    store: ExampleStore,
    seed: int,
) -> tf.data.Dataset:
    """Returns `patches` shuffled and repeated. With `balance`, the classes alternate."""
    labels = sorted({patch.label for patch in patches})
    if not set(labels) <= set(class_names):
        raise ValueError(f"Expected patches of the classes {class_names}. Received: {labels}.")

    def convert_patch(patch: Patch) -> Example:
        image = arguments.validate_image(patch.load(), patch.name)
        # Bilinear resizing to under half the size would skip the pixels of thin cracks.
        if image.shape[0] > 2 * size[0]:
            image = cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)
        return {"image": image, "class_index": np.array(class_names.index(patch.label), np.int64)}

    groups = [[p for p in patches if p.label == name] for name in labels] if balance else [patches]
    datasets = []
    for index, group in enumerate(groups):
        key = ("patches", size, [class_names.index(patch.label) for patch in group])
        examples = store.create_dataset(group, convert_patch, key, derive_seed(seed, index))
        datasets.append(examples.repeat())
    round_robin = tf.data.Dataset.range(len(datasets)).repeat()
    return tf.data.Dataset.choose_from_datasets(datasets, round_robin)


def augment_patches(
    examples: tf.data.Dataset,
    class_names: Sequence[str],
    size: Size,
    augmentations: Collection[str],
    seed: int,
) -> tf.data.Dataset:
    """Maps the examples of `sample_patches` to uint8 images of `size` and one-hot labels."""

    def augment_patch(example: ExampleTensors, rng: StatelessRandom) -> tuple[tf.Tensor, tf.Tensor]:
        image = example["image"]
        if "geometry" in augmentations:
            image = _rotate_flip_and_crop(image, size, rng)
        if tf.reduce_any(tf.shape(image)[:2] != size):
            image = round_to_uint8(tf.image.resize(image, size))
        image = tf.ensure_shape(image, (*size, 3))
        if augmentations:
            image = unpack_rgb(
                apply_photometric_augmentation(pack_image(image), rng, augmentations)
            )
        return image, tf.one_hot(example["class_index"], len(class_names))

    return map_with_rng(examples, augment_patch, seed)


def label_crops(crops: tf.data.Dataset, class_names: Sequence[str]) -> tf.data.Dataset:
    """Maps unbatched `(image, mask)` crops to `(image, one-hot label)`, dropping ambiguous ones."""
    encode_class = partial(tf.one_hot, depth=len(class_names))
    crack_index, no_crack_index = class_names.index(CRACK), class_names.index(NO_CRACK)

    def count_crack_pixels(image: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return image, tf.math.count_nonzero(mask)

    def is_unambiguous(image: tf.Tensor, pixel_count: tf.Tensor) -> tf.Tensor:
        return (pixel_count == 0) | (pixel_count >= MIN_CRACK_PIXELS)

    def assign_label(image: tf.Tensor, pixel_count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return image, encode_class(tf.where(pixel_count > 0, crack_index, no_crack_index))

    return crops.map(count_crack_pixels).filter(is_unambiguous).map(assign_label)


def _rotate_flip_and_crop(image: tf.Tensor, size: Size, rng: StatelessRandom) -> tf.Tensor:
    image = tf.ensure_shape(tf.image.rot90(image, rng.integers(4)), (None, None, 3))
    if rng.random() < 0.5:
        image = tf.image.flip_left_right(image)
    if rng.random() < 0.6:
        image_size = tf.shape(image)[:2]
        min_size = tf.math.ceil(MIN_CROP_FRACTION * tf.cast(image_size, tf.float32))
        height, width = tf.unstack(tf.clip_by_value(size, tf.cast(min_size, tf.int32), image_size))
        top = rng.integers(image_size[0] - height + 1)
        left = rng.integers(image_size[1] - width + 1)
        image = image[top : top + height, left : left + width]
    return image
