"""The scale options of `inspect`, and the scale that they give a photo."""

from collections.abc import Sequence
from pathlib import Path

from crack_tf.inspection.photos import DecodedPhoto, Photo
from crack_tf.inspection.scale_table import ScaleTable
from crack_tf.measurement.marker import find_marker
from crack_tf.measurement.scale import Scale, validate_positive

# The option that applies to one photo, such as `{"distance_m": 2.5}`. It is empty without a
# scale option, and `{"table": None}` if the scale table has no value for the photo.
type ScaleSetting = dict[str, float | None]


class ScaleSource:
    """At most one way to get a scale.

    Args:
        mm_per_px: The pixel size in every photo.
        distance_m: The distance from lens to surface; the focal length comes from EXIF.
        table: A CSV file that gives either of those for each photo.
        marker_mm: The side of the black square of a printed marker in each photo.

    Raises:
        ValueError: If several options are given, or one is invalid.
    """

    def __init__(
        self,
        mm_per_px: float | None = None,
        distance_m: float | None = None,
        table: str | Path | None = None,
        marker_mm: float | None = None,
    ) -> None:
        numbers = {"mm_per_px": mm_per_px, "distance_m": distance_m, "marker_mm": marker_mm}
        options = numbers | {"scale_csv": table}
        given_names = [name for name, value in options.items() if value is not None]
        if len(given_names) > 1:
            raise ValueError(f"Expected one source of scale, got {' and '.join(given_names)}.")
        self.table = None if table is None else ScaleTable(table)
        self._setting: ScaleSetting = {
            name: validate_positive(name, value)
            for name, value in numbers.items()
            if value is not None
        }

    def validate(self, photos: Sequence[Photo], require_match: bool = True) -> None:
        """Raises `ValueError` if the table is ambiguous about `photos`, or names none of them."""
        if self.table:
            self.table.validate(photos, require_match)

    def get_setting(self, photo: Photo) -> ScaleSetting:
        if self.table is None:
            return self._setting
        row = self.table.find_row(photo)
        return dict(row.setting) if row and row.setting else {"table": None}


def compute_scale(setting: ScaleSetting, decoded: DecodedPhoto) -> tuple[Scale | None, str | None]:
    """Returns the scale that `setting` gives, or else the one in the file's metadata.

    Returns:
        `(scale, None)`, or `(None, note)` with the reason if a requested scale is missing.
    """
    exif, scale, note = decoded.exif, None, None
    match setting:
        case {"mm_per_px": float(mm_per_px)}:
            scale = Scale("mm_per_px", mm_per_px)
        case {"distance_m": float(distance_m)}:
            scale = Scale.from_exif(exif, distance_m)
            note = f"The distance gives no scale: {exif.focal_note}."
        case {"marker_mm": float(marker_mm)}:
            scale = find_marker(decoded.image, marker_mm)
            note = "No marker was found whole, sharp and large."
        case {"table": None}:
            note = "The scale table gives no value for this photo."
    if scale is None and decoded.georeference:
        scale = decoded.georeference.compute_scale(decoded.center)
    scale = scale or Scale.from_exif(exif)
    return scale, None if scale else note
