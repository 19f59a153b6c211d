"""The training and validation splits of the datasets that a run is given."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from crack_tf.data.box_samples import BoxSample, has_box_labels, read_box_samples
from crack_tf.data.formats.crack_classes import CrackValue
from crack_tf.data.formats.directories import SPLIT_NAMES
from crack_tf.data.formats.layouts import find_split, resolve_split_directory
from crack_tf.data.samples import Sample, read_samples

HOLDOUT_FRACTION = 0.15

type Data = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class LabelOptions:
    """How to read labels. The attributes are as in `segmentation_dataset`."""

    crack_value: CrackValue | None = None
    label_format: str | None = None

    def read_samples(self, directory: Path) -> list[Sample]:
        return read_samples(directory, self.crack_value, label_format=self.label_format)

    def read_box_samples(self, directory: Path) -> list[BoxSample]:
        return read_box_samples(directory, label_format=self.label_format)

    def has_box_labels(self, directory: Path) -> bool:
        return has_box_labels(directory, label_format=self.label_format)


@dataclass(frozen=True)
class Splits[T]:
    """One dataset's samples, and its sampling weight."""

    name: str
    weight: float
    train: list[T]
    val: list[T]


def read_sets(
    data: Data, weights: dict[str, float], read_splits: Callable[[Path], tuple[list, list]]
) -> list[Splits]:
    """Reads, names and weights each dataset.

    Args:
        data: The root or the training split of each dataset.
        weights: The recipe's `set_weights`.
        read_splits: Returns the training and validation samples under a dataset's root.
    """
    paths = [data] if isinstance(data, str | Path) else data
    default_weight = mean(weights.values()) if weights else 1.0
    sets = []
    for path in paths:
        directory = resolve_split_directory(Path(path).resolve())
        root = directory.parent if directory.name.lower() in SPLIT_NAMES["train"] else directory
        name = get_dataset_name(root)
        sets.append(Splits(name, weights.get(name, default_weight), *read_splits(root)))
    if not any(dataset.weight for dataset in sets):
        raise ValueError(f"`data` must have a dataset with a positive weight. Received: {data}.")
    if missing_names := set(weights) - {dataset.name for dataset in sets}:
        warnings.warn(
            f"`set_weights` names datasets that were not given: {sorted(missing_names)}.",
            stacklevel=1,
        )
    return sets


def get_dataset_name(root: Path) -> str:
    """Returns the name of a dataset's directory. `root` may be a `data.yaml` file in it."""
    return root.parent.name if root.is_file() else root.name


def read_mask_splits(root: Path, options: LabelOptions) -> tuple[list[Sample], list[Sample]]:
    return read_train_and_val(root, options.read_samples, lambda sample: sample.has_cracks)


def read_train_and_val[T](
    root: Path, read_split: Callable[[Path], list[T]], is_positive: Callable[[T], bool]
) -> tuple[list[T], list[T]]:
    """Reads a dataset's splits. Without `val`, a stratified holdout is taken from `train`."""
    train = read_split(find_split(root, "train") or root)
    if val_directory := find_split(root, "val"):
        return train, read_split(val_directory)
    val = _select_holdout([sample for sample in train if is_positive(sample)])
    val += _select_holdout([sample for sample in train if not is_positive(sample)])
    held_out = set(val)
    return [sample for sample in train if sample not in held_out], val


def get_split_directory(root: Path, split: str | None) -> Path:
    """Returns the directory of `split`, or `root` itself if that is `None` or `"all"`."""
    if split in (None, "all"):
        return root
    if split not in SPLIT_NAMES or not (directory := find_split(root, split)):
        raise ValueError(f"{root} has no {split!r} split.")
    return directory


def _select_holdout[T](samples: list[T]) -> list[T]:
    """Images of one scene tend to be adjacent by name, so the holdout is a contiguous block."""
    train_count = min(round((1 - HOLDOUT_FRACTION) * len(samples)), len(samples) - 1)
    return samples[max(train_count, 1) :]
