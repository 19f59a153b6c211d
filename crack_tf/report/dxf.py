"""The findings of a surface as a CAD drawing, in millimeters."""

from __future__ import annotations

import io
import math
import re
import textwrap
from collections.abc import Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np

from crack_tf.measurement.scale import Scale
from crack_tf.report.findings import INSPECTOR_MARK, Finding, View, get_box_outline
from crack_tf.report.label_placement import place_labels
from crack_tf.report.width_bands import COLORS, get_band_names

DXF_DIRECTORY = "dxf/"
DXF_VERSION = "AC1024"  # R2010. R12 is simpler, but has no units, and no Unicode for names.
CRACK_LAYERS = [
    f"CRACK {number} {name}".upper().replace(" ", "_")
    for number, name in enumerate(get_band_names("mm"), 1)
]
OTHER_LAYERS = ("LABELS", "DEFECTS", "OUTLINE", "NOT_ASSESSED", "EXCLUDED", "LEGEND")
# The nearest AutoCAD Color Index of each band, for programs without true color.
COLOR_INDICES = [5, 151, 2, 30, 1, 6]
# In hundredths of a millimeter on paper. Drawn at its true width, a hairline would vanish.
LINE_WEIGHTS = [13, 18, 25, 35, 50, 70]
FLIP_Y = (1, -1)  # In a photo y points down, and in CAD up.
# Above the handles of the template, and below those that CAD assigns to new entities.
HANDLES = range(0x1000, 0x10000000)
DECIMALS = 3

# The following are in units of the text height.
CHARACTER_WIDTH, WIDE_CHARACTER_WIDTH, LINE_HEIGHT = 0.9, 1.5, 1.5
WIDE_CHARACTER = re.compile(r"[A-Z\x80-\U0010ffff]")
MAX_LABEL_AREA_FRACTION = 0.1
LEGEND_LINE_LENGTH = 60
LIMIT_SUFFIXES = {"over": " (over)", "uncertain": " (uncertain)"}

# Placeholders for the viewport's height and center, which occur nowhere else in the template.
VIEWPORT_PLACEHOLDERS = (-1111.5, -2222.5, -3333.5)


def encode_drawing(view: View) -> bytes | None:
    """Returns the DXF file of a view; `None` if none of its findings has a size in millimeters."""
    findings = [finding for finding in view.findings if finding.length_unit == "mm"]
    scale = view.scale
    if scale is None or not findings:
        return None

    drawing = _Drawing()
    polylines = []
    for finding in findings:
        layers = [CRACK_LAYERS[band] for band, _ in finding.segments] or ["DEFECTS"]
        for layer, points_px in zip(layers, finding.polylines, strict=True):
            polylines.append(scale.to_mm(points_px) * FLIP_Y)
            drawing.add_polyline(polylines[-1], layer, is_closed=not finding.is_crack)
    regions = {"NOT_ASSESSED": view.unassessed_outlines, "EXCLUDED": view.excluded_outlines}
    for layer, outlines in regions.items():
        for points_px in filter(scale.covers_points, outlines):
            drawing.add_polyline(scale.to_mm(points_px) * FLIP_Y, layer, is_closed=True)
    outline = _get_outline_mm(view.size, scale) * FLIP_Y
    if len(outline):
        drawing.add_polyline(outline, "OUTLINE", is_closed=True)

    points = np.vstack([outline, *polylines])
    bounds = np.array([points.min(0), points.max(0)])
    bounds = _add_labels(drawing, findings, scale, bounds, polylines)
    text_height = np.ptp(bounds, axis=0).max() / 80
    legend_corner = np.array([bounds[1, 0] + 2 * text_height, bounds[1, 1]])
    legend_width = _add_legend(drawing, view, findings, legend_corner, text_height)
    bounds[1, 0] = legend_corner[0] + legend_width
    return drawing.encode(bounds)


def _get_outline_mm(size: tuple[int, int], scale: Scale) -> np.ndarray:
    """Returns the closed outline on the wall of the part of an image that `scale` reaches."""
    height, width = size
    outline_px = get_box_outline((0, 0, width, height))
    if not scale.covers_points(outline_px):
        grid = np.mgrid[0:width:33j, 0:height:33j].reshape(2, -1, 1).transpose(1, 2, 0) - 0.5
        reached = [point for point in grid if scale.covers_points(point)]
        if not reached:
            return np.empty((0, 2))
        hull = cv2.convexHull(np.array(reached, np.float32))[:, 0].astype(float)
        outline_px = np.vstack([hull, hull[:1]])
    return scale.to_mm(outline_px)


def _format_label(finding: Finding) -> str:
    if not finding.is_crack:
        return f"{finding.marked_tag}: {finding.label}"
    suffix = LIMIT_SUFFIXES.get(finding.limit_status or "", "")
    source = "gauge" if finding.is_gauged else "max"
    return f"{finding.marked_tag}: {source} {finding.width:.2f} mm{suffix}"


def _estimate_text_width(text: str) -> float:
    """Returns a generous estimate of the width of Arial text, in text heights."""
    wide_count = len(WIDE_CHARACTER.findall(text))
    return WIDE_CHARACTER_WIDTH * wide_count + CHARACTER_WIDTH * (len(text) - wide_count)


def _add_labels(
    drawing: _Drawing,
    findings: Sequence[Finding],
    scale: Scale,
    bounds: np.ndarray,
    polylines: Sequence[np.ndarray],
) -> np.ndarray:
    """Labels each finding, with a leader line, and returns `bounds` widened to hold the labels."""
    texts = [_format_label(finding) for finding in findings]
    relative_widths = np.array([_estimate_text_width(text) for text in texts])
    extent = np.ptp(bounds, axis=0)
    # The text shrinks as the number of findings grows, so that every label has room.
    max_area = MAX_LABEL_AREA_FRACTION * extent.max() * max(extent.min(), extent.max() / 10)
    height = min(extent.max() / 100, math.sqrt(max_area / (LINE_HEIGHT * relative_widths.sum())))
    min_extent = np.maximum(extent.max() / 10, (2 * height * relative_widths.max(), 0))
    padding = np.maximum(min_extent - extent, 0) / 2
    bounds = bounds + np.array([-padding, padding])

    anchors_px = np.array([finding.label_anchor for finding in findings])
    anchors = scale.to_mm(anchors_px) * FLIP_Y
    sizes = height * np.column_stack([relative_widths, np.full(len(texts), LINE_HEIGHT)])
    corners = place_labels(anchors, sizes[:, 0], sizes[0, 1], bounds.ravel(), polylines)
    # Each label is underlined, and its leader joins the nearer end of that line.
    underline_ends = corners + sizes * (1, 0)
    is_anchor_left = anchors[:, :1] < corners[:, :1] + sizes[:, :1] / 2
    near_ends = np.where(is_anchor_left, corners, underline_ends)
    far_ends = np.where(is_anchor_left, underline_ends, corners)
    baselines = corners + np.array([0, 0.3 * height])
    for index, finding in enumerate(findings):
        layer = "LABELS" if finding.is_crack else "DEFECTS"
        drawing.add_text(texts[index], baselines[index], height, layer)
        drawing.add_line(anchors[index], near_ends[index], layer)
        drawing.add_line(near_ends[index], far_ends[index], layer)
    return bounds


def _add_legend(
    drawing: _Drawing, view: View, findings: Sequence[Finding], corner: np.ndarray, height: float
) -> float:
    """Writes the title, the key and the remarks below the top left `corner`; returns the width."""
    lines: list[tuple[str, int | None]] = [(view.name, None)]
    if crack_lengths := [finding.band_lengths for finding in findings if finding.is_crack]:
        lines.append(("Crack length by local width:", None))
        band_lengths = zip(get_band_names("mm"), np.sum(crack_lengths, axis=0), strict=True)
        lines += [(f"{name}: {mm:.0f} mm", band) for band, (name, mm) in enumerate(band_lengths)]
    notes = {
        f"Limit: {view.limit_mm} mm": view.limit_mm is not None,
        f"{INSPECTOR_MARK} added or changed by the inspector": any(f.is_edited for f in findings),
        "Layer NOT_ASSESSED: defects are not ruled out": bool(view.unassessed_outlines),
        "Layer EXCLUDED: excluded by the inspector": bool(view.excluded_outlines),
        "Findings that the scale does not reach are omitted": len(findings) < len(view.findings),
    }
    paragraphs = [note for note, applies in notes.items() if applies]
    paragraphs += [f"Remark: {view.remark}"] * bool(view.remark)
    paragraphs += [f"Remark on {f.tag}: {f.remark}" for f in findings if f.remark]
    for paragraph in paragraphs:
        lines += [(line, None) for line in textwrap.wrap(paragraph, LEGEND_LINE_LENGTH)]

    for index, (text, band) in enumerate(lines):
        position = corner - (0, (1 + 2 * index) * height)
        if band is not None:
            start, stop = position + height * np.array([(0, 0.5), (3, 0.5)])
            drawing.add_line(start, stop, "LEGEND", band)
            position += (4 * height, 0)
        drawing.add_text(text, position, height, "LEGEND")
    return height * (4 + max(_estimate_text_width(text) for text, _ in lines))


class _Drawing:
    """Streams ezdxf entities into one empty document, which is twice as fast as a new document."""

    def __init__(self) -> None:
        from ezdxf.entities import Line, LWPolyline, Text
        from ezdxf.lldxf.tagwriter import TagWriter

        owner = create_template()[2]
        self._polyline, self._text = LWPolyline.new(owner=owner), Text.new(owner=owner)
        self._line, self._styled_line = Line.new(owner=owner), Line.new(owner=owner)
        self._handles = iter(HANDLES)
        self._entities = io.StringIO()
        self._writer = TagWriter(self._entities, DXF_VERSION)

    def add_polyline(self, points: np.ndarray, layer: str, is_closed: bool = False) -> None:
        """Adds an LWPOLYLINE. The last point of a closed one repeats its first."""
        rows = np.zeros((len(points) - is_closed, 5))  # x, y, start width, end width and bulge.
        rows[:, :2] = points[: len(rows)].round(DECIMALS)
        self._polyline.lwpoints.values = rows
        self._polyline.closed = is_closed
        self._write_entity(self._polyline, layer=layer)

    def add_line(
        self, start: np.ndarray, stop: np.ndarray, layer: str, band: int | None = None
    ) -> None:
        """Adds a LINE, in the style of a width band if `band` is given."""
        values = {"layer": layer, "start": _round_point(start), "end": _round_point(stop)}
        if band is None:
            self._write_entity(self._line, **values)
        else:
            self._write_entity(self._styled_line, **values, **_get_band_style(band))

    def add_text(self, text: str, position: np.ndarray, height: float, layer: str) -> None:
        self._write_entity(
            self._text,
            layer=layer,
            text=_escape_text(text),
            insert=_round_point(position),
            height=float(f"{height:.4g}"),
        )

    def encode(self, bounds: np.ndarray) -> bytes:
        """Returns the file, which opens zoomed to the `(2, 2)` minimum and maximum `bounds`."""
        head, tail, _ = create_template()
        viewport = [1.1 * np.ptp(bounds, axis=0).max(), *bounds.mean(0)]
        for placeholder, value in zip(VIEWPORT_PLACEHOLDERS, viewport, strict=True):
            head = head.replace(str(placeholder), f"{value:.3f}")
        return (head + self._entities.getvalue() + tail).encode(errors="replace")

    def _write_entity(self, entity: Any, **attributes: object) -> None:
        entity.dxf.handle = f"{next(self._handles):X}"
        entity.dxf.update(attributes)
        entity.export_dxf(self._writer)


def _round_point(point: np.ndarray) -> list[float]:
    return point.round(DECIMALS).tolist()


def _get_band_style(band: int) -> dict[str, Any]:
    return {
        "color": COLOR_INDICES[band],
        "true_color": int(COLORS[band][1:], 16),
        "lineweight": LINE_WEIGHTS[band],
    }


@cache
def create_template() -> tuple[str, str, str]:
    """Returns the text before a drawing's entities, the text after them, and their owner handle."""
    import ezdxf  # Slow to import, and a survey without a scale never needs it.

    document = ezdxf.new(DXF_VERSION, units=ezdxf.units.MM)
    document.styles.get("Standard").dxf.font = "arial.ttf"
    for band, layer in enumerate(CRACK_LAYERS):
        document.layers.add(layer, **_get_band_style(band))
    for layer in OTHER_LAYERS:
        document.layers.add(layer)
    document.set_modelspace_vport(VIEWPORT_PLACEHOLDERS[0], VIEWPORT_PLACEHOLDERS[1:])
    document.entitydb.handles.reset(f"{HANDLES.stop:X}")

    document.write(file := io.StringIO())
    head, separator, tail = file.getvalue().partition("\nENTITIES\n")
    return head + separator, tail, document.modelspace().layout_key


def _escape_text(text: str) -> str:
    r"""Keeps CAD from reading `%%d`, `%<field>%`, `\U+0041` or `^J` as control codes."""
    text = re.sub(r"[\x00-\x1f]", " ", text)
    text = re.sub(r"%(?=[%<])|\\(?=[UM]\+)", "\\g<0>\u200b", text, flags=re.IGNORECASE)
    return text.replace("^", "^ ")
