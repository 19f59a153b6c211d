"""Validation of the arguments and arrays that the dataset functions receive."""

import math
from collections.abc import Callable, Collection, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

AUGMENTATIONS = ("geometry", "light", "camera")
DEFAULT_ZOOM_RANGE = (0.5, 1.6)


def read_sample_sets[T](
    source: Any, sample_type: type[T], read_directory: Callable[[Path], list[T]]
) -> list[list[T]]:
    """Resolves a `source` argument to one list of samples per dataset.

    Each directory and each nested list is a dataset. Samples that are directly in `source` form
    one more, at the index of the first of them.
    """
    if isinstance(source, str | Path):
        return [read_directory(Path(source))]
    if isinstance(source, sample_type):
        return [[source]]
    if not isinstance(source, Sequence) or not source:
        received = "an empty list" if isinstance(source, Sequence) else type(source).__name__
        raise ValueError(
            f"`source` must be a directory, a list of {sample_type.__name__} objects or a list of "
            f"those. Received: {received}."
        )
    sets: list[list[T]] = []
    ungrouped: list[T] = []
    for item in source:
        if isinstance(item, sample_type):
            if not ungrouped:
                sets.append(ungrouped)
            ungrouped.append(item)
        else:
            nested_sets = read_sample_sets(item, sample_type, read_directory)
            sets.append([sample for samples in nested_sets for sample in samples])
    return sets


def select_shard[T](samples: Sequence[T], num_shards: int, shard_index: int) -> list[T]:
    """Returns every `num_shards`-th sample, starting at `shard_index`."""
    if not 0 <= shard_index < num_shards <= len(samples):
        raise ValueError(
            f"Expected 0 <= shard_index < num_shards <= {len(samples)}, the number of samples. "
            f"Received: shard_index={shard_index}, num_shards={num_shards}."
        )
    return list(samples[shard_index::num_shards])


def validate_image(image: np.ndarray, name: str) -> np.ndarray:
    """Returns `image` if it is `(height, width, 3)` uint8, and raises `ValueError` otherwise."""
    image = np.asarray(image)
    if image.dtype == np.uint8 and image.ndim == 3 and image.shape[2] == 3:
        return image
    is_normalized = image.dtype.kind == "f" and image.max(initial=0) <= 1
    hint = " Do not divide by 255: the models rescale their own input." if is_normalized else ""
    raise ValueError(
        f"The image of {name} must be (height, width, 3) uint8 RGB from 0 to 255. Received: shape "
        f"{image.shape}, {image.dtype} from {image.min():g} to {image.max():g}.{hint}"
    )


def validate_mask(mask: np.ndarray, size: Sequence[int], name: str) -> np.ndarray:
    """Converts a 0/1 or 0/255 mask, with or without a channel axis, to `(height, width)` bool."""
    mask = np.asarray(mask)
    if mask.shape not in (tuple(size), (*size, 1)):
        raise ValueError(
            f"The mask of {name} must have its image's size {tuple(size)}. Received: {mask.shape}."
        )
    if mask.dtype != bool and not np.isin(mask, (0, 1, 255)).all():
        raise ValueError(
            f"The mask of {name} must be boolean, 0/1 or 0/255. Received: the values "
            f"{np.unique(mask)[:8].tolist()}. Select the crack's, as in `mask == value`."
        )
    return mask.astype(bool, copy=False).reshape(size)


def validate_count(name: str, value: int) -> None:
    if not (isinstance(value, Integral) and value > 0):
        raise ValueError(f"`{name}` must be a positive integer. Received: {value!r}.")


def validate_fraction(name: str, value: float) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise ValueError(f"`{name}` must be a fraction from 0 to 1. Received: {value!r}.")


def validate_size(name: str, size: Any) -> tuple[int, int]:
    """Returns `size` as a `(height, width)` tuple of positive integers."""
    is_pair = np.shape(size) == (2,)
    if not (is_pair and all(isinstance(side, Integral) and int(side) > 0 for side in size)):
        raise ValueError(f"`{name}` must be a positive (height, width). Received: {size!r}.")
    return int(size[0]), int(size[1])


def validate_augmentations(changes: Collection[str]) -> None:
    if not all(name in AUGMENTATIONS for name in changes):
        raise ValueError(f"`changes` must be a subset of {AUGMENTATIONS}. Received: {changes!r}.")


def validate_zoom_range(zoom: Sequence[float]) -> None:
    is_pair = np.shape(zoom) == (2,) and all(isinstance(factor, Real) for factor in zoom)
    if not (is_pair and 0.1 <= zoom[0] <= zoom[1] <= 10):
        raise ValueError(f"`zoom` must be (minimum, maximum) within 0.1 to 10. Received: {zoom!r}.")


def validate_weights(weights: Sequence[float], set_count: int) -> None:
    if len(weights) != set_count or not (min(weights) >= 0 and 0 < sum(weights) < math.inf):
        raise ValueError(
            f"`weights` must have a non-negative number for each of the {set_count} datasets, and "
            f"a positive sum. Received: {weights}."
        )
