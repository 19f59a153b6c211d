"""The result of inspecting one photo, and its record in `results.jsonl`."""

from __future__ import annotations

import io
import math
from collections import Counter
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from crack_tf.class_names import CRACK, get_missing_classes
from crack_tf.filesystem import from_portable_path
from crack_tf.image.io import encode_mask, read_photo
from crack_tf.inference.defects import Defect
from crack_tf.inspection.display import render_result
from crack_tf.inspection.georeference import Georeference
from crack_tf.inspection.photos import Photo, decode_photo
from crack_tf.measurement.cracks import Crack
from crack_tf.measurement.image_quality import Quality
from crack_tf.measurement.scale import Scale

FORMAT_VERSION = 1
TOO_COARSE = "too coarse for the limit"
# Below one pixel, a crack's width cannot be told apart from its darkness.
MIN_LIMIT_PX = 1.0

type Status = Literal["failed", "cracked", "not assessable", "no cracks found"]
type Record = dict[str, Any]


@dataclass(eq=False, repr=False)
class Result:
    """The findings in one photo. Coordinates are pixels of the upright photo.

    Attributes:
        path: The photo, as it was given. In a saved result, `source` replaces an absolute path.
        name: A relative path that is unique in the survey.
        source: The photo's file, relative to `directory`.
        fragment: Empty, or which page, video frame or window of that file the photo is.
        source_missing: Whether the last run found the photo gone, replaced or unreadable. The
            result and its images are kept.
        source_error: The error, if it was unreadable.
        error: Why the photo could not be inspected; `None` if it was.
        size: `(height, width)`.
        valid_fraction: The fraction of the pixels that are not transparent.
        cracks: The reported cracks, longest first.
        rejected: The cracks that the model found and the inspector rejected.
        original_cracks: The model's cracks, if the inspector has edited any.
        defects: The other reported defects, such as spalling, by descending score.
        rejected_defects: The defects that the detector found and the inspector rejected.
        original_defects: The detector's defects, if the inspector has edited any.
        defect_classes: The classes that the detector looked for.
        excluded_regions: Polygons of `[x, y]` pixels that the inspector excluded.
        remark: The inspector's remark on the photo.
        reviewed: Whether the inspector has marked the photo as reviewed.
        quality: The photo's resolution, and the parts that could not be assessed.
        scale: The current scale, if there is one.
        original_scale: The scale that the photo was inspected with.
        scale_setting: The scale option that applied, such as `{"distance_m": 2.5}`.
        scale_note: Why that option gave no scale.
        limit_mm: The width above which a crack is flagged.
        original_limit_mm: The limit that the photo was inspected with.
        georeference: The map position of a GeoTIFF's pixels.
        gps: `(latitude, longitude)` in degrees.
        taken: When the photo was taken, in ISO 8601, from EXIF.
        inspected: When it was inspected, in ISO 8601.
        model: The segmenter's name.
        detector: The detector's name, if one ran.
        photo_sha256: The digest of the photo's file, combined with `fragment` if there is one.
        settings_sha256: The digest of the models and the settings.
        files: Saved images, relative to `directory`: `mask`, `overlay`, `photo` (an upright copy)
            and `thumbnail`; also `original_mask` once the inspector has changed the mask.
        directory: The survey's output directory, if the result was saved.
        pixels: The RGB array and the mask, if the result was not saved.
        packed: The photo's file and the mask as a PNG, instead of `pixels`.
    """

    path: str
    name: str
    source: str | None = None
    fragment: str = ""
    source_missing: bool = False
    source_error: str | None = None
    error: str | None = None
    size: tuple[int, int] | None = None
    valid_fraction: float = 1.0
    cracks: list[Crack] = field(default_factory=list)
    rejected: list[Crack] = field(default_factory=list)
    original_cracks: list[Crack] | None = None
    defects: list[Defect] = field(default_factory=list)
    rejected_defects: list[Defect] = field(default_factory=list)
    original_defects: list[Defect] | None = None
    defect_classes: list[str] = field(default_factory=list)
    excluded_regions: list[list[list[float]]] = field(default_factory=list)
    remark: str | None = None
    reviewed: bool = False
    quality: Quality | None = None
    scale: Scale | None = None
    original_scale: Scale | None = None
    scale_setting: dict[str, float | None] | None = None
    scale_note: str | None = None
    limit_mm: float | None = None
    original_limit_mm: float | None = None
    georeference: Georeference | None = None
    gps: tuple[float, float] | None = None
    taken: str | None = None
    inspected: str | None = None
    model: str | None = None
    detector: str | None = None
    photo_sha256: str | None = None
    settings_sha256: str | None = None
    files: dict[str, str] = field(default_factory=dict)
    directory: Path | None = None
    pixels: tuple[np.ndarray, np.ndarray] | None = None
    packed: tuple[Photo, bytes] | None = None

    @property
    def status(self) -> Status:
        """The outcome for cracks; `found` also counts the other defects.

        Only a photo that was read and is assessable throughout has "no cracks found".
        """
        if self.error is not None:
            return "failed"
        if self.cracks or any(defect.label == CRACK for defect in self.defects):
            return "cracked"
        return "not assessable" if self.problem else "no cracks found"

    @property
    def problem(self) -> str | None:
        """Why some or all of the photo cannot be assessed; `None` if all of it can."""
        if self.quality and self.quality.problem:
            return self.quality.problem
        return TOO_COARSE if self._limit_px < MIN_LIMIT_PX else None

    @property
    def is_too_coarse(self) -> bool:
        """Whether `limit_mm` is below one pixel, or below the photo's estimated finest width."""
        finest_width_px = self.quality.finest_width_px if self.quality else None
        return self._limit_px < max(finest_width_px or 0, MIN_LIMIT_PX)

    @property
    def _limit_px(self) -> float:
        return self.limit_mm / self.scale.mm_per_px if self.limit_mm and self.scale else math.inf

    @property
    def found(self) -> dict[str, int]:
        """The number of reported findings per class, such as `{"crack": 3, "spalling": 1}`."""
        labels = [CRACK] * len(self.cracks) + [defect.label for defect in self.defects]
        return dict(Counter(labels))

    @property
    def looked_for(self) -> list[str]:
        """The classes that could have been found."""
        return [] if self.error is not None else [CRACK, *self.defect_classes]

    @property
    def not_looked_for(self) -> list[str]:
        """Those of CSDI-YOLO's seven classes that are not in `looked_for`."""
        return get_missing_classes(self.looked_for)

    @property
    def source_path(self) -> Path | None:
        """The absolute path of the photo's file, if the result was saved."""
        if self.source is None or self.directory is None:
            return None
        return from_portable_path(self.source, self.directory)

    @property
    def photo(self) -> np.ndarray:
        """The upright photo, as a `(height, width, 3)` uint8 RGB array."""
        if self.packed:
            return decode_photo(self.packed[0]).image
        return self.pixels[0] if self.pixels else self.picture("photo")

    @property
    def mask(self) -> np.ndarray:
        """A `(height, width)` boolean array that is true on the reported cracks."""
        if self.packed:
            return np.asarray(Image.open(io.BytesIO(self.packed[1])).convert("L")) > 0
        return self.pixels[1] if self.pixels else self.picture("mask")[..., 0] > 0

    def pack(self, photo: Photo) -> Result:
        """Returns a copy that reads `photo` on demand, so that a long list fits in memory."""
        packed = replace(photo, path=photo.path.absolute()), encode_mask(self.mask)
        return replace(self, pixels=None, packed=packed)

    def picture(self, kind: str) -> np.ndarray:
        """Reads the saved image `files[kind]` as an RGB array."""
        if self.directory is None or kind not in self.files:
            raise ValueError(f"{self.path} has no {kind}: {self.error or 'it was not saved'}")
        return read_photo(self.directory / self.files[kind])

    @property
    def mm_per_px(self) -> float | None:
        return self.scale.mm_per_px if self.scale else None

    @property
    def finest_width_mm(self) -> float | None:
        """The width of the narrowest crack that the photo resolves."""
        if self.scale and self.quality and self.quality.finest_width_px:
            return self.quality.finest_width_px * self.scale.mm_per_px
        return None

    def over_limit(self, crack: Crack) -> bool | None:
        """Returns whether `crack` measures over `limit_mm`; `None` without a limit or a scale."""
        if self.limit_mm is None or crack.max_width_mm is None:
            return None
        return crack.max_width_mm > self.limit_mm

    def limit_status(self, crack: Crack) -> Literal["over", "under", "uncertain"] | None:
        """Compares `crack` with `limit_mm`, allowing for its uncertainty.

        Returns:
            `None` without a limit or a scale. In a photo that is too coarse for the limit, only a
            gauge reading is ever `"under"`.
        """
        if self.limit_mm is None:
            return None
        status = crack.compare_to_limit(self.limit_mm)
        is_unresolved = self.is_too_coarse and crack.gauge_width_mm is None
        return "uncertain" if status == "under" and is_unresolved else status

    @property
    def totals(self) -> dict[str, float | None]:
        """The total crack length, and its density over the photo's valid area."""
        totals: dict[str, float | None] = dict.fromkeys(
            ["total_length_px", "total_length_mm", "density_px_per_mp", "density_m_per_m2"]
        )
        if self.size is None:
            return totals
        length_px = sum(crack.length_px for crack in self.cracks)
        area_px = self.valid_fraction * self.size[0] * self.size[1]
        totals["total_length_px"] = length_px
        totals["density_px_per_mp"] = 1e6 * length_px / area_px if area_px else None
        if self.scale:
            length_mm = sum(crack.length_mm or 0 for crack in self.cracks)
            area_mm2 = self.valid_fraction * (self.scale.compute_area_mm2(self.size) or 0)
            totals["total_length_mm"] = length_mm
            totals["density_m_per_m2"] = 1e3 * length_mm / area_mm2 if area_mm2 else None
        return totals

    def __repr__(self) -> str:
        counts = f"{len(self.cracks)} cracks, {len(self.defects)} other defects"
        return f"<Result {self.name!r}: {self.status}, {self.error or counts}>"

    def _repr_html_(self) -> str:
        return render_result(self)

    def to_record(self) -> Record:
        """Returns the stored fields and the derived ones as JSON-serializable data."""
        record: dict[str, Any] = {"format": FORMAT_VERSION}
        record |= {name: getattr(self, name) for name in _STORED_FIELDS}
        for name in _DATACLASS_FIELDS:
            record[name] = record[name] and asdict(record[name])
        for name in _CRACK_FIELDS:
            record[name] = record[name] and [*map(self._serialize_crack, record[name])]
        for name in _DEFECT_FIELDS:
            record[name] = record[name] and [*map(asdict, record[name])]
        return record | {
            "status": self.status,
            "problem": self.problem,
            "too_coarse": self.is_too_coarse,
            "found": self.found,
            "looked_for": self.looked_for,
            "not_looked_for": self.not_looked_for,
            "mask": self.files.get("mask"),
            "overlay": self.files.get("overlay"),
            "mm_per_px": self.mm_per_px,
            "finest_width_mm": self.finest_width_mm,
            **self.totals,
        }

    def _serialize_crack(self, crack: Crack) -> Record:
        record = {name: getattr(crack, name) for name in _get_field_names(Crack)}
        record["branches"] = [branch.astype(float).round(2).tolist() for branch in crack.branches]
        return record | {
            "over_limit": self.over_limit(crack),
            "limit_status": self.limit_status(crack),
        }

    @classmethod
    def from_record(cls, record: Record, directory: Path | None = None) -> Result:
        """Inverts `to_record`. A field that an earlier release did not save gets its default."""
        values = {"original_limit_mm": record["limit_mm"]}
        values |= {name: record[name] for name in _STORED_FIELDS if name in record}
        for name, field_type in _DATACLASS_FIELDS.items():
            if values.get(name):
                values[name] = _deserialize(field_type, values[name])
        for name in ("size", "gps"):
            values[name] = values[name] and tuple(values[name])
        for name in _CRACK_FIELDS:
            if values.get(name):
                values[name] = [*map(_deserialize_crack, values[name])]
        for name in _DEFECT_FIELDS:
            if values.get(name):
                values[name] = [*map(_deserialize_defect, values[name])]
        return cls(**values, directory=directory)


def _get_field_names(dataclass_type: type) -> list[str]:
    return [dataclass_field.name for dataclass_field in fields(dataclass_type)]


_STORED_FIELDS = [
    name for name in _get_field_names(Result) if name not in ("directory", "pixels", "packed")
]
_DATACLASS_FIELDS = {
    "quality": Quality,
    "scale": Scale,
    "original_scale": Scale,
    "georeference": Georeference,
}
_CRACK_FIELDS = ("cracks", "rejected", "original_cracks")
_DEFECT_FIELDS = ("defects", "rejected_defects", "original_defects")


def _deserialize(dataclass_type: type, record: Record, **converted_values: Any) -> Any:
    values = {name: record[name] for name in _get_field_names(dataclass_type) if name in record}
    return dataclass_type(**values | converted_values)


def _deserialize_crack(record: Record) -> Crack:
    branches = [np.array(branch, float) for branch in record["branches"]]
    return _deserialize(
        Crack, record, branches=branches, max_width_at=tuple(record["max_width_at"])
    )


def _deserialize_defect(record: Record) -> Defect:
    return _deserialize(Defect, record, box=tuple(record["box"]))
