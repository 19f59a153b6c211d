"""Small synthetic surveys for the tests of the report."""

import csv
import json
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from crack_tf.inference.defects import Defect
from crack_tf.inspection.layout import (
    PlacedPhoto,
    SurfaceLayout,
    SurveyLayout,
    UnjoinedPair,
    save_layout,
)
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.output_images import save_mask, save_photo
from crack_tf.inspection.results import Result
from crack_tf.mapping.registration import NOT_PLANAR
from crack_tf.measurement.cracks import Crack, build_crack
from crack_tf.measurement.image_quality import Quality
from crack_tf.measurement.scale import Scale
from crack_tf.report.build import ReportBuilder
from crack_tf.report.decisions import DecisionLog
from crack_tf.report.elements import Element
from crack_tf.report.findings import create_view

SIZE = (120, 200)
TENTH_MM = Scale("mm_per_px", 0.1)
HOSTILE_NAMES = [
    "<script>alert(1)</script><img src=x onerror=alert(2)>.jpg",
    "=cmd|' /C calc'!A0.jpg",
    '裂缝/桥墩 "é", 50% #1?.jpg',
    "two\nlines {{7 * 7}} %%d ^J <!--.jpg",
]


def create_horizontal_crack(id: int, y: int, length_px: int, width_px: float) -> Crack:
    """A horizontal crack that starts at x = 20."""
    branch = np.array([[20, y, width_px], [20 + length_px, y, width_px]], float)
    return Crack(
        id=id,
        branches=[branch],
        length_px=float(length_px),
        mean_width_px=0.8 * width_px,
        max_width_px=width_px,
        width_error_px=0.3,
        max_width_at=(30.0, float(y)),
        orientation_deg=0.0,
    )


WIDE = create_horizontal_crack(1, y=30, length_px=160, width_px=4.0)
FINE = create_horizontal_crack(2, y=90, length_px=100, width_px=1.5)
# 1.5 px wide for 140 px, and then 12 px wide for 20 px.
TAPERED = replace(
    create_horizontal_crack(1, y=60, length_px=160, width_px=12),
    branches=[np.array([[20, 60, 1.5], [159.99, 60, 1.5], [160, 60, 12], [180, 60, 12]])],
    max_width_at=(170.0, 60.0),
)


def create_result(name="pier/a.jpg", cracks=(WIDE, FINE), scale=TENTH_MM, **changes) -> Result:
    """An unsaved result, whose mask is three rows high along each crack."""
    photo, mask = np.full((*SIZE, 3), 180, np.uint8), np.zeros(SIZE, bool)
    for crack in cracks:
        (x1, y), (x2, _) = crack.branches[0][[0, -1], :2].astype(int)
        mask[y - 1 : y + 2, x1 : x2 + 1] = True
    photo[mask] = 40
    values = {
        "path": f"Mill Bridge/photos/{name}",
        "size": SIZE,
        "cracks": [crack.apply_scale(scale) for crack in cracks],
        "quality": Quality(finest_width_px=1.4),
        "scale": scale,
        "original_scale": scale,
        "limit_mm": 0.3,
        "inspected": "2025-03-04T10:00:00",
        "model": "fast_unet",
        "photo_sha256": "abc",
        "pixels": (photo, mask),
    }
    values |= changes
    return Result(name=name, original_limit_mm=values["limit_mm"], **values)


SPALL = Defect("spalling", 0.8, (120, 50, 180, 80), id=1)
REBAR = Defect("exposed_rebar", 0.6, (130, 60, 170, 70), id=2)


def create_result_with_defects(
    name="pier/a.jpg", defects=(SPALL, REBAR), cracks=(), **changes
) -> Result:
    """A result with a detector's findings."""
    searched = {"detector": "yolov3", "defect_classes": ["spalling", "exposed_rebar"]}
    return create_result(name, cracks, defects=list(defects), **searched | changes)


def create_failed_result(name="pier/broken.jpg") -> Result:
    return Result(f"Mill Bridge/photos/{name}", name, error="it is not a photo")


def create_dark_result(name="deck/dark.jpg") -> Result:
    return create_result(name, cracks=(), quality=Quality(None, "too dark"))


def save_survey(root: Path, *results: Result) -> Path:
    """Saves results as `inspect` does."""
    root.mkdir(parents=True, exist_ok=True)
    output_directory = OutputDirectory(root)
    for result in results:
        if result.pixels:
            photo, mask = result.pixels
            result.files = save_photo(output_directory, result.name, photo)
            result.files |= save_mask(output_directory, result.name, photo, mask, result.defects)
        output_directory.append(result)
    return root


SURFACE_ID = "pier/surface-1"
OVERLAP_SHIFT_PX = 100


def save_overlapping_survey(root: Path, right_scale=TENTH_MM) -> Path:
    """Saves two photos whose halves overlap, and a third that was refused.

    On the surface, one crack runs from x = 20 to 280 at y = 30: 179 px of it in the left photo and
    180 px, measured wider, in the right. The left photo alone has a second crack, of 60 px.
    """

    def create_crack(id, y, start_x, stop_x, width_px):
        branch = np.array([[start_x, y, width_px], [stop_x, y, width_px]], float)
        return replace(build_crack([branch], 0.3), id=id)

    left_cracks = [create_crack(1, 30, 20, 199, 2), create_crack(2, 90, 10, 70, 1.5)]
    left = create_result("pier/a.jpg", left_cracks, photo_sha256="left")
    right_cracks = [create_crack(1, 30, 0, 180, 4)]
    right = create_result("pier/b.jpg", right_cracks, right_scale, photo_sha256="right")
    save_survey(root, left, right, create_result("pier/c.jpg", [FINE]))

    output_directory = OutputDirectory(root)
    mosaic = np.hstack([left.photo[:, :OVERLAP_SHIFT_PX], right.photo])
    photos = [
        PlacedPhoto(result.name, result.photo_sha256, SIZE, ((1, 0, x), (0, 1, 0), (0, 0, 1)), 0.5)
        for result, x in ((left, 0), (right, OVERLAP_SHIFT_PX))
    ]
    files = save_photo(output_directory, "mosaic", mosaic)
    unjoined = [UnjoinedPair(("pier/b.jpg", "pier/c.jpg"), NOT_PLANAR)]
    surface = SurfaceLayout(SURFACE_ID, mosaic.shape[:2], photos, files)
    save_layout(output_directory, SurveyLayout([surface], unjoined, is_stitched=True))
    return root


def create_sample_view(result: Result):
    """Returns the view of an unsaved result, without condition states."""
    return create_view(result, Element("pier"), rules=[])


def create_sample_context(root: Path, *results: Result, **options):
    """Builds the report of `results`, and returns its context, in which no view has an image."""
    builder = ReportBuilder(OutputDirectory(save_survey(root, *results)), **options)
    builder.build()
    context = builder.get_context(DecisionLog(), [])
    for view in context.views:
        view.image = None
    return context


def count_overlaps(boxes) -> int:
    """Counts the pairs of `xyxy` boxes that intersect."""
    return sum(
        a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
        for a, b in combinations(boxes, 2)
    )


def create_crack_rejection(crack: Crack, photo="pier/a.jpg") -> dict:
    through = crack.branches[0][:, :2].tolist()
    about = {"action": "reject", "photo": photo, "photo_sha256": "abc"}
    return about | {"length_px": crack.length_px, "through": through}


def create_defect_rejection(defect: Defect, photo="pier/a.jpg") -> dict:
    about = {"action": "reject_defect", "photo": photo, "photo_sha256": "abc"}
    return about | {"label": defect.label, "box": list(defect.box)}


def create_scale_decision(distance_mm: float, photo="pier/a.jpg") -> dict:
    """Returns a format 1 decision that 100 pixels are `distance_mm` long."""
    about = {"action": "scale", "photo": photo, "photo_sha256": "abc"}
    return about | {"between": [[10, 10], [90, 70]], "distance_mm": distance_mm}


def write_decisions(path: Path, *decisions: dict) -> Path:
    path.write_text(json.dumps({"format": 1, "decisions": decisions}))
    return path


def load_single_result(root: Path) -> Result:
    (result,) = OutputDirectory(root).read_results()
    return result


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
