"""Layout of the numbered pictures and close-ups, shared by the printed page and the document.

All coordinates of a `Figure` are millimeters on paper, so that labels have one legible size.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import ImageColor

from crack_tf.image.drawing import get_class_color
from crack_tf.report.findings import Finding, View
from crack_tf.report.label_placement import place_labels
from crack_tf.report.width_bands import COLORS, simplify_polyline

Point = tuple[float, float]
Polyline = tuple[Point, ...]
Box = tuple[float, float, float, float]

MAX_SIZE_MM = (178.0, 125.0)
MIN_SIZE_MM = (70.0, 60.0)
CLOSE_UP_SIZE_MM = (57.0, 43.0)
LABEL_HEIGHT_MM = 4.4
CHARACTER_WIDTH_MM = 2.3
MAX_LABELS_PER_FIGURE = 25
# A close-up is this many crack widths wide, and a cropped picture at least `MIN_WINDOW_PX`.
CLOSE_UP_CRACK_WIDTHS = 25
MIN_WINDOW_PX = 240
MAX_CLOSE_UP_FRACTION = 0.4  # Of the photo's width.
PAPER_RESOLUTION_MM = 0.3
CASING_MM = 0.25
BLACK, WHITE, BACKGROUND = "#000000", "#ffffff", "#e8e8e8"
PIXELS_PER_MM = 8


@dataclass(frozen=True)
class Stroke:
    """Polylines of one style. They are drawn over a wider black casing, for contrast."""

    polylines: tuple[Polyline, ...]
    color: str
    width: float


@dataclass(frozen=True)
class Label:
    """ASCII text, centered in a white `xyxy` box."""

    text: str
    box: Box


@dataclass(frozen=True)
class Figure:
    """A part of an image with vector annotations.

    Attributes:
        image: The image file, relative to the survey's directory.
        size: The figure's `(width, height)`.
        image_box: The `xyxy` box of the whole image, which the figure crops.
        strokes: Drawn in order, over the image.
        labels: Drawn over the strokes.
    """

    image: str | None
    size: Point
    image_box: Box
    strokes: tuple[Stroke, ...] = ()
    labels: tuple[Label, ...] = ()


def split_findings(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Splits findings at the median anchor, recursively, into groups that fit in one figure."""
    if len(findings) <= MAX_LABELS_PER_FIGURE:
        return [list(findings)]
    anchors = np.array([finding.anchor for finding in findings])
    order = np.argsort(anchors[:, np.ptp(anchors, axis=0).argmax()], kind="stable")
    halves = [[findings[index] for index in sorted(half)] for half in np.array_split(order, 2)]
    return [group for half in halves for group in split_findings(half)]


def create_numbered_figure(
    view: View,
    findings: Sequence[Finding],
    crop: bool = False,
    max_size_mm: ArrayLike = MAX_SIZE_MM,
    max_label_count: int = MAX_LABELS_PER_FIGURE,
) -> Figure:
    """Lays out a large picture with a number on each finding, and a scale bar.

    Args:
        view: The image.
        findings: Those of its findings to draw.
        crop: Whether to show only the region around `findings`.
        max_size_mm: The `(width, height)` that the picture must fit in.
        max_label_count: How many of `findings`, from the first, get a number.
    """
    window = _get_image_window(view)
    if crop:
        points = np.vstack([line for finding in findings for line in finding.polylines])
        margin = max(MIN_WINDOW_PX / 2, 0.08 * np.ptp(points, axis=0).max())
        window = np.clip([points.min(0) - margin, points.max(0) + margin], *window)
    window_size = window[1] - window[0]
    size = np.maximum(window_size * min(max_size_mm / window_size), MIN_SIZE_MM)

    canvas = _Canvas(view, window, size)
    canvas.add_regions()
    polylines_by_style = defaultdict(list)
    for finding in findings:
        for band, points in finding.segments:
            polylines_by_style[COLORS[band], 0.35].append(points)
        if not finding.is_crack:
            color = f"#{bytes(get_class_color(finding.label)).hex()}"
            polylines_by_style[color, 0.6] += finding.polylines
    for (color, width), polylines in polylines_by_style.items():
        canvas.add_stroke(polylines, color, width)
    canvas.add_scale_bar()
    canvas.add_numbers(findings[:max_label_count])
    return canvas.figure


def create_close_up(view: View, crack: Finding) -> Figure:
    """Lays out a close-up of a crack's widest point, which a circle marks without covering it.

    Args:
        view: The photo `crack.photo`, which is sharper than the mosaic of a surface.
        crack: A crack of that photo or of its surface.
    """
    anchor = crack.photo_anchor or crack.anchor
    width_px = crack.width
    if crack.width_unit == "mm":
        width_px = crack.width / view.scale.mm_per_px if view.scale else 0
    size = np.array(CLOSE_UP_SIZE_MM)
    image_window = _get_image_window(view)
    window_width = min(CLOSE_UP_CRACK_WIDTHS * width_px, MAX_CLOSE_UP_FRACTION * view.size[1])
    window_width = max(window_width, MIN_WINDOW_PX)
    half_size = np.minimum(window_width * size / size[0], image_window[1] - image_window[0]) / 2
    center = np.clip(anchor, image_window[0] + half_size, image_window[1] - half_size)

    canvas = _Canvas(view, np.array([center - half_size, center + half_size]), size)
    angles = np.linspace(0, 2 * np.pi, 25)
    circle = np.column_stack([np.cos(angles), np.sin(angles)]) * 5 / canvas.zoom
    canvas.add_stroke([anchor + circle], WHITE, 0.2)
    canvas.add_scale_bar()
    canvas.add_label(crack.marked_tag, (1, 1))
    return canvas.figure


def create_region_figure(view: View) -> Figure:
    """Lays out a small picture of a whole view, with its unassessed regions crossed out."""
    canvas = _Canvas(view, _get_image_window(view), np.array(CLOSE_UP_SIZE_MM))
    canvas.add_regions()
    return canvas.figure


def _get_image_window(view: View) -> np.ndarray:
    """Returns the `(2, 2)` minimum and maximum corners of the image."""
    return np.array([(0, 0), view.size[::-1]]) - 0.5


def _get_label_width(text: str) -> float:
    return CHARACTER_WIDTH_MM * (len(text) + 0.8)


def _round_point(point: Iterable[float]) -> Point:
    x, y = point
    return round(float(x), 2), round(float(y), 2)


class _Canvas:
    """Builds a figure of paper `size` that is centered on the pixel `window` and contains it."""

    def __init__(self, view: View, window: np.ndarray, size: np.ndarray) -> None:
        self._view = view
        self.zoom = float(min(size / (window[1] - window[0])))  # Paper millimeters per pixel.
        self._offset = size / 2 - self.zoom * window.mean(0)
        image_min, image_max = map(_round_point, self._to_paper(_get_image_window(view)))
        self._blank = Figure(view.image, _round_point(size), (*image_min, *image_max))
        self._strokes: list[Stroke] = []
        self._labels: list[Label] = []
        self._reserved_boxes: list[Box] = []

    @property
    def figure(self) -> Figure:
        return replace(self._blank, strokes=tuple(self._strokes), labels=tuple(self._labels))

    def add_stroke(self, polylines_px: Sequence[np.ndarray], color: str, width: float) -> None:
        """Adds pixel polylines, without the vertices that paper cannot resolve."""
        pixel_size = PAPER_RESOLUTION_MM / self.zoom
        simplified = [simplify_polyline(points, pixel_size) for points in polylines_px]
        if simplified:
            vertices = self._to_paper(np.concatenate(simplified, dtype=float))
            self._add_paper_stroke(vertices, map(len, simplified), color, width)

    def add_label(self, text: str, corner: Point) -> None:
        far_corner = corner[0] + _get_label_width(text), corner[1] + LABEL_HEIGHT_MM
        self._labels.append(Label(text, (*_round_point(corner), *_round_point(far_corner))))

    def add_regions(self) -> None:
        """Outlines the excluded regions, and crosses out the unassessed ones."""
        outlines = self._view.unassessed_outlines
        diagonals = [outline[corners] for outline in outlines for corners in ([0, 2], [1, 3])]
        self.add_stroke([*self._view.excluded_outlines, *outlines, *diagonals], WHITE, 0.2)

    def add_scale_bar(self) -> None:
        """Adds a bar of a round length at the lower left: in millimeters, or else in pixels."""
        width, height = self._blank.size
        left, y = 2.0, height - 2.0
        max_bar_width = max(0.2 * width, 20)
        ends_px = (np.array([(left, y), (left + max_bar_width, y)]) - self._offset) / self.zoom
        scale = self._view.scale
        if scale and scale.covers_points(ends_px):
            max_length, unit = math.dist(*scale.to_mm(ends_px)), "mm"
        else:
            max_length, unit = math.dist(*ends_px), "px"
        decade = 10 ** math.floor(math.log10(max_length))
        length = max(
            step * decade for step in (1, 2, 5) if step == 1 or step * decade <= max_length
        )

        right = left + max_bar_width * length / max_length
        bar = np.array([(left, y - 1), (left, y), (right, y), (right, y - 1)])
        self._add_paper_stroke(bar, [len(bar)], WHITE, 0.5)
        top = y - 1.8 - LABEL_HEIGHT_MM
        self.add_label(f"{length:g} {unit}", (left, top))
        self._reserved_boxes.append((0, top, max(right, self._labels[-1].box[2]), height))

    def add_numbers(self, findings: Sequence[Finding]) -> None:
        """Labels each finding with its tag, at the end of a leader line."""
        anchors_px = [finding.label_anchor for finding in findings]
        anchors = self._to_paper(np.reshape(anchors_px, (-1, 2)))
        widths = [_get_label_width(finding.marked_tag) for finding in findings]
        lines = [np.array(line) for stroke in self._strokes for line in stroke.polylines]
        corners = place_labels(
            anchors, widths, LABEL_HEIGHT_MM, (0, 0, *self._blank.size), lines, self._reserved_boxes
        )
        centers = corners + np.column_stack([widths, np.full(len(widths), LABEL_HEIGHT_MM)]) / 2
        leader_vertices = np.hstack([anchors, centers]).reshape(-1, 2)
        self._add_paper_stroke(leader_vertices, [2] * len(findings), WHITE, 0.15)
        for finding, (left, top) in zip(findings, corners.tolist(), strict=True):
            self.add_label(finding.marked_tag, (left, top))

    def _add_paper_stroke(
        self, vertices: np.ndarray, vertex_counts: Iterable[int], color: str, width: float
    ) -> None:
        """Adds polylines whose `(n, 2)` vertices are concatenated."""
        points = zip(*vertices.round(2).T.tolist(), strict=True)
        polylines = tuple(tuple(islice(points, count)) for count in vertex_counts)
        if polylines:
            self._strokes.append(Stroke(polylines, color, width))

    def _to_paper(self, points_px: np.ndarray) -> np.ndarray:
        return points_px * self.zoom + self._offset


def rasterize_figure(figure: Figure, image: np.ndarray) -> np.ndarray:
    """Draws a figure at `PIXELS_PER_MM`.

    Args:
        figure: The layout.
        image: `(height, width, 3)` uint8 RGB array of `figure.image`, at any resolution.

    Returns:
        A uint8 RGB array.
    """

    def to_pixels(points: Sequence[float] | Sequence[Point]) -> np.ndarray:
        return (PIXELS_PER_MM * np.reshape(points, (-1, 2))).round().astype(np.int32)

    image_box = PIXELS_PER_MM * np.array(figure.image_box)
    canvas = _resample_image(image, image_box, canvas_size=to_pixels(figure.size)[0])
    lines = [[to_pixels(line) for line in stroke.polylines] for stroke in figure.strokes]
    for is_casing in (True, False):
        for stroke, stroke_lines in zip(figure.strokes, lines, strict=True):
            color = ImageColor.getrgb(BLACK if is_casing else stroke.color)
            thickness = round(PIXELS_PER_MM * (stroke.width + CASING_MM * is_casing))
            cv2.polylines(canvas, stroke_lines, False, color, thickness, cv2.LINE_AA)

    font, font_thickness = cv2.FONT_HERSHEY_SIMPLEX, 2
    font_scale = 0.105 * PIXELS_PER_MM
    for label in figure.labels:
        corners = to_pixels(label.box)
        top_left, bottom_right = corners.tolist()
        cv2.rectangle(canvas, top_left, bottom_right, (255, 255, 255), cv2.FILLED)
        cv2.rectangle(canvas, top_left, bottom_right, (0, 0, 0), 1)
        (text_width, _), _ = cv2.getTextSize(label.text, font, font_scale, font_thickness)
        origin = round(corners[:, 0].mean() - text_width / 2), bottom_right[1] - PIXELS_PER_MM
        cv2.putText(
            canvas, label.text, origin, font, font_scale, (0, 0, 0), font_thickness, cv2.LINE_AA
        )
    return canvas


def _resample_image(image: np.ndarray, box: np.ndarray, canvas_size: np.ndarray) -> np.ndarray:
    """Returns a canvas of `(width, height)` pixels on which `image` fills the `xyxy` `box`."""
    image_size = np.array(image.shape[1::-1])
    zoom = (box[2:] - box[:2]) / image_size
    start = np.floor(-box[:2] / zoom).clip(0, image_size - 1).astype(int)
    stop = np.ceil((canvas_size - box[:2]) / zoom).clip(start + 1, image_size).astype(int)
    visible = image[start[1] : stop[1], start[0] : stop[0]]
    origin, extent = box[:2] + start * zoom, (stop - start) * zoom
    if zoom.min() < 1:  # An affine warp alone would alias, and drop hairline cracks.
        reduced_size = extent.round().clip(1).astype(int).tolist()
        visible = cv2.resize(visible, reduced_size, interpolation=cv2.INTER_AREA)
    zoom = extent / visible.shape[1::-1]
    transform = np.column_stack([np.diag(zoom), origin + (zoom - 1) / 2])
    background = ImageColor.getrgb(BACKGROUND)
    return cv2.warpAffine(visible, transform, canvas_size.tolist(), borderValue=background)
