"""The result type and the batch task of `classify`."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from html import escape
from pathlib import Path

import numpy as np

from crack_tf.class_names import CRACK
from crack_tf.image.drawing import heat_overlay
from crack_tf.image.io import encode_jpeg
from crack_tf.image.transforms import shrink_image
from crack_tf.inference.classifier import (
    BATCH_SIZE,
    MAX_PATCH_PX,
    Classifier,
    PatchScan,
    aggregate_patch_probabilities,
)
from crack_tf.inspection.batch_runner import PhotoTask
from crack_tf.inspection.csv_table import Row
from crack_tf.inspection.display import render_image
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.photos import DecodedPhoto, Photo, count_pixels, decode_photo

FAILED = "failed"
OVERLAY_MAX_SIDE_PX = 1600
CLASSIFICATION_COLUMNS = ["path", "crack_probability", "label"]
HEAT_MAP_MODES = ("large", "all", "none")


@dataclass(frozen=True, eq=False)
class Classification:
    """The predicted class of a patch or a whole photo.

    Attributes:
        path: The photo, as it was given.
        label: A class of the model, or `"failed"`.
        crack_probability: From 0 to 1; `None` if the photo failed.
        error: Why it failed.
        patch_probabilities: `(rows, columns)` crack probabilities of the photo's patches. An
            input of up to 320 px a side is a single patch.
        heat_map: From 0 to 1, in cells of 8 px: each patch's class activation map times its crack
            probability.
        source: The photo's file or its RGB array.
    """

    path: str
    label: str
    crack_probability: float | None = None
    error: str | None = None
    patch_probabilities: np.ndarray | None = field(default=None, repr=False)
    heat_map: np.ndarray | None = field(default=None, repr=False)
    source: Photo | Path | np.ndarray | None = field(default=None, repr=False)

    @property
    def is_large(self) -> bool:
        """Whether the photo was split into several patches."""
        return self.patch_probabilities is not None and self.patch_probabilities.size > 1

    def draw_heat_map(self, image: np.ndarray | None = None) -> np.ndarray:
        """Returns the heat map over the photo, as a uint8 RGB array of at most 1600 px a side.

        Args:
            image: The decoded photo, which saves reading `source` again.
        """
        if self.heat_map is None or self.source is None:
            raise ValueError(f"{self.path} has no heat map: {self.error}")
        if image is None:
            source = Photo(self.source, self.path) if isinstance(self.source, Path) else self.source
            image = decode_photo(source).image if isinstance(source, Photo) else source
        return heat_overlay(shrink_image(image, OVERLAY_MAX_SIDE_PX), self.heat_map)

    def _repr_html_(self) -> str:
        details = self.error or f"crack probability {self.crack_probability:.3f}"
        html = f"<p><b>{escape(self.path)}</b>: {escape(self.label)}, {escape(details)}</p>"
        return html if self.error else html + render_image(self.draw_heat_map(), "Heat map")


class ClassificationTask(PhotoTask[Classification]):
    """Classifies photos, and saves their heat maps.

    Args:
        classifier: The model.
        maps: One of `HEAT_MAP_MODES`.
        map_directory: Where to save heat maps; `None` saves none.
    """

    def __init__(self, classifier: Classifier, maps: str, map_directory: Path | None) -> None:
        if maps not in HEAT_MAP_MODES:
            raise ValueError(f"`maps` must be one of {HEAT_MAP_MODES}, got {maps!r}.")
        self._classifier = classifier
        self._maps = maps
        self._output = OutputDirectory(map_directory) if map_directory else None

    def process_image(self, decoded: DecodedPhoto) -> Classification:
        return classify_image(self._classifier, decoded.image)

    def process_batch(self, photos: Sequence[Photo]) -> list[Classification]:
        images = [decode_photo(photo).image for photo in photos]
        results = []
        for photo, image, scan in zip(photos, images, self._classifier.scan(images), strict=True):
            source = replace(photo, path=photo.path.absolute())
            result = build_classification(self._classifier, scan, photo.label, source)
            saves_map = self._maps == "all" or (self._maps == "large" and result.is_large)
            if self._output and saves_map:
                self._output.write(f"{photo.name}.jpg", encode_jpeg(result.draw_heat_map(image)))
            results.append(result)
        return results

    def create_failure(self, photo: Photo, error: str) -> Classification:
        return Classification(photo.label, FAILED, error=error)

    def split_into_batches(self, photos: Sequence[Photo]) -> list[Sequence[Photo]]:
        """Batches consecutive single patches, for which the per-call overhead dominates."""
        batches: list[Sequence[Photo]] = []
        for are_patches, group in itertools.groupby(photos, _is_single_patch):
            batches += itertools.batched(group, BATCH_SIZE if are_patches else 1, strict=False)
        return batches


def classify_image(classifier: Classifier, image: np.ndarray) -> Classification:
    """Classifies a `(height, width, 3)` uint8 RGB array."""
    return build_classification(classifier, next(classifier.scan([image])), "photo", image)


def build_classification(
    classifier: Classifier, scan: PatchScan, path: str, source: Photo | Path | np.ndarray
) -> Classification:
    """Aggregates the class probabilities of a photo's patches into one label."""
    probabilities, heat_map = scan
    patch_probabilities = probabilities[..., classifier.class_names.index(CRACK)]
    crack_probability = aggregate_patch_probabilities(patch_probabilities)
    class_means = dict(zip(classifier.class_names, probabilities.mean((0, 1)), strict=True))
    del class_means[CRACK]
    label = CRACK if crack_probability > 0.5 else max(class_means, key=class_means.__getitem__)
    return Classification(
        path, label, crack_probability, None, patch_probabilities, heat_map, source
    )


def get_classification_rows(result: Classification) -> list[Row]:
    probability = None if result.error else f"{result.crack_probability:.4f}"
    return [{"path": result.path, "crack_probability": probability, "label": result.label}]


def get_heat_map_directory(table_path: str | Path) -> Path:
    """Returns `NAME_maps` for the table `NAME.csv`."""
    return Path(table_path).with_name(f"{Path(table_path).stem}_maps")


def _is_single_patch(photo: Photo) -> bool:
    return 0 < (count_pixels(photo) or 0) <= MAX_PATCH_PX**2
