"""Reads a photo's position, time, camera intrinsics and range from its EXIF and XMP metadata."""

import math
import re
import struct
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from crack_tf.image.io import PhotoError, open_image

FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
MM_PER_RESOLUTION_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
# The ranges of the longer side of real sensors: compact cameras, 1 inch, Four Thirds and 1.5 inch,
# APS-C, APS-H, full frame, and medium format.
SENSOR_WIDTH_RANGES_MM = [
    (5.6, 6.4), (7.1, 7.7), (12.8, 13.4), (17.2, 19.0), (22.0, 24.0), (27.8, 29.0), (35.4, 37.5),
    (43.5, 44.5), (53.0, 54.0),
]  # fmt: skip
SENSOR_ASPECT_RATIOS = (4 / 3, 3 / 2)
ASPECT_RATIO_TOLERANCE = 0.02
# The `Model` of DJI cameras with a 3:2 sensor: Phantom 4 Pro and RTK, Mavic 2 Pro, Air 2S, and
# Zenmuse X4S, X7 and P1.
DJI_3_2_MODEL_PATTERN = re.compile(r"FC6310|L1D-20c|FC3411|FC6510|FC6540|ZenmuseP1")
DJI_THERMAL_SIZES = ((512, 640), (1024, 1280))
DJI_THERMAL_NAME_PATTERN = re.compile(r"DJI_[\d_]+_[TR]$")  # Thermal or radiometric.
# A camera's own `Software` tag has no words but these and its make and model.
FIRMWARE_WORDS = {"firmware", "version", "ver", "digital", "camera"}
# DJI writes XMP properties as attributes; editors may rewrite them as elements.
DJI_PROPERTY_PATTERN = re.compile(r"""drone-dji:(\w{1,40})(?:=["']|>)([^"'<]{1,400})""")

NO_FOCAL_LENGTH = "its EXIF gives no 35 mm-equivalent focal length, nor one with a sensor size"
CROPPED = "it was cropped after it was taken, so its field of view is unknown"
DIGITAL_ZOOM = "it was taken with digital zoom, so its field of view is unknown"
RESIZED = "it may have been resized, and its EXIF no longer gives the original size"
PARTIAL_SENSOR = "it is neither 4:3 nor 3:2, so the part of the sensor that it covers is unknown"

Tags = dict[int, Any]
Size = tuple[int, int]


@dataclass(frozen=True)
class Exif:
    """The metadata that a survey uses. A missing or invalid value is `None`.

    Attributes:
        gps: `(latitude, longitude)` in degrees.
        taken: When the photo was taken, in ISO 8601.
        focal_length_px: The focal length, in pixels of the photo at its current size.
        focal_note: Why `focal_length_px` is `None`.
        distortion: OpenCV's lens model `[fx, fy, cx, cy, k1, k2, p1, p2, k3]`, optionally followed
            by `k4, k5, k6`, in pixels of the upright photo.
        distance_m: The laser rangefinder's distance to the center of the frame.
        is_thermal: Whether a thermal infrared camera took the photo.
    """

    gps: tuple[float, float] | None = None
    taken: str | None = None
    focal_length_px: float | None = None
    focal_note: str | None = NO_FOCAL_LENGTH
    distortion: list[float] | None = None
    distance_m: float | None = None
    is_thermal: bool = False


def read_exif(path: str | Path) -> Exif:
    """Reads a photo's metadata without decoding its pixels.

    Returns:
        The metadata; `Exif()` if the file or its EXIF cannot be read.
    """
    try:
        with open_image(path) as image:
            exif, size = image.getexif(), (image.height, image.width)
            tags, gps_tags = {**exif, **exif.get_ifd(IFD.Exif)}, exif.get_ifd(IFD.GPSInfo)
            xmp = _get_xmp(image)
    except (PhotoError, struct.error, TypeError, LookupError, OverflowError):
        return Exif()
    dji_properties = {name: value.strip() for name, value in DJI_PROPERTY_PATTERN.findall(xmp)}
    focal_length_px, focal_note = _compute_focal_length(tags, size)
    distortion = None
    if focal_length_px is not None:
        focal_length_px, distortion = _apply_dji_calibration(
            dji_properties, tags, size, focal_length_px
        )
    distance_m = _parse_number(dji_properties.get("LRFTargetDistance"))
    has_distance = dji_properties.get("LRFStatus") == "Normal" and distance_m > 0
    return Exif(
        gps=_parse_position(gps_tags),
        taken=_parse_time(tags),
        focal_length_px=focal_length_px,
        focal_note=focal_note,
        distortion=distortion,
        distance_m=distance_m if has_distance else None,
        is_thermal=_is_thermal(Path(path), tags, xmp, size),
    )


def _get_xmp(image: Image.Image) -> str:
    xmp = image.info.get("xmp")
    return xmp.decode(errors="replace") if isinstance(xmp, bytes) else ""


def _parse_position(tags: Tags) -> tuple[float, float] | None:
    latitude = _parse_degrees(tags.get(GPS.GPSLatitude), tags.get(GPS.GPSLatitudeRef), "NS")
    longitude = _parse_degrees(tags.get(GPS.GPSLongitude), tags.get(GPS.GPSLongitudeRef), "EW")
    # A receiver without a fix writes (0, 0), or the status "V" for void.
    has_fix = (latitude, longitude) != (0, 0) and _parse_text(tags.get(GPS.GPSStatus)) != "V"
    is_in_range = abs(latitude) <= 90 and abs(longitude) <= 180
    return (latitude, longitude) if has_fix and is_in_range else None


def _parse_degrees(parts: Any, hemisphere: Any, hemisphere_letters: str) -> float:
    """Converts degrees, minutes and seconds to signed degrees; NaN if they are invalid."""
    signs = dict(zip(hemisphere_letters, (1, -1), strict=True))
    sign = signs.get(_parse_text(hemisphere)[:1].upper(), math.nan)
    parts = parts if isinstance(parts, tuple) and parts else (parts,)
    return sign * sum(abs(_parse_number(part)) / 60**index for index, part in enumerate(parts[:3]))


def _parse_time(tags: Tags) -> str | None:
    # Not `DateTime`, which an editor sets to the time of saving.
    timestamp = _parse_text(tags.get(Base.DateTimeOriginal) or tags.get(Base.DateTimeDigitized))
    offset = _parse_text(tags.get(Base.OffsetTimeOriginal))
    pattern = "%Y:%m:%d %H:%M:%S"
    for arguments in [(timestamp + offset, pattern + "%z"), (timestamp, pattern)]:
        try:
            return datetime.strptime(*arguments).isoformat()
        except ValueError:
            continue
    return None


def _compute_focal_length(tags: Tags, size: Size) -> tuple[float | None, str | None]:
    """Returns the focal length in pixels and `None`, or `None` and the reason."""
    recorded_size = _get_recorded_size(tags)
    if recorded_size and not _has_aspect_ratio(size, max(recorded_size) / min(recorded_size)):
        return None, CROPPED
    # Some manufacturers include digital zoom in the focal length and others do not.
    if _parse_number(tags.get(Base.DigitalZoomRatio)) > 1.02:
        return None, DIGITAL_ZOOM

    equivalent_mm = _parse_number(tags.get(Base.FocalLengthIn35mmFilm))
    sensor_diagonal_px = _compute_sensor_diagonal_px(tags, size)
    if equivalent_mm > 0 and sensor_diagonal_px:
        return equivalent_mm / FULL_FRAME_DIAGONAL_MM * sensor_diagonal_px, None

    focal_length_mm = _parse_number(tags.get(Base.FocalLength))
    px_per_unit = _parse_number(tags.get(Base.FocalPlaneXResolution))
    unit_mm = MM_PER_RESOLUTION_UNIT.get(tags.get(Base.FocalPlaneResolutionUnit, 2))
    if not (focal_length_mm > 0 and px_per_unit > 0 and unit_mm):
        return None, PARTIAL_SENSOR if equivalent_mm > 0 else NO_FOCAL_LENGTH
    # The focal-plane resolution refers to the original size, which an editor may have overwritten.
    if recorded_size is None or _may_have_overwritten_size(tags, recorded_size, size):
        return None, RESIZED
    sensor_width_mm = max(recorded_size) / px_per_unit * unit_mm
    if not any(low <= sensor_width_mm <= high for low, high in SENSOR_WIDTH_RANGES_MM):
        return None, RESIZED if sensor_width_mm < SENSOR_WIDTH_RANGES_MM[-1][1] else NO_FOCAL_LENGTH
    return focal_length_mm / sensor_width_mm * max(size), None


def _get_recorded_size(tags: Tags) -> tuple[float, float] | None:
    height = _parse_number(tags.get(Base.ExifImageHeight))
    width = _parse_number(tags.get(Base.ExifImageWidth))
    return (height, width) if height > 0 and width > 0 else None


def _has_aspect_ratio(size: Size, aspect_ratio: float) -> bool:
    return abs(max(size) / min(size) / aspect_ratio - 1) <= ASPECT_RATIO_TOLERANCE


def _compute_sensor_diagonal_px(tags: Tags, size: Size) -> float | None:
    """Returns the whole sensor's diagonal, to which the 35 mm equivalent refers, in pixels."""
    if DJI_3_2_MODEL_PATTERN.match(_parse_text(tags.get(Base.Model))):
        sensor_aspect_ratio = 3 / 2
    elif any(_has_aspect_ratio(size, ratio) for ratio in SENSOR_ASPECT_RATIOS):
        return math.hypot(*size)
    elif _is_dji(tags):
        sensor_aspect_ratio = 4 / 3
    else:
        return None  # Some manufacturers adjust the equivalent to an in-camera crop; others do not.
    sensor_width_px = max(max(size), min(size) * sensor_aspect_ratio)
    return math.hypot(sensor_width_px, sensor_width_px / sensor_aspect_ratio)


def _may_have_overwritten_size(tags: Tags, recorded_size: tuple[float, float], size: Size) -> bool:
    """Returns whether `recorded_size` may be an editor's output size rather than the camera's."""
    camera_name = f"{_parse_text(tags.get(Base.Make))} {_parse_text(tags.get(Base.Model))}".lower()
    # Canon writes the resolution as 1000 × the original width over the sensor's width.
    numerator = getattr(tags.get(Base.FocalPlaneXResolution), "numerator", 0)
    if camera_name.startswith("canon") and numerator >= 10**6 and numerator % 1000 == 0:
        return numerator // 1000 != max(recorded_size)
    if max(recorded_size) != max(size):
        return False  # The editor left it unchanged.
    software_words = re.findall("[a-z]{3,}", _parse_text(tags.get(Base.Software)).lower())
    return any(word not in FIRMWARE_WORDS and word not in camera_name for word in software_words)


def _apply_dji_calibration(
    properties: dict[str, str], tags: Tags, size: Size, nominal_focal_length_px: float
) -> tuple[float, list[float] | None]:
    """Returns the calibrated focal length and the lens model, if XMP has them.

    Both are rescaled if the photo was resized, and ignored if they contradict the nominal value.
    """
    original_width = 2 * _parse_number(properties.get("CalibratedOpticalCenterX"))
    if not original_width > 0:
        original_width = max(_get_recorded_size(tags) or size)
    resize_factor = max(size) / original_width

    # The format is "date;fx,fy,cx,cy,k1,k2,p1,p2,k3", with cx and cy relative to the center.
    text = properties.get("DewarpDataK6") or properties.get("DewarpData", "")
    values = [_parse_number(value) for value in text.rpartition(";")[2].split(",")]
    has_lens_model = len(values) in (9, 12) and all(map(math.isfinite, values))
    is_distorted = has_lens_model and properties.get("DewarpFlag") == "0"
    focal_lengths = (
        values[:2] if is_distorted else [_parse_number(properties.get("CalibratedFocalLength"))] * 2
    )
    fx, fy = (resize_factor * focal_length for focal_length in focal_lengths)
    if not all(0.85 < value / nominal_focal_length_px < 1.15 for value in (fx, fy)):
        return nominal_focal_length_px, None
    if not is_distorted:
        return fx, None

    height, width = size
    orientation = tags.get(Base.Orientation, 1)
    offset_x, offset_y, k1, k2, p1, p2, *higher_terms = values[2:]
    if orientation != 1 or height > width:
        # Only the radial terms are invariant to rotation. The others are small.
        offset_x = offset_y = p1 = p2 = 0.0
        height, width = (width, height) if orientation in (5, 6, 7, 8) else (height, width)
    cx, cy = (width - 1) / 2 + resize_factor * offset_x, (height - 1) / 2 + resize_factor * offset_y
    return (fx + fy) / 2, [fx, fy, cx, cy, k1, k2, p1, p2, *higher_terms]


def _is_dji(tags: Tags) -> bool:
    make, model = _parse_text(tags.get(Base.Make)), _parse_text(tags.get(Base.Model))
    return make == "DJI" or (make == "Hasselblad" and model.endswith("D-20c"))


def _is_thermal(path: Path, tags: Tags, xmp: str, size: Size) -> bool:
    if "InfraredCamera" in xmp or ">LWIR<" in xmp:
        return True
    if _parse_text(tags.get(Base.Make)).startswith("FLIR"):
        return True
    return _is_dji(tags) and (
        size in DJI_THERMAL_SIZES or bool(DJI_THERMAL_NAME_PATTERN.search(path.stem))
    )


def _parse_number(value: Any) -> float:
    """Returns a finite number, or else NaN, which fails every comparison."""
    try:
        number = float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return math.nan
    return number if math.isfinite(number) else math.nan


def _parse_text(value: Any) -> str:
    return value.strip("\0 ") if isinstance(value, str) else ""
