"""The result type and the batch task of `detect`, and the detector's part in `inspect`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from crack_tf.class_names import CRACK, normalize_class_name
from crack_tf.image.io import read_photo_downscaled
from crack_tf.inference.defects import Defect
from crack_tf.inference.detector import Detector
from crack_tf.inference.predictor import ModelSource
from crack_tf.inspection.batch_runner import PhotoTask
from crack_tf.inspection.csv_table import BOX_COLUMNS, Row, get_box_cells
from crack_tf.inspection.photos import DecodedPhoto, Photo, decode_photo, may_have_parts

DETECTION_COLUMNS = ["path", "status", *BOX_COLUMNS, "looked_for"]
# A model's own thresholds are tuned on photos that all show defects. Most survey photos show none.
SURVEY_MIN_SCORE = 0.3
# The shipped detector's seepage scores are low even where it is right.
SURVEY_MIN_SCORE_BY_CLASS = {"seepage": 0.15}


@dataclass(frozen=True)
class Detection:
    """The detector's output for one photo of a batch.

    Attributes:
        path: The photo, as it was given.
        defects: In descending order of score; `None` if the photo failed, so that it cannot be
            mistaken for one without defects.
        error: Why it failed.
        looked_for: The detector's class names; empty if the photo failed.
    """

    path: str
    defects: list[Defect] | None
    error: str | None = None
    looked_for: list[str] = field(default_factory=list)

    @property
    def status(self) -> str:
        """`"found"`, `"none found"` or `"failed"`."""
        if self.defects is None:
            return "failed"
        return "found" if self.defects else "none found"


class DetectionTask(PhotoTask[Detection]):
    """Runs a detector on each photo, and also on its tiles if `tile_px` is given."""

    def __init__(self, detector: Detector, tile_px: int | None) -> None:
        detector.validate_tile_px(tile_px)
        self._detector = detector
        self._tile_px = tile_px

    def process_image(self, decoded: DecodedPhoto) -> Detection:
        defects = self._detector(decoded.image, self._tile_px)
        return Detection("photo", defects, looked_for=self._detector.class_names)

    def process_batch(self, photos: Sequence[Photo]) -> list[Detection]:
        (photo,) = photos
        if may_have_parts(photo.path):
            return [replace(self.process_image(decode_photo(photo)), path=photo.label)]
        # Without tiles the detector downscales the image, so a JPEG is decoded at reduced size.
        min_side_px = None if self._tile_px else self._detector.input_px
        image, full_size = read_photo_downscaled(photo.path, min_side_px)
        full_extent = np.tile(full_size[::-1], 2)
        decoded_extent = np.tile(image.shape[1::-1], 2)
        defects = [
            replace(defect, box=tuple((defect.box * full_extent / decoded_extent).tolist()))
            for defect in self._detector(image, self._tile_px)
        ]
        return [Detection(photo.label, defects, looked_for=self._detector.class_names)]

    def create_failure(self, photo: Photo, error: str) -> Detection:
        return Detection(photo.label, None, error)


def get_detection_rows(result: Detection) -> list[Row]:
    """Returns a row for each box, or one row with the status if there is no box."""
    shared_cells: Row = {
        "path": result.path,
        "status": result.status,
        "looked_for": ", ".join(result.looked_for),
    }
    rows = [shared_cells | get_box_cells(defect) for defect in result.defects or ()]
    return rows or [shared_cells]


class DefectSearch:
    """Detects every class except cracks, which `inspect` takes from the segmenter.

    Attributes:
        class_names: The detector's class names, without the crack class.

    Raises:
        ValueError: If `tile_px` is too small, or the detector has only a crack class.
    """

    def __init__(self, model: ModelSource, tile_px: int | None = None) -> None:
        self.detector = Detector.get_cached(model)
        self.tile_px = tile_px
        self.detector.validate_tile_px(tile_px)
        thresholds = dict(zip(self.detector.class_names, self.detector.thresholds, strict=True))
        self.class_names = [name for name in thresholds if normalize_class_name(name) != CRACK]
        if not self.class_names:
            raise ValueError(
                f"`detector` must have a class other than crack; {self.detector.name} finds only "
                "cracks, which `inspect` takes from the segmenter. Pass it to `detect`."
            )
        # Crack boxes are excluded before NMS, or they could exhaust its limit on the box count.
        self._thresholds = [
            max(threshold, SURVEY_MIN_SCORE_BY_CLASS.get(name, SURVEY_MIN_SCORE))
            if name in self.class_names
            else math.inf
            for name, threshold in thresholds.items()
        ]

    def __call__(self, image: np.ndarray) -> list[Defect]:
        """Returns the defects in an RGB array, by descending score, with integer boxes."""
        defects = self.detector(image, self.tile_px, self._thresholds)
        return [_round_outward(defect) for defect in defects]


def create_defect_search(model: ModelSource | None, tile_px: int | None) -> DefectSearch | None:
    """Returns a `DefectSearch`, or `None` if `model` is `None` or `"none"`."""
    if model not in (None, "none"):
        return DefectSearch(model, tile_px)
    if tile_px is not None:
        raise ValueError(f"`tile_px` is {tile_px}, but it needs the detector, which is turned off.")
    return None


def _round_outward(defect: Defect) -> Defect:
    left, top, right, bottom = defect.box
    box = math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)
    return replace(defect, score=round(defect.score, 3), box=box)
