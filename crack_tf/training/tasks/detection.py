"""Training a detector."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from crack_tf.class_names import CRACK, DEFECT_CLASS_NAMES
from crack_tf.data.anchors import kmeans_anchors
from crack_tf.data.box_samples import BoxSample
from crack_tf.data.pipelines.batching import batch_examples
from crack_tf.data.pipelines.detection import BoxAugmenter, count_label_rows, sample_examples
from crack_tf.data.pipelines.sampling import map_with_rng
from crack_tf.data.pipelines.storage import ExampleStore
from crack_tf.data.samples import Sample
from crack_tf.models.registry import class_names, get_model_spec, get_output_layer
from crack_tf.training.recipe import Recipe
from crack_tf.training.splits import (
    Data,
    LabelOptions,
    Splits,
    get_dataset_name,
    read_sets,
    read_train_and_val,
)
from crack_tf.training.tasks.base import Task, select_worker_samples
from crack_tf.training.validation import BoxValidator


class DetectionTask(Task):
    """Trains on whole images with boxes, from datasets that may each label different classes."""

    name = "detector"
    score_name = "val_map50"

    def __init__(self, recipe: Recipe, sets: list[Splits[BoxSample]]) -> None:
        if not recipe.loss.startswith("Yolo"):
            raise ValueError(
                f"A detector's `loss` must be Yolo or YoloIoU. Received: {recipe.loss}."
            )
        super().__init__(recipe, sets)
        samples = [sample for dataset in sets for sample in dataset.train + dataset.val]
        labels = {label for sample in samples for label in sample.labels}
        if not labels:
            raise ValueError("No image has a box, so there is no defect to train on.")
        self.class_names = [name for name in DEFECT_CLASS_NAMES if name in labels]
        self.class_names += sorted(labels - set(DEFECT_CLASS_NAMES))
        for dataset in sets:
            if dataset.name in recipe.negatives:
                for sample in dataset.train + dataset.val:
                    sample.labelled |= labels - {CRACK}

    @classmethod
    def read(cls, recipe: Recipe, data: Data, options: LabelOptions) -> Self:
        def read_splits(root: Path) -> tuple[list[BoxSample], list[BoxSample]]:
            if not options.has_box_labels(root) and get_dataset_name(root) not in recipe.negatives:
                raise ValueError(f"{root} has no boxes. List it in the recipe's `negatives`.")
            read_split = partial(read_boxes_or_masks, options=options)
            return read_train_and_val(root, read_split, lambda sample: bool(sample.labels))

        task = cls(recipe, read_sets(data, recipe.set_weights, read_splits))
        if options.crack_value is not None and not recipe.negatives:
            raise ValueError("`crack_value` applies to masks, but the recipe trains a detector.")
        return task

    def get_builder_args(self) -> dict[str, Any]:
        input_px = get_model_spec(self.recipe.model).get_input_px(self.recipe.model_args)
        samples = [sample for dataset in self.sets for sample in dataset.train]
        return {"class_names": self.class_names, "anchors": kmeans_anchors(samples, input_px)}

    def prepare_for_training(self, model: keras.Model) -> keras.Model:
        if new_names := sorted(set(self.class_names) - set(class_names(model))):
            raise ValueError(
                f"{model.name} lacks the classes {new_names}, so it needs a new head. In the "
                "recipe, give it as `backbone_from` in `model_args`, not as `start_from`."
            )
        return model

    def create_batches(
        self,
        model: keras.Model,
        batch_size: int,
        store: ExampleStore,
        seed: int,
        context: tf.distribute.InputContext,
    ) -> tf.data.Dataset:
        recipe, names, input_px = self.recipe, class_names(model), get_output_layer(model).input_px
        samples = [sample for dataset in self.sets for sample in dataset.train]
        row_count = count_label_rows(samples, names, recipe.mosaic)
        augmenter = BoxAugmenter(names, input_px, row_count, recipe.changes, recipe.mosaic)
        sample_sets = [select_worker_samples(dataset.train, context) for dataset in self.sets]
        weights = [dataset.weight for dataset in self.sets]
        examples = sample_examples(sample_sets, weights, augmenter, store, seed)
        return batch_examples(map_with_rng(examples, augmenter.create_view, seed), batch_size)

    def create_validator(
        self, model: keras.Model, store: ExampleStore, compile_model: Callable[[keras.Model], None]
    ) -> BoxValidator | None:
        if keras.backend.backend() != "tensorflow":
            warnings.warn(
                "A detector is validated only on TensorFlow. To set its thresholds, follow this "
                "run with a short one on TensorFlow.",
                stacklevel=1,
            )
            return None
        samples = [sample for dataset in self.sets if dataset.weight for sample in dataset.val]
        return BoxValidator(samples) if any(sample.labels for sample in samples) else None


def read_boxes_or_masks(directory: Path, options: LabelOptions) -> list[BoxSample]:
    """Reads a split with boxes. A split with masks gives only which images are crack-free."""
    if options.has_box_labels(directory):
        return options.read_box_samples(directory)
    return [_create_negative_sample(sample) for sample in options.read_samples(directory)]


def _create_negative_sample(sample: Sample) -> BoxSample:
    return BoxSample(
        name=sample.name,
        size=sample.size,
        boxes=np.empty((0, 4), np.float32),
        labels=(),
        labelled=frozenset(() if sample.has_cracks else [CRACK]),
        load=lambda: sample.load()[0],
        checksum=sample.checksum,
        image_path=sample.image_path,
    )
