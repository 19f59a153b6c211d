"""Formats results as text, and as HTML for Jupyter."""

from __future__ import annotations

import base64
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING

import cv2
import numpy as np

from crack_tf.class_names import get_missing_classes
from crack_tf.image.drawing import draw_boxes, overlay
from crack_tf.image.io import encode_jpeg
from crack_tf.image.transforms import shrink_image
from crack_tf.inference.defects import Defect
from crack_tf.measurement.cracks import Crack
from crack_tf.measurement.image_quality import Quality

if TYPE_CHECKING:
    from crack_tf.inspection.results import Result

PREVIEW_MAX_SIDE_PX = 800
MAX_TABLE_ROWS = 20
HATCH_LINE_COUNT = 40
HATCH_COLOR = (255, 160, 0)
CRACK_HEADERS = ["Crack", "Length", "Mean width", "Max width", "±", "Orientation", "Note"]
DEFECT_HEADERS = ["Defect", "Class", "Score", "Box, width × height"]

SCALE_SOURCES = {
    "mm_per_px": "given",
    "distance": "camera distance",
    "marker": "printed marker",
    "two_points": "two points",
    "geotiff": "GeoTIFF",
    "rangefinder": "laser rangefinder",
    "overlap": "an overlapping photo",
}


def is_below_resolution(result: Result, width_px: float) -> bool:
    """Returns whether `width_px` is less than the finest width that the photo resolves."""
    return bool(result.quality and width_px < (result.quality.finest_width_px or 0))


def describe_problem(result: Result) -> str | None:
    """Returns why the photo failed or is not assessable, or `None`."""
    return result.error or result.problem


def format_counts(counts: Mapping[str, int]) -> str:
    """Returns text such as "exposed_rebar: 1, spalling: 2"."""
    return ", ".join(f"{name}: {count}" for name, count in sorted(counts.items()))


def format_defect_counts(defects: Iterable[Defect]) -> str:
    return format_counts(Counter(defect.label for defect in defects))


def describe_scope(looked_for: Sequence[str]) -> str:
    """Lists the classes that were and were not searched for."""
    text = f"Looked for: {', '.join(looked_for)}."
    if missing_classes := get_missing_classes(looked_for):
        text += f" Not looked for: {', '.join(missing_classes)}."
    return text


def draw_defects(image: np.ndarray, defects: Sequence[Defect], zoom: float = 1) -> np.ndarray:
    """Draws labeled boxes, in place, on an image that was resized by the factor `zoom`."""
    boxes = np.multiply([defect.box for defect in defects], zoom)
    labels = [defect.label for defect in defects]
    return draw_boxes(image, boxes, labels, [defect.score for defect in defects])


def hatch_unassessed_regions(
    image: np.ndarray, quality: Quality | None, zoom: float = 1
) -> np.ndarray:
    """Hatches, in place, the regions that could not be assessed, unless that is the whole image."""
    if quality is None or quality.unassessed_fraction == 1:
        return image
    spacing_px = max(8, max(image.shape[:2]) // HATCH_LINE_COUNT)
    line_px = max(2, spacing_px // 12)
    for box in quality.unassessed_regions:
        left, top, right, bottom = (round(zoom * value) for value in box)
        region = image[top:bottom, left:right]
        height, width = region.shape[:2]
        # The phase aligns the lines of adjacent regions.
        for x in range(-((left + top) % spacing_px), width + height, spacing_px):
            # The black outline keeps a line visible on a wall of its own color.
            for color, thickness in [((0, 0, 0), 2 * line_px + 1), (HATCH_COLOR, line_px)]:
                cv2.line(region, (x, 0), (x - height, height), color, thickness)
    return image


def render_image(image: np.ndarray, description: str) -> str:
    """Returns an `<img>` element with the RGB array embedded as a JPEG."""
    jpeg = base64.b64encode(encode_jpeg(image)).decode()
    return f'<img src="data:image/jpeg;base64,{jpeg}" alt="{description}" style="max-width:100%">'


def render_result(result: Result) -> str:
    """Returns a result's status, overlay and findings as an HTML fragment."""
    heading: str = result.status
    if problem := describe_problem(result):
        heading += f" ({problem})"
    if result.defects:
        heading = f"{format_defect_counts(result.defects)}; {heading}"
    html = f"<p><b>{escape(result.name)}</b>: {escape(heading)}</p>"
    if result.error is None:
        crack_rows = [_format_crack(result, crack) for crack in result.cracks]
        defect_rows = [_format_defect(result, defect) for defect in result.defects]
        html += f"{_render_overlay(result)}<p>{escape(_describe_scale(result))}</p>"
        html += _render_table("cracks", CRACK_HEADERS, crack_rows)
        html += _render_table("defects", DEFECT_HEADERS, defect_rows)
        html += f"<p>{escape(describe_scope(result.looked_for))}</p>"
    return f"<div>{html}</div>"


def _render_overlay(result: Result) -> str:
    try:
        image = result.picture("overlay") if result.files else overlay(result.photo, result.mask)
    except ValueError:
        return "<p>The overlay is missing.</p>"
    preview = shrink_image(image, PREVIEW_MAX_SIDE_PX)
    if not result.files:  # A saved overlay already has its boxes and hatching.
        zoom = max(preview.shape[:2]) / max(image.shape[:2])
        draw_defects(hatch_unassessed_regions(preview, result.quality, zoom), result.defects, zoom)
    return render_image(preview, "Cracks in red, and other defects in boxes")


def _describe_scale(result: Result) -> str:
    if result.scale is None:
        reason = f" ({result.scale_note})" if result.scale_note else ""
        return f"No scale{reason}, so sizes are in pixels."
    source = SCALE_SOURCES[result.scale.source]
    text = f"Scale: {result.mm_per_px:.3g} mm per pixel ({source})."
    if result.finest_width_mm:
        text += f" Finest width: {result.finest_width_mm:.2f} mm."
    return text


def _format_defect(result: Result, defect: Defect) -> list[str]:
    size_mm = defect.get_size_mm(result.scale)
    height, width = size_mm or defect.size_px
    size = f"{width:.0f} × {height:.0f} {'mm' if size_mm else 'px'}"
    return [defect.tag, defect.label, f"{defect.score:.2f}", size]


def _format_crack(result: Result, crack: Crack) -> list[str]:
    unit = "px" if crack.length_mm is None else "mm"
    length, *widths = (
        getattr(crack, f"{name}_{unit}")
        for name in ("length", "mean_width", "max_width", "width_error")
    )
    notes = []
    if (limit_status := result.limit_status(crack)) == "over":
        notes.append(f"over {result.limit_mm:g} mm")
    elif limit_status == "uncertain":
        notes.append(f"may exceed {result.limit_mm:g} mm")
    if is_below_resolution(result, crack.mean_width_px):
        notes.append("mean below the finest width")
    return [
        str(crack.id),
        f"{length:.0f} {unit}",
        *(f"{width:.2f} {unit}" for width in widths),
        f"{crack.orientation_deg:.0f}°",
        ", ".join(notes),
    ]


def _render_table(attribute: str, headers: list[str], rows: list[list[str]]) -> str:
    if not rows:
        return ""
    body = "".join(_render_row("td", cells) for cells in rows[:MAX_TABLE_ROWS])
    html = f"<table>{_render_row('th', headers)}{body}</table>"
    if len(rows) > MAX_TABLE_ROWS:
        html += f"<p>{len(rows) - MAX_TABLE_ROWS} more in <code>.{attribute}</code>.</p>"
    return html


def _render_row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
