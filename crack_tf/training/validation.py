"""Scoring a model between epochs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import keras
import numpy as np
import tensorflow as tf

from crack_tf.data.box_samples import BoxSample
from crack_tf.inference.detector import Detector
from crack_tf.models.registry import get_output_layer
from crack_tf.models.saving import copy_model
from crack_tf.training.box_scores import compute_pr_curve, detect_in_samples, score_boxes


class Validator(Protocol):
    """Scores the model that is being trained.

    Attributes:
        image_names: The validation images.
    """

    image_names: list[str]

    def compute_scores(self, model: keras.Model) -> dict[str, float]: ...


@dataclass(frozen=True)
class ValidationSet:
    """One dataset's validation batches, and its weight in the mean score."""

    name: str
    weight: float
    batches: tf.data.Dataset
    image_names: list[str]


class MetricValidator:
    """Evaluates the loss and the metrics on each dataset, and takes their weighted mean.

    With pooled counts, the dataset with the most crack pixels would select the best epoch.

    It evaluates a float32 copy on one device. That is the model which gets saved, and its batches
    need not be divisible among a strategy's replicas.

    Args:
        sets: The validation data.
        metric_name: The metric that is also logged per dataset.
        compile_model: Sets the loss and the metrics of the copy.
    """

    def __init__(
        self,
        sets: list[ValidationSet],
        metric_name: str,
        compile_model: Callable[[keras.Model], None],
    ) -> None:
        self.sets, self.metric_name, self.compile_model = sets, metric_name, compile_model
        self.image_names = [name for dataset in sets for name in dataset.image_names]
        self._local_model: keras.Model | None = None

    def compute_scores(self, model: keras.Model) -> dict[str, float]:
        if self._local_model is None:
            self._local_model = copy_model(model)
            self.compile_model(self._local_model)
        self._local_model.set_weights(model.get_weights())
        results = [
            self._local_model.evaluate(dataset.batches, verbose=0, return_dict=True)
            for dataset in self.sets
        ]
        weights = [dataset.weight for dataset in self.sets]
        scores = {
            f"val_{name}": float(np.average([result[name] for result in results], weights=weights))
            for name in results[0]
        }
        if len(self.sets) > 1:
            for dataset, result in zip(self.sets, results, strict=True):
                scores[f"{dataset.name}_{self.metric_name}"] = result[self.metric_name]
        return scores


class BoxValidator:
    """Computes the AP50 of each class, and sets the model's thresholds to those of the best F1."""

    def __init__(self, samples: list[BoxSample]) -> None:
        self.samples = samples
        self.image_names = [sample.name for sample in samples]

    def compute_scores(self, model: keras.Model) -> dict[str, float]:
        head = get_output_layer(model)
        detections = detect_in_samples(Detector(copy_model(model)), self.samples)
        thresholds = dict(zip(head.class_names, head.thresholds, strict=True))
        for label in head.class_names:
            curve = compute_pr_curve(detections, label)
            if curve and (threshold := curve.find_best_threshold()):
                thresholds[label] = threshold
        head.thresholds = list(thresholds.values())
        scores = score_boxes(detections, thresholds)
        class_scores = {f"ap50_{label}": row["ap50"] for label, row in scores["classes"].items()}
        return {"val_map50": scores["map50"], **class_scores}
