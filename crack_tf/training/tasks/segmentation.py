"""Training a segmenter."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import cv2
import keras
import numpy as np
import tensorflow as tf

from crack_tf.data.pipelines.batching import batch_examples
from crack_tf.data.pipelines.crops import FalsePositivePoints
from crack_tf.data.pipelines.distractors import DistractorOverlays
from crack_tf.data.pipelines.sampling import map_with_rng
from crack_tf.data.pipelines.segmentation import (
    CropAugmenter,
    resize_sample,
    sample_examples,
    validate_has_cracks,
)
from crack_tf.data.pipelines.storage import ExampleStore
from crack_tf.data.pipelines.tiles import build_fitted_tiles, build_padded_tiles
from crack_tf.data.samples import Sample, synthetic_samples
from crack_tf.image.tiling import predict_blended
from crack_tf.inference.segmenter import Segmenter, get_fixed_tile_px
from crack_tf.metrics import CrackF1
from crack_tf.models.apsd_wrapper import unwrap_apsd, with_apsd
from crack_tf.models.saving import copy_model
from crack_tf.training.recipe import Recipe
from crack_tf.training.splits import Data, LabelOptions, Splits, read_mask_splits, read_sets
from crack_tf.training.tasks.base import Task, select_worker_samples
from crack_tf.training.validation import MetricValidator, ValidationSet

TILE_PX = 768
# Scenes and distractors are drawn before the first step, so a short run draws few of them.
SCENE_SIZE = (384, 384)
MAX_SCENE_COUNT = 2000
CROPS_PER_SCENE = 8
CROPS_PER_OVERLAY = 16
MIN_MINED_IMAGE_PIXELS = 1_000_000
MINING_THRESHOLD = 0.3
MINING_MARGIN_PX = 15  # Nearer to a labeled crack, the error is as likely to be the label's.


class SegmentationTask(Task):
    """Trains on random crops of images with masks."""

    name = "segmenter"
    score_name = "val_f1"

    def __init__(self, recipe: Recipe, sets: list[Splits[Sample]]) -> None:
        if recipe.loss.startswith("Yolo"):
            raise ValueError(f"`loss` must be a segmentation loss. Received: {recipe.loss}.")
        validate_has_cracks([sample for dataset in sets for sample in dataset.train])
        if recipe.resize_px:
            sets = [_resize_splits(dataset, recipe.crop_size) for dataset in sets]
        super().__init__(recipe, sets)
        self._mined_samples: list[Sample] = []
        self._false_positives: FalsePositivePoints | None = None

    @classmethod
    def read(cls, recipe: Recipe, data: Data, options: LabelOptions) -> Self:
        read_splits = partial(read_mask_splits, options=options)
        return cls(recipe, read_sets(data, recipe.set_weights, read_splits))

    def prepare_for_training(self, model: keras.Model) -> keras.Model:
        if np.shape(model.output_shape) != (4,) or model.output_shape[3] != 1:
            raise ValueError(
                f"A recipe trains a segmenter with a (batch, height, width, 1) output, but "
                f"{model.name} returns {model.output_shape}. For several classes, use `fit`."
            )
        return with_apsd(model, **self.recipe.apsd) if self.recipe.apsd else model

    def prepare_for_saving(self, model: keras.Model) -> keras.Model:
        return unwrap_apsd(model) if self.recipe.apsd else model

    def create_metrics(self, model: keras.Model) -> list[keras.metrics.Metric]:
        return [CrackF1()]

    def create_batches(
        self,
        model: keras.Model,
        batch_size: int,
        store: ExampleStore,
        seed: int,
        context: tf.distribute.InputContext,
    ) -> tf.data.Dataset:
        sample_sets, weights = get_crop_sources(self.recipe, self.sets, context)
        if self.recipe.mine_from_epoch:
            self._mined_samples = [sample for samples in sample_sets for sample in samples]
            self._false_positives = FalsePositivePoints(len(self._mined_samples))
        size = self.get_input_size(model)
        crops = create_crops(
            self.recipe, sample_sets, weights, size, store, seed, self._false_positives
        )
        return batch_examples(crops, batch_size).map(self._pack_inputs)

    def create_callbacks(self, model: keras.Model) -> list[keras.callbacks.Callback]:
        if self._false_positives is None or self.recipe.mine_from_epoch is None:
            return []
        segmenter, first_epoch = self.prepare_for_saving(model), self.recipe.mine_from_epoch
        return [
            HardNegativeMining(segmenter, self._mined_samples, self._false_positives, first_epoch)
        ]

    def create_validator(
        self, model: keras.Model, store: ExampleStore, compile_model: Callable[[keras.Model], None]
    ) -> MetricValidator | None:
        segmenter = self.prepare_for_saving(model)
        sets = []
        for dataset in self.sets:
            if not dataset.weight or not any(sample.has_cracks for sample in dataset.val):
                continue
            if segmenter.input_shape[1]:
                tiles = build_padded_tiles(dataset.val, segmenter.input_shape[1:3], 1, store)
            else:
                tile_px = self.recipe.resize_px or get_fixed_tile_px(segmenter) or TILE_PX
                tiles = build_fitted_tiles(dataset.val, tile_px, store)
            if keras.backend.backend() == "tensorflow":
                tiles = tiles.map(_duplicate_tile)
            names = [sample.name for sample in dataset.val]
            sets.append(
                ValidationSet(dataset.name, dataset.weight, tiles.map(self._pack_inputs), names)
            )
        return MetricValidator(sets, "f1", compile_model) if sets else None

    def _pack_inputs(self, images: tf.Tensor, masks: tf.Tensor) -> tuple[Any, tf.Tensor]:
        inputs = (images, masks) if self.recipe.apsd.get("compare_with_label") else images
        return inputs, masks


class HardNegativeMining(keras.callbacks.Callback):
    """Before each epoch, records the model's false positives in the large training images.

    A railing or the edge of a pipe covers too little of an image for random crops to teach it.

    Args:
        segmenter: The model that is being trained.
        samples: The pipeline's samples, in its order.
        false_positives: The variable that the pipeline reads.
        first_epoch: The first epoch to mine for, from 1.
    """

    def __init__(
        self,
        segmenter: keras.Model,
        samples: list[Sample],
        false_positives: FalsePositivePoints,
        first_epoch: int,
    ) -> None:
        super().__init__()
        self.segmenter, self.false_positives = segmenter, false_positives
        self.first_epoch = first_epoch
        self.large_samples = {
            index: sample
            for index, sample in enumerate(samples)
            if math.prod(sample.size) > MIN_MINED_IMAGE_PIXELS
        }

    def on_epoch_begin(self, epoch: int, logs: dict | None = None) -> None:
        if epoch + 1 < self.first_epoch or not self.large_samples:
            return
        segment = Segmenter(copy_model(self.segmenter))
        tile_px = get_fixed_tile_px(self.segmenter) or TILE_PX
        kernel = np.ones((2 * MINING_MARGIN_PX + 1,) * 2)
        for index, sample in self.large_samples.items():
            image, mask = sample.load()
            is_background = cv2.dilate(mask.view(np.uint8), kernel) == 0
            # Blended tiles all have one size, so a backend that compiles does so once.
            probability = predict_blended(segment, image, tile_px, overlap_px=32)
            is_predicted = probability > 255 * MINING_THRESHOLD
            self.false_positives.set_mask(index, is_background & is_predicted)


def get_crop_sources(
    recipe: Recipe, sets: list[Splits[Sample]], context: tf.distribute.InputContext
) -> tuple[list[list[Sample]], list[float]]:
    """Returns this worker's samples of each dataset and of synthetic scenes, and their weights."""
    sample_sets = [dataset.train for dataset in sets if dataset.weight]
    weights = [dataset.weight for dataset in sets if dataset.weight]
    if recipe.synthetic:
        scene_count = _count_reused_items(recipe, recipe.synthetic, CROPS_PER_SCENE)
        sample_sets.append(synthetic_samples(min(scene_count, MAX_SCENE_COUNT), SCENE_SIZE))
        weights.append(sum(weights) * recipe.synthetic / (1 - recipe.synthetic))
    return [select_worker_samples(samples, context) for samples in sample_sets], weights


def create_crops(
    recipe: Recipe,
    sample_sets: list[list[Sample]],
    weights: list[float],
    size: tuple[int, int],
    store: ExampleStore,
    seed: int,
    false_positives: FalsePositivePoints | None = None,
) -> tf.data.Dataset:
    """Returns infinite, unbatched `(image, mask)` crops with the recipe's augmentation."""
    overlay_count = _count_reused_items(recipe, recipe.lookalikes, CROPS_PER_OVERLAY)
    augmenter = CropAugmenter(
        size,
        recipe.changes,
        recipe.zoom,
        overlays=DistractorOverlays(overlay_count, size, seed) if overlay_count else None,
        overlay_probability=recipe.lookalikes,
        fade_probability=recipe.faded,
        false_positives=false_positives,
    )
    examples = sample_examples(sample_sets, weights, size, store, seed)
    return map_with_rng(examples, augmenter.create_crop, seed)


def _count_reused_items(recipe: Recipe, crop_fraction: float, crops_per_item: int) -> int:
    return math.ceil(recipe.step_count * recipe.batch_size * crop_fraction / crops_per_item)


def _resize_splits(dataset: Splits[Sample], size: tuple[int, int]) -> Splits[Sample]:
    train = [resize_sample(sample, size) for sample in dataset.train]
    return replace(dataset, train=train, val=[resize_sample(s, size) for s in dataset.val])


def _duplicate_tile(images: tf.Tensor, masks: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """On CPUs with only AVX2, oneDNN is fifty times slower on a batch of one than of two."""
    return tf.concat([images, images], axis=0), tf.concat([masks, masks], axis=0)
