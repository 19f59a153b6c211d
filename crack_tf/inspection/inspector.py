"""The per-photo pipeline of `inspect`, from the scale to the measured cracks and defects."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import numpy as np

from crack_tf import __version__
from crack_tf.filesystem import escape_path
from crack_tf.inference.multiscale import SegmentFunction
from crack_tf.inference.postprocessing import DEFAULT_SETTINGS, PostprocessingSettings, find_cracks
from crack_tf.inference.segmenter import Segmenter
from crack_tf.inference.verifier import ScoreMap, Verifier
from crack_tf.inspection.batch_runner import PhotoTask
from crack_tf.inspection.detection import DefectSearch
from crack_tf.inspection.photos import DecodedPhoto, Photo, decode_photo
from crack_tf.inspection.results import Result
from crack_tf.inspection.scale_source import ScaleSetting, ScaleSource, compute_scale
from crack_tf.inspection.verification import add_confidence
from crack_tf.measurement.extraction import extract_cracks
from crack_tf.measurement.image_quality import THERMAL, Quality, assess_quality
from crack_tf.measurement.marker import remove_marker
from crack_tf.measurement.scale import validate_positive


def predict_crack_mask(
    segment: SegmentFunction,
    image: np.ndarray,
    verifier: Verifier | None = None,
    settings: PostprocessingSettings = DEFAULT_SETTINGS,
) -> np.ndarray:
    """Returns the crack mask that `inspect` reports for an image.

    Args:
        segment: A `Segmenter`, or any function from an RGB array to uint8 probabilities.
        image: `(height, width, 3)` uint8 RGB.
        verifier: The output of `verification.load_verifier`.
        settings: The post-processing thresholds.

    Returns:
        A `(height, width)` boolean array.

    Example:
        >>> mask = predict_crack_mask(Segmenter.get_cached("fast_unet"), read_photo("pier.jpg"))
    """
    mask, _ = _find_verified_cracks(segment, image, verifier, settings)
    return extract_cracks(image, mask)[1]


def _find_verified_cracks(
    segment: SegmentFunction,
    image: np.ndarray,
    verifier: Verifier | None,
    settings: PostprocessingSettings = DEFAULT_SETTINGS,
) -> tuple[np.ndarray, ScoreMap | None]:
    mask = find_cracks(segment, image, settings)
    return verifier.verify(image, mask, settings) if verifier else (mask, None)


@dataclass
class Inspector(PhotoTask[Result]):
    """The models, and the settings that affect their results."""

    segmenter: Segmenter
    scales: ScaleSource = field(default_factory=ScaleSource)
    limit_mm: float | None = None
    search: DefectSearch | None = None
    verifier: Verifier | None = None

    def __post_init__(self) -> None:
        if self.limit_mm is not None:
            self.limit_mm = validate_positive("limit_mm", self.limit_mm)

    def inspect_image(self, image: np.ndarray) -> Result:
        """Inspects an upright `(height, width, 3)` uint8 RGB array."""
        return self.process_image(DecodedPhoto(image))

    def inspect_path(self, path: Path) -> Result:
        """Inspects a photo's file. Raises `PhotoError` if it is unreadable."""
        photo = Photo(path, escape_path(path.name))
        return self.inspect_photo(photo, self._create_result(photo))

    def inspect_photo(self, photo: Photo, template: Result) -> Result:
        """Returns `template` with the findings, using its `scale_setting` and `limit_mm`."""
        return self._analyze(decode_photo(photo), template)

    def compute_settings_digest(self, scale_setting: ScaleSetting, limit_mm: float | None) -> str:
        """Returns a digest of everything except the photo that affects a result."""
        search = self.search and [self.search.detector.digest, str(self.search.tile_px)]
        models = [self.segmenter.digest, self.verifier and self.verifier.digest, search]
        settings = [__version__, models, scale_setting, limit_mm]
        return hashlib.sha256(json.dumps(settings).encode()).hexdigest()

    def process_image(self, decoded: DecodedPhoto) -> Result:
        return self._analyze(decoded, self._create_result(Photo(Path("photo"), "photo")))

    def process_batch(self, photos: Sequence[Photo]) -> list[Result]:
        (photo,) = photos
        return [self.inspect_photo(photo, self._create_result(photo)).pack(photo)]

    def create_failure(self, photo: Photo, error: str) -> Result:
        return replace(self._create_result(photo), error=error)

    def _create_result(self, photo: Photo) -> Result:
        return Result(
            photo.label,
            photo.name,
            fragment=photo.fragment,
            scale_setting=self.scales.get_setting(photo),
            limit_mm=self.limit_mm,
            original_limit_mm=self.limit_mm,
        )

    def _analyze(self, decoded: DecodedPhoto, template: Result) -> Result:
        image, valid_mask = decoded.image, decoded.valid_mask
        scale_setting = template.scale_setting or {}
        scale, scale_note = compute_scale(scale_setting, decoded)
        result = replace(
            template,
            size=image.shape[:2],
            valid_fraction=decoded.valid_fraction,
            scale=scale,
            original_scale=scale,
            scale_note=scale_note,
            georeference=decoded.georeference,
            gps=decoded.gps,
            taken=decoded.exif.taken,
            inspected=datetime.now().astimezone().isoformat(timespec="seconds"),
            model=self.segmenter.name,
            detector=self.search.detector.name if self.search else None,
            defect_classes=self.search.class_names if self.search else [],
        )
        if decoded.exif.is_thermal:
            return _mark_thermal(result, image)

        # A window's margin keeps the short end of a crack that continues in the next window.
        context_image, (rows, columns) = decoded.context or (image, np.s_[0:, 0:])
        mask, scores = _find_verified_cracks(self.segmenter, context_image, self.verifier)
        mask = np.ascontiguousarray(mask[rows, columns])
        if scale and scale.source == "marker":
            mask = remove_marker(mask, scale, scale_setting["marker_mm"] or 0)
        cracks, mask = extract_cracks(image, mask, scale, valid_mask)
        if scores:
            offset = columns.start, rows.start
            cracks = [add_confidence(crack, scores, offset) for crack in cracks]
        quality = assess_quality(image, valid_mask, mask)
        if quality.problem == THERMAL:
            return _mark_thermal(result, image)
        defects = self.search(image) if self.search else []
        return replace(
            result, cracks=cracks, defects=defects, quality=quality, pixels=(image, mask)
        )


def _mark_thermal(result: Result, image: np.ndarray) -> Result:
    """The models are not trained on thermal images, so their output there is meaningless."""
    size = image.shape[:2]
    quality = Quality.from_problem(THERMAL, size)
    return replace(result, quality=quality, pixels=(image, np.zeros(size, bool)))
