"""The records of `decisions.json`: one type for each kind of edit.

A rerun may renumber, join or split findings, so a decision refers to a finding by its geometry and
never by its number. Coordinates are `(x, y)` pixels of the upright photo.
"""

from __future__ import annotations

import math
from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_MAGNITUDE = 1e7
MAX_TEXT_LENGTH = 10_000

Coordinate = Annotated[float, Meta(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
NonNegative = Annotated[float, Meta(ge=0, le=MAX_MAGNITUDE)]
Positive = Annotated[float, Meta(gt=0, le=MAX_MAGNITUDE)]
Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]
State = Annotated[int, Meta(ge=0, le=99)]
Point = tuple[Coordinate, Coordinate]
Box = tuple[Coordinate, Coordinate, Coordinate, Coordinate]
Polyline = Annotated[list[Point], Meta(min_length=1)]
Polygon = Annotated[list[Point], Meta(min_length=3)]
Branch = Annotated[list[tuple[Coordinate, Coordinate, NonNegative]], Meta(min_length=2)]
ReportField = Literal["structure", "inspector", "remark"]


class CrackReference(Struct, tag="crack", frozen=True):
    """A crack as the inspector saw it: its length and one polyline per branch."""

    length_px: NonNegative
    centerline: Annotated[list[Polyline], Meta(min_length=1)]


class DefectReference(Struct, tag="defect", frozen=True):
    """A defect as the inspector saw it: its class and its `xyxy` box."""

    label: Text
    box: Box


class Decision(Struct, tag_field="action", kw_only=True, omit_defaults=True):
    """One edit.

    Attributes:
        id: Identifies the decision when two files are merged.
        time: When it was made, in ISO 8601 and UTC.
        author: The inspector's name at that time.
        withdrawn: Whether it was undone. The record stays as a tombstone, so that merging an
            older file does not reinstate it.
        revision: How often `withdrawn` has changed. A merge keeps the higher revision.
    """

    id: Text = ""
    time: Text = ""
    author: Text | None = None
    withdrawn: bool = False
    revision: int = 0

    @property
    def action(self) -> str:
        return str(self.__struct_config__.tag)


class SetReportText(Decision, tag="report_text", kw_only=True):
    """The structure's name, the inspector's name or the remark on the whole report."""

    field: ReportField
    text: Text


class ConfirmElementState(Decision, tag="element_state", kw_only=True):
    """The condition state of an element, which is a directory of photos."""

    element: Text
    state: State


class PhotoDecision(Decision, kw_only=True):
    """An edit to one photo, which is identified by the SHA-256 digest of its file."""

    photo: Text
    photo_sha256: Text | None


class RejectCrack(PhotoDecision, tag="reject", kw_only=True):
    """A false crack. Format 1 has a few points, `through`, instead of the `centerline`."""

    length_px: NonNegative
    centerline: list[Polyline] = []
    through: list[Point] = []

    def __post_init__(self) -> None:
        if not (self.centerline or self.through):
            raise ValueError("Expected points in `centerline` or `through`, got none")


class RejectDefect(PhotoDecision, tag="reject_defect", kw_only=True):
    """A false defect."""

    label: Text
    box: Box


class SetScale(PhotoDecision, tag="scale", kw_only=True):
    """Two pixels, `between`, that lie `distance_mm` apart on the concrete."""

    between: tuple[Point, Point]
    distance_mm: Positive

    def __post_init__(self) -> None:
        if math.dist(*self.between) < 1:
            raise ValueError(f"Expected two different pixels in `between`, got {self.between}")


class DrawCrack(PhotoDecision, tag="draw", kw_only=True):
    """A crack that the model missed, as measured `(x, y, width_px)` polylines."""

    branches: Annotated[list[Branch], Meta(min_length=1)]
    width_error_px: NonNegative


class TrimCracks(PhotoDecision, tag="trim", kw_only=True):
    """Erases every centerline within `radius_px` of `stroke`."""

    stroke: Polyline
    radius_px: Positive


class SplitCrack(PhotoDecision, tag="split", kw_only=True):
    """Divides the crack that passes through `at` into two."""

    at: Point


class JoinCracks(PhotoDecision, tag="join", kw_only=True):
    """Makes one crack of several."""

    cracks: Annotated[list[CrackReference], Meta(min_length=2)]


class SetGaugeWidth(PhotoDecision, tag="gauge", kw_only=True):
    """A crack gauge reading, which replaces the measured maximum width."""

    crack: CrackReference
    width_mm: Positive


class SetDefect(PhotoDecision, tag="defect", kw_only=True):
    """Adds a box or, with `replaces`, resizes or relabels one."""

    label: Text
    box: Box
    replaces: DefectReference | None = None

    def __post_init__(self) -> None:
        left, top, right, bottom = self.box
        if right <= left or bottom <= top:
            raise ValueError(f"Expected left < right and top < bottom in `box`, got {self.box}")


class ExcludeRegion(PhotoDecision, tag="exclude", kw_only=True):
    """Rejects everything inside `polygon`."""

    polygon: Polygon


class RemarkOnFinding(PhotoDecision, tag="finding_remark", kw_only=True):
    """A remark on a crack or a defect."""

    finding: CrackReference | DefectReference
    text: Text


class ConfirmFindingState(PhotoDecision, tag="finding_state", kw_only=True):
    """The condition state of a crack or a defect."""

    finding: CrackReference | DefectReference
    state: State


class RemarkOnPhoto(PhotoDecision, tag="photo_remark", kw_only=True):
    """A remark on the photo."""

    text: Text


class MarkReviewed(PhotoDecision, tag="reviewed", kw_only=True):
    """The inspector has finished with the photo's result of the time `inspected`."""

    inspected: Text | None = None


AnyDecision = (
    SetReportText
    | ConfirmElementState
    | RejectCrack
    | RejectDefect
    | SetScale
    | DrawCrack
    | TrimCracks
    | SplitCrack
    | JoinCracks
    | SetGaugeWidth
    | SetDefect
    | ExcludeRegion
    | RemarkOnFinding
    | ConfirmFindingState
    | RemarkOnPhoto
    | MarkReviewed
)
