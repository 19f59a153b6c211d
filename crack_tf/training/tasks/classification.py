"""Training a classifier."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import keras
import tensorflow as tf

from crack_tf.data.patches import (
    Patch,
    cut_patches,
    get_patch_class_names,
    has_class_directories,
    read_patch_splits,
)
from crack_tf.data.pipelines.batching import batch_examples
from crack_tf.data.pipelines.classification import augment_patches, label_crops, sample_patches
from crack_tf.data.pipelines.sampling import derive_seed, mix_datasets
from crack_tf.data.pipelines.segmentation import validate_has_cracks
from crack_tf.data.pipelines.storage import ExampleStore
from crack_tf.data.samples import Sample
from crack_tf.metrics import BalancedAccuracy
from crack_tf.models.batch_norm_folding import fold_batch_norm
from crack_tf.models.registry import class_names
from crack_tf.training.recipe import Recipe
from crack_tf.training.splits import Data, LabelOptions, Splits, read_mask_splits, read_sets
from crack_tf.training.tasks.base import Task, select_worker_samples
from crack_tf.training.tasks.segmentation import create_crops, get_crop_sources
from crack_tf.training.validation import MetricValidator, ValidationSet

MAX_VALIDATION_PATCHES = 3000  # Per class and dataset. More would only slow each epoch.
MASK_ONLY_KEYS = ("zoom", "faded", "synthetic", "lookalikes")


class ClassificationTask(Task):
    """Trains on patches from class directories, and on crops of images with masks."""

    name = "classifier"
    score_name = "val_balanced_accuracy"

    def __init__(self, recipe: Recipe, sets: list[Splits]) -> None:
        if "Crossentropy" not in recipe.loss:
            raise ValueError(
                "A classifier's `loss` must be a cross-entropy, such as CategoricalCrossentropy. "
                f"Received: {recipe.loss}."
            )
        super().__init__(recipe, sets)
        self.patch_sets: list[Splits[Patch]] = self._select_sets(Patch)
        self.mask_sets: list[Splits[Sample]] = self._select_sets(Sample)
        if not self.patch_sets:
            validate_has_cracks([sample for dataset in self.mask_sets for sample in dataset.train])

    @classmethod
    def read(cls, recipe: Recipe, data: Data, options: LabelOptions) -> Self:
        def read_splits(root: Path) -> tuple[list, list]:
            if options.label_format or not has_class_directories(root):
                return read_mask_splits(root, options)
            train, val = read_patch_splits(root, ["train", "val"])
            return train, val

        return cls(recipe, read_sets(data, recipe.set_weights, read_splits))

    def get_builder_args(self) -> dict[str, Any]:
        patches = [patch for dataset in self.patch_sets for patch in dataset.train + dataset.val]
        return {"class_names": get_patch_class_names(patches)}

    def prepare_for_saving(self, model: keras.Model) -> keras.Model:
        return fold_batch_norm(model) if self.recipe.model_args.get("batch_norm") else model

    def create_metrics(self, model: keras.Model) -> list[keras.metrics.Metric]:
        balanced_accuracy = BalancedAccuracy(len(class_names(model)))
        return [keras.metrics.CategoricalAccuracy("accuracy"), balanced_accuracy]

    def create_batches(
        self,
        model: keras.Model,
        batch_size: int,
        store: ExampleStore,
        seed: int,
        context: tf.distribute.InputContext,
    ) -> tf.data.Dataset:
        recipe, names, size = self.recipe, class_names(model), self.get_input_size(model)
        streams, stream_weights = [], []
        if self.patch_sets:
            datasets = []
            for index, dataset in enumerate(self.patch_sets):
                patches = select_worker_samples(dataset.train, context)
                set_seed = derive_seed(seed, "patches", index)
                datasets.append(sample_patches(patches, names, size, True, store, set_seed))
            weights = [dataset.weight for dataset in self.patch_sets]
            patch_seed = derive_seed(seed, "patches")
            examples = mix_datasets(datasets, weights, patch_seed)
            streams.append(augment_patches(examples, names, size, recipe.changes, patch_seed))
            stream_weights.append(sum(weights))
        if self.mask_sets:
            sample_sets, weights = get_crop_sources(recipe, self.mask_sets, context)
            crop_seed = derive_seed(seed, "crops")
            crops = create_crops(recipe, sample_sets, weights, size, store, crop_seed)
            streams.append(label_crops(crops, names))
            stream_weights.append(sum(dataset.weight for dataset in self.mask_sets))
        elif keys := [key for key in recipe.get_modified_keys() if key in MASK_ONLY_KEYS]:
            warnings.warn(f"{keys} apply to datasets with masks, and none was given.", stacklevel=1)
        return batch_examples(mix_datasets(streams, stream_weights, seed), batch_size)

    def create_validator(
        self, model: keras.Model, store: ExampleStore, compile_model: Callable[[keras.Model], None]
    ) -> MetricValidator | None:
        names, size = class_names(model), self.get_input_size(model)
        candidates: list[tuple[Splits, list[Patch]]] = [(s, s.val) for s in self.patch_sets]
        for dataset in self.mask_sets:
            candidates.append((dataset, [p for sample in dataset.val for p in cut_patches(sample)]))
        sets = []
        for dataset, patches in candidates:
            if patches := _subsample_classes(patches):
                examples = sample_patches(patches, names, size, False, store, seed=0)
                resized = augment_patches(examples.take(len(patches)), names, size, (), seed=0)
                batches = batch_examples(resized, self.recipe.batch_size, len(patches))
                patch_names = [patch.name for patch in patches]
                sets.append(ValidationSet(dataset.name, dataset.weight, batches, patch_names))
        return MetricValidator(sets, "balanced_accuracy", compile_model) if sets else None

    def _select_sets(self, sample_type: type) -> list[Splits]:
        return [s for s in self.sets if s.weight and isinstance(s.train[0], sample_type)]


def _subsample_classes(patches: list[Patch]) -> list[Patch]:
    selected = []
    for label in get_patch_class_names(patches):
        class_patches = [patch for patch in patches if patch.label == label]
        selected += class_patches[:: len(class_patches) // MAX_VALIDATION_PATCHES + 1]
    return selected
