"""Cracks and other defects in one form, from which the schedule, totals and drawings are made."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crack_tf.class_names import CRACK, normalize_class_name
from crack_tf.inference.defects import Defect
from crack_tf.inspection.results import Result
from crack_tf.measurement.cracks import Crack
from crack_tf.measurement.scale import Scale
from crack_tf.report.condition_states import StateRule, measure_crack_spacings, suggest_state
from crack_tf.report.elements import DEFAULT_ELEMENT_TYPE, Element
from crack_tf.report.width_bands import EDGES, simplify_polyline

INSPECTOR_MARK = "*"
POSITION_NAMES = (
    ("upper left", "top", "upper right"),
    ("left", "center", "right"),
    ("lower left", "bottom", "lower right"),
)


class FindingSource(NamedTuple):
    """A finding in one photo, and the fraction of a merged finding that was measured on it."""

    photo: str
    tag: str
    fraction: float


@dataclass(slots=True, eq=False)
class Finding:
    """A reported crack or other defect: one row of the schedule.

    Attributes:
        photo: The name of its photo; on a surface, of the photo that shows its maximum width.
        tag: Its number in its view, such as `"3"` for a crack and `"D1"` for a box.
        label: Its class.
        anchor: The `(x, y)` pixel of a crack's maximum width, or the center of a box.
        length: A crack's length, or the longer side of a box.
        length_unit: `"mm"`, or `"px"` without a scale.
        width: A crack's maximum width, or the shorter side of a box.
        width_unit: Differs from `length_unit` for a gauge reading in a photo without a scale.
        is_edited: Whether the inspector added or changed it.
        remark: The inspector's remark.
        suggested_state: The condition state that the table suggests.
        confirmed_state: The condition state that the engineer confirmed.
        box: Pixel `xyxy`; `None` for a traced crack.
        area_m2: The area of a box.
        width_error: The ± on a crack's width.
        is_gauged: Whether the width is a gauge reading.
        orientation: `"horizontal"`, `"vertical"` or `"diagonal"`, for a crack.
        spacing_mm: The distance to the nearest parallel crack.
        limit_status: `"over"`, `"under"` or `"uncertain"`; `None` if it was not screened.
        segments: A crack's centerline as `(band index, (n, 2) pixel polyline)` pairs.
        band_lengths: A crack's length in each width band, in `length_unit`.
        sources: On a surface, the findings that it merges. The first is in `photo`.
        photo_anchor: On a surface, `anchor` in the pixels of `photo`.
        rejected_in: On a surface, a photo in which the inspector rejected an adjoining stretch.
    """

    photo: str
    tag: str
    label: str
    anchor: tuple[float, float]
    length: float
    length_unit: str
    width: float
    width_unit: str
    is_edited: bool = False
    remark: str | None = None
    suggested_state: int | None = None
    confirmed_state: int | None = None
    box: tuple[float, float, float, float] | None = None
    area_m2: float | None = None
    width_error: float | None = None
    is_gauged: bool = False
    orientation: str | None = None
    spacing_mm: float | None = None
    limit_status: str | None = None
    segments: Sequence[tuple[int, np.ndarray]] = ()
    band_lengths: Sequence[float] = ()
    sources: Sequence[FindingSource] = ()
    photo_anchor: tuple[float, float] | None = None
    rejected_in: str | None = None

    @property
    def is_crack(self) -> bool:
        """Whether it is a traced crack. A box is not, even with the label `"crack"`."""
        return self.box is None

    @property
    def state(self) -> int | None:
        """The confirmed condition state, or else the suggested one."""
        return self.suggested_state if self.confirmed_state is None else self.confirmed_state

    @property
    def marked_tag(self) -> str:
        """The tag, followed by `INSPECTOR_MARK` if the inspector added or changed the finding."""
        return self.tag + INSPECTOR_MARK * self.is_edited

    @property
    def label_anchor(self) -> tuple[float, float]:
        """The pixel that its label points to: a crack's widest point, or a box's top left."""
        return self.anchor if self.box is None else (self.box[0] - 0.5, self.box[1] - 0.5)

    @property
    def width_rank(self) -> tuple[bool, float]:
        """A sort key by width. Pixels do not compare with millimeters, so they rank lower."""
        return self.width_unit == "mm", self.width

    @property
    def polylines(self) -> list[np.ndarray]:
        """The centerline or the closed outline of the box, in pixels."""
        if self.box is None:
            return [points for _, points in self.segments]
        return [get_box_outline(self.box)]


@dataclass(slots=True, eq=False)
class View:
    """A readable photo, or the mosaic of a surface, with its findings.

    Attributes:
        name: The photo's name, or the surface's id.
        element: The element that it shows.
        image: The image file, relative to the survey's directory.
        size: `(height, width)`.
        scale: Its scale, if it has one.
        limit_mm: The crack width limit.
        findings: The cracks, then the other defects.
        remark: The inspector's remark on the photo.
        unassessed_outlines: Closed pixel polylines around what could not be assessed.
        excluded_outlines: The same around what the inspector excluded.
        photo_names: The photos of a surface; empty for a photo.
    """

    name: str
    element: Element
    image: str | None
    size: tuple[int, int]
    scale: Scale | None
    limit_mm: float | None
    findings: list[Finding]
    remark: str | None = None
    unassessed_outlines: list[np.ndarray] = field(default_factory=list)
    excluded_outlines: list[np.ndarray] = field(default_factory=list)
    photo_names: list[str] = field(default_factory=list)

    def get_position_name(self, finding: Finding) -> str:
        """Returns the cell of a 3×3 grid that contains the finding's anchor."""
        column, row = (
            min(max(int(3 * coordinate / side), 0), 2)
            for coordinate, side in zip(finding.anchor, self.size[::-1], strict=True)
        )
        return POSITION_NAMES[row][column]


def create_view(result: Result, element: Element, rules: Sequence[StateRule]) -> View | None:
    """Collects the findings of a result and suggests their states; `None` for a failed photo."""
    if result.error is not None or result.size is None:
        return None
    spacings_mm = _measure_spacings(result)
    findings = [_convert_crack(result, crack, spacings_mm.get(crack.id)) for crack in result.cracks]
    findings += [_convert_defect(result, defect) for defect in result.defects]
    element_type = element.type or DEFAULT_ELEMENT_TYPE
    for finding in findings:
        finding.suggested_state = _suggest_finding_state(finding, element_type, rules)

    unassessed_regions = result.quality.unassessed_regions if result.quality else []
    return View(
        name=result.name,
        element=element,
        image=result.files.get("photo"),
        size=result.size,
        scale=result.scale,
        limit_mm=result.limit_mm,
        findings=findings,
        remark=result.remark,
        unassessed_outlines=[get_box_outline(box) for box in unassessed_regions],
        excluded_outlines=[
            np.array([*polygon, polygon[0]], float) for polygon in result.excluded_regions
        ],
    )


type FindingsBySource = dict[tuple[str, str], list[tuple[Finding, float]]]


def group_by_source(findings: Iterable[Finding]) -> FindingsBySource:
    """Maps each `(photo, tag)` to the merged findings that include it, with its fraction."""
    groups = defaultdict(list)
    for finding in findings:
        for photo, tag, fraction in finding.sources:
            groups[photo, tag].append((finding, fraction))
    return dict(groups)


def get_orientation_name(orientation_deg: float) -> str:
    """Names an angle: horizontal or vertical within 22.5°, and diagonal otherwise."""
    sector = round(orientation_deg / 45) % 4
    return ("horizontal", "diagonal", "vertical", "diagonal")[sector]


def get_box_outline(box: Sequence[float]) -> np.ndarray:
    """Returns the closed `(5, 2)` outline of an `xyxy` box, clockwise from its top left."""
    left, top, right, bottom = box
    corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
    # Boxes count from a pixel's corner, and centerlines and scales from its center.
    return np.array(corners) - 0.5


def _measure_spacings(result: Result) -> dict[int, float | None]:
    """Returns the spacing in millimeters by crack id, for the cracks that the scale reaches."""
    cracks = [crack for crack in result.cracks if crack.length_mm is not None]
    if result.scale is None or len(cracks) < 2:
        return {}
    centerlines = [result.scale.to_mm(np.vstack(crack.branches)[:, :2]) for crack in cracks]
    spacings = measure_crack_spacings(centerlines)
    return {crack.id: spacing for crack, spacing in zip(cracks, spacings, strict=True)}


def _convert_crack(result: Result, crack: Crack, spacing_mm: float | None) -> Finding:
    length_unit = "px" if crack.length_mm is None else "mm"
    width_unit = "px" if crack.max_width_mm is None else "mm"
    edges = EDGES[length_unit]
    segments = crack.split_by_width(edges, length_unit, result.scale)
    band_lengths = [0.0] * (len(edges) + 1)
    for segment in segments:
        band_lengths[segment.band] += segment.length
    return Finding(
        photo=result.name,
        tag=str(crack.id),
        label=CRACK,
        anchor=crack.max_width_at,
        length=getattr(crack, f"length_{length_unit}"),
        length_unit=length_unit,
        width=getattr(crack, f"max_width_{width_unit}"),
        width_unit=width_unit,
        is_edited=crack.origin == "inspector",
        remark=crack.remark,
        confirmed_state=crack.condition_state,
        width_error=getattr(crack, f"width_error_{width_unit}"),
        is_gauged=crack.gauge_width_mm is not None,
        orientation=get_orientation_name(crack.orientation_deg),
        spacing_mm=spacing_mm,
        limit_status=result.limit_status(crack),
        segments=[(segment.band, simplify_polyline(segment.points)) for segment in segments],
        band_lengths=band_lengths,
    )


def _convert_defect(result: Result, defect: Defect) -> Finding:
    size_mm = defect.get_size_mm(result.scale)
    width, length = sorted(size_mm or defect.size_px)
    unit = "mm" if size_mm else "px"
    left, top, right, bottom = defect.box
    return Finding(
        photo=result.name,
        tag=defect.tag,
        label=defect.label,
        anchor=((left + right) / 2, (top + bottom) / 2),
        length=length,
        length_unit=unit,
        width=width,
        width_unit=unit,
        is_edited=defect.origin == "inspector",
        remark=defect.remark,
        confirmed_state=defect.condition_state,
        box=defect.box,
        area_m2=length * width / 1e6 if size_mm else None,
    )


def _suggest_finding_state(
    finding: Finding, element_type: str, rules: Sequence[StateRule]
) -> int | None:
    label = normalize_class_name(finding.label)
    if label == CRACK and not finding.is_crack:
        return None  # The side of a box is not a crack width.
    measures = {
        "width_mm": finding.width if finding.width_unit == "mm" else None,
        "length_mm": finding.length if finding.length_unit == "mm" else None,
        "area_m2": finding.area_m2,
        "spacing_mm": finding.spacing_mm,
    }
    return suggest_state(rules, element_type, label, measures)
