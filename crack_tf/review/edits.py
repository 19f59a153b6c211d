"""The edits that the browser sends, and their conversion to decisions.

An edit names findings by the numbers that the page shows. The decisions that it becomes name them
by geometry, which stays valid after a rerun.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from crack_tf.class_names import DEFECT_CLASS_NAMES
from crack_tf.inference.defects import Defect
from crack_tf.inspection.results import Result
from crack_tf.measurement.centerlines import SampledCenterline
from crack_tf.measurement.cracks import Crack
from crack_tf.report import decision_types as types
from crack_tf.report.decisions import DecisionLog
from crack_tf.report.replay import AppliedDecisions, Finding, get_finding_id
from crack_tf.report.width_bands import simplify_polyline
from crack_tf.review.errors import EditError
from crack_tf.review.lengths import parse_length_mm

MIN_BOX_SIDE_PX = 2
MIN_POINT_DISTANCE_PX = 3
MAX_GAUGE_WIDTH_MM = 500

Points = Annotated[list[types.Point], Meta(min_length=1, max_length=5_000)]
FindingIds = Annotated[list[str], Meta(min_length=1)]


@dataclass
class Change:
    """What an edit does to the decision log."""

    added: Sequence[types.Decision] = ()
    withdrawn: Sequence[types.Decision] = ()


@dataclass
class Photo:
    """The current state of a photo in the editor.

    Attributes:
        result: Its result, with the decisions applied.
        applied: Those decisions.
        measure_line: `measure_polyline` on its pixels, without a scale.
    """

    result: Result
    applied: AppliedDecisions
    measure_line: Callable[[tuple[types.Point, ...]], Crack]
    _findings: dict[str, Finding] = field(init=False)

    def __post_init__(self) -> None:
        reported: list[Finding] = [*self.result.cracks, *self.result.defects]
        self._findings = {get_finding_id(finding): finding for finding in reported}

    def create_decision[T: types.PhotoDecision](
        self, decision_type: Callable[..., T], **values: object
    ) -> T:
        return decision_type(
            photo=self.result.name, photo_sha256=self.result.photo_sha256, **values
        )

    def get_finding(self, finding_id: str) -> Finding:
        if finding_id not in self._findings:
            raise EditError("This photo has no reported finding {id}.", id=finding_id[:20])
        return self._findings[finding_id]

    def get_crack(self, finding_id: str) -> Crack:
        if not isinstance(finding := self.get_finding(finding_id), Crack):
            raise EditError("{id} is a box, and this applies only to cracks.", id=finding_id)
        return finding

    def get_decisions(
        self, decision_type: type | tuple[type, ...], finding_id: str | None = None
    ) -> list[types.PhotoDecision]:
        """Returns the applied decisions of a type, optionally only those on one finding."""
        decisions = self.applied.decisions
        if finding_id is not None:
            decisions = self.applied.by_finding.get(finding_id, [])
        return [decision for decision in decisions if isinstance(decision, decision_type)]

    def validate_points(self, points: Iterable[types.Point], pixel_center: float = 0) -> None:
        """Refuses points outside the photo. `pixel_center` is the first pixel's coordinate."""
        height, width = self.result.size or (0, 0)
        origin = pixel_center - 0.5
        if not all(0 <= x - origin <= width and 0 <= y - origin <= height for x, y in points):
            raise EditError("That point is outside the photo.")


class Edit(Struct, tag_field="action", kw_only=True, forbid_unknown_fields=True):
    """A request from the page."""


class Undo(Edit, tag="undo"):
    """Reverts the latest edit of the session."""


class Redo(Edit, tag="redo"):
    """Repeats the edit that was last undone."""


class ReportEdit(Edit):
    """An edit that concerns no single photo."""

    def to_change(self, log: DecisionLog) -> Change:
        raise NotImplementedError


class Withdraw(ReportEdit, tag="withdraw"):
    decision_id: str

    def to_change(self, log: DecisionLog) -> Change:
        return Change(
            withdrawn=[d for d in log.get_active(types.Decision) if d.id == self.decision_id]
        )


class SetReportText(ReportEdit, tag="report_text"):
    field: types.ReportField
    text: types.Text

    def to_change(self, log: DecisionLog) -> Change:
        text = self.text.strip()
        added = [types.SetReportText(field=self.field, text=text)] if text else []
        return Change(added, withdrawn=log.get_report_texts(self.field))


class ConfirmElementState(ReportEdit, tag="element_state"):
    element: types.Text
    state: types.State | None

    def to_change(self, log: DecisionLog) -> Change:
        earlier = [
            d for d in log.get_active(types.ConfirmElementState) if d.element == self.element
        ]
        if self.state is None:
            return Change(withdrawn=earlier)
        return Change([types.ConfirmElementState(element=self.element, state=self.state)], earlier)


class PhotoEdit(Edit):
    """An edit to the photo with the name `photo`."""

    photo: str

    def to_change(self, photo: Photo) -> Change:
        raise NotImplementedError


class Reject(PhotoEdit, tag="reject"):
    findings: FindingIds

    def to_change(self, photo: Photo) -> Change:
        decisions: list[types.Decision] = []
        for finding in map(photo.get_finding, dict.fromkeys(self.findings)):
            if isinstance(finding, Defect):
                values: dict[str, Any] = {"label": finding.label, "box": finding.box}
                decisions.append(photo.create_decision(types.RejectDefect, **values))
            else:
                reference = create_crack_reference(finding)
                values = {"length_px": reference.length_px, "centerline": reference.centerline}
                decisions.append(photo.create_decision(types.RejectCrack, **values))
        return Change(decisions)


class Restore(PhotoEdit, tag="restore"):
    findings: FindingIds

    def to_change(self, photo: Photo) -> Change:
        withdrawn = []
        for finding_id in self.findings:
            rejections = photo.get_decisions((types.RejectCrack, types.RejectDefect), finding_id)
            erasures = photo.get_decisions((types.TrimCracks, types.ExcludeRegion), finding_id)
            withdrawn += rejections or erasures[-1:]
        return Change(withdrawn=withdrawn)


class Draw(PhotoEdit, tag="draw"):
    points: Points

    def measure(self, photo: Photo) -> Crack:
        """Snaps the clicked points to the dark line, and measures it."""
        photo.validate_points(self.points)
        if max(math.dist(self.points[0], point) for point in self.points) < MIN_POINT_DISTANCE_PX:
            raise EditError("Click at least two different points.")
        return photo.measure_line(tuple(self.points)).apply_scale(photo.result.scale)

    def to_change(self, photo: Photo) -> Change:
        crack = self.measure(photo)
        decision = photo.create_decision(
            types.DrawCrack,
            branches=[_to_tuples(branch, decimals=2) for branch in crack.branches],
            width_error_px=round(crack.width_error_px, 3),
        )
        return Change([decision])


class Trim(PhotoEdit, tag="trim"):
    stroke: Points
    radius_px: types.Positive

    def to_change(self, photo: Photo) -> Change:
        stroke = _to_tuples(simplify_polyline(np.array(self.stroke)))
        return Change(
            [photo.create_decision(types.TrimCracks, stroke=stroke, radius_px=self.radius_px)]
        )


class Split(PhotoEdit, tag="split"):
    finding: str
    at: types.Point

    def to_change(self, photo: Photo) -> Change:
        photo.validate_points([self.at])
        points = SampledCenterline(photo.get_crack(self.finding).branches).points
        nearest_index = np.hypot(*(points - self.at).T).argmin()
        (nearest,) = _to_tuples(points[[nearest_index]], decimals=2)
        return Change([photo.create_decision(types.SplitCrack, at=nearest)])


class Join(PhotoEdit, tag="join"):
    findings: FindingIds

    def to_change(self, photo: Photo) -> Change:
        cracks = [photo.get_crack(finding_id) for finding_id in dict.fromkeys(self.findings)]
        if len(cracks) < 2:
            raise EditError("Select at least two cracks to join.")
        references = [create_crack_reference(crack) for crack in cracks]
        return Change([photo.create_decision(types.JoinCracks, cracks=references)])


class SetGaugeWidth(PhotoEdit, tag="gauge"):
    finding: str
    width: types.Text

    def to_change(self, photo: Photo) -> Change:
        reference = create_crack_reference(photo.get_crack(self.finding))
        earlier = photo.get_decisions(types.SetGaugeWidth, self.finding)
        if not self.width.strip():
            return Change(withdrawn=earlier)
        width_mm = parse_length_mm(self.width)
        if width_mm > MAX_GAUGE_WIDTH_MM:
            raise EditError("Expected a crack width of at most {max} mm.", max=MAX_GAUGE_WIDTH_MM)
        decision = photo.create_decision(types.SetGaugeWidth, crack=reference, width_mm=width_mm)
        return Change([decision], earlier)


class SetDefect(PhotoEdit, tag="defect"):
    """Adds a box or, with `finding`, changes one."""

    label: types.Text
    box: types.Box
    finding: str | None = None

    def to_change(self, photo: Photo) -> Change:
        previous = None if self.finding is None else photo.get_finding(self.finding)
        if isinstance(previous, Crack):
            raise EditError("{id} is a traced crack, and has no box.", id=self.finding)
        labels = dict.fromkeys([*DEFECT_CLASS_NAMES, *photo.result.defect_classes])
        if self.label not in labels:
            raise EditError("Expected one of the classes {names}.", names=", ".join(labels))
        left, top, right, bottom = self.box
        photo.validate_points([(left, top), (right, bottom)], pixel_center=0.5)
        if min(right - left, bottom - top) < MIN_BOX_SIDE_PX:
            raise EditError("That box is too small.")
        replaces = previous and create_reference(previous)
        return Change(
            [
                photo.create_decision(
                    types.SetDefect, label=self.label, box=self.box, replaces=replaces
                )
            ]
        )


class Exclude(PhotoEdit, tag="exclude"):
    polygon: Points

    def to_change(self, photo: Photo) -> Change:
        photo.validate_points(self.polygon)
        if len(set(self.polygon)) < 3:
            raise EditError("Click at least three corners.")
        return Change([photo.create_decision(types.ExcludeRegion, polygon=self.polygon)])


class SetScale(PhotoEdit, tag="scale"):
    between: tuple[types.Point, types.Point]
    distance: types.Text

    def to_change(self, photo: Photo) -> Change:
        photo.validate_points(self.between)
        if math.dist(*self.between) < MIN_POINT_DISTANCE_PX:
            raise EditError("Click at least two different points.")
        distance_mm = parse_length_mm(self.distance)
        decision = photo.create_decision(
            types.SetScale, between=self.between, distance_mm=distance_mm
        )
        return Change([decision], photo.get_decisions(types.SetScale))


class SetRemark(PhotoEdit, tag="remark"):
    """Replaces the remark on a finding or, without `finding`, on the photo."""

    text: types.Text
    finding: str | None = None

    def to_change(self, photo: Photo) -> Change:
        text = self.text.strip()
        decision: types.PhotoDecision
        if self.finding is None:
            decision = photo.create_decision(types.RemarkOnPhoto, text=text)
        else:
            reference = create_reference(photo.get_finding(self.finding))
            decision = photo.create_decision(types.RemarkOnFinding, finding=reference, text=text)
        return Change([decision] if text else [], photo.get_decisions(type(decision), self.finding))


class ConfirmStates(PhotoEdit, tag="finding_state"):
    """Confirms a condition state for each finding; `None` withdraws a confirmation."""

    states: dict[str, types.State | None]

    def to_change(self, photo: Photo) -> Change:
        added, withdrawn = [], []
        for finding_id, state in self.states.items():
            reference = create_reference(photo.get_finding(finding_id))
            withdrawn += photo.get_decisions(types.ConfirmFindingState, finding_id)
            if state is not None:
                added.append(
                    photo.create_decision(types.ConfirmFindingState, finding=reference, state=state)
                )
        return Change(added, withdrawn)


class MarkReviewed(PhotoEdit, tag="reviewed"):
    is_reviewed: bool

    def to_change(self, photo: Photo) -> Change:
        earlier = photo.get_decisions(types.MarkReviewed)
        if not self.is_reviewed:
            return Change(withdrawn=earlier)
        decision = photo.create_decision(types.MarkReviewed, inspected=photo.result.inspected)
        return Change([decision], earlier)


class Batch(Edit, tag="batch"):
    """Edits to several photos as one step of the history, such as to each view of one crack."""

    edits: Annotated[list[Reject | SetGaugeWidth | SetRemark | ConfirmStates], Meta(min_length=1)]


AnyEdit = (
    Undo
    | Redo
    | Batch
    | Withdraw
    | SetReportText
    | ConfirmElementState
    | Reject
    | Restore
    | Draw
    | Trim
    | Split
    | Join
    | SetGaugeWidth
    | SetDefect
    | Exclude
    | SetScale
    | SetRemark
    | ConfirmStates
    | MarkReviewed
)


def create_crack_reference(crack: Crack) -> types.CrackReference:
    centerline = [_to_tuples(simplify_polyline(branch)) for branch in crack.branches]
    return types.CrackReference(round(crack.length_px, 2), centerline)


def create_reference(finding: Finding) -> types.CrackReference | types.DefectReference:
    if isinstance(finding, Defect):
        return types.DefectReference(finding.label, finding.box)
    return create_crack_reference(finding)


def _to_tuples(rows: np.ndarray, decimals: int = 1) -> list[tuple]:
    return [tuple(row) for row in rows.astype(float).round(decimals).tolist()]
