"""Replays a photo's decisions, in order, on what the models found."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from skimage.measure import points_in_poly

from crack_tf.image.boxes import box_iou
from crack_tf.inference.defects import Defect
from crack_tf.inspection.results import Result
from crack_tf.measurement.centerlines import get_segments, measure_distances
from crack_tf.measurement.cracks import Crack, build_crack
from crack_tf.measurement.scale import Scale
from crack_tf.report import decision_types as types
from crack_tf.report.crack_matching import OVERLAP_MARGIN_PX, CrackIndex, Overlap

DEFECT_MATCH_IOU = 0.5
MIN_SPLIT_LENGTH_PX = 4

type Finding = Crack | Defect


@dataclass
class AppliedDecisions:
    """The decisions that took effect on a photo.

    Attributes:
        decisions: All of them, in order.
        by_finding: Those that concern each finding.
        replayed: Every decision on the photo, whether or not it took effect.
    """

    decisions: list[types.PhotoDecision] = field(default_factory=list)
    by_finding: dict[str, list[types.PhotoDecision]] = field(default_factory=dict)
    replayed: Sequence[types.PhotoDecision] = ()


def get_finding_id(finding: Finding) -> str:
    """Returns the number that the outputs show: `"3"` for a crack, `"D1"` for a defect."""
    return finding.tag if isinstance(finding, Defect) else str(finding.id)


def get_model_cracks(result: Result) -> list[Crack]:
    """Returns the cracks as the model found them, before any decision."""
    if result.original_cracks is not None:
        return result.original_cracks
    return _sort_by_id(result.cracks + result.rejected)


def get_model_defects(result: Result) -> list[Defect]:
    """Returns the defects as the detector found them, before any decision."""
    if result.original_defects is not None:
        return result.original_defects
    return _sort_by_id(result.defects + result.rejected_defects)


def replay_decisions(
    saved: Result, decisions: Sequence[types.PhotoDecision]
) -> tuple[Result, AppliedDecisions]:
    """Applies `decisions` to a result, discarding those that were applied to it before.

    It reads and writes no file, so the returned result's mask and overlay may be out of date.
    """
    scale = saved.original_scale
    if scales := [d for d in decisions if isinstance(d, types.SetScale)]:
        scale = Scale.from_two_points(*scales[-1].between, scales[-1].distance_mm)
    model_cracks, model_defects = get_model_cracks(saved), get_model_defects(saved)
    if scale != saved.scale or saved.original_cracks is not None:
        model_cracks = [crack.apply_scale(scale) for crack in model_cracks]

    state = _ReplayState(model_cracks, model_defects, scale)
    applied = [decision for decision in decisions if state.apply(decision)]
    applied = [decision for decision in applied if decision.id not in state.discarded_ids]

    cracks, defects = list(state.index.cracks.values()), list(state.defects.values())
    rejected_cracks = list(state.rejected_index.cracks.values())
    # With rejections alone, the model's findings are the reported and the rejected together.
    are_cracks_edited = set(cracks + rejected_cracks) != set(model_cracks)
    are_defects_edited = set(defects + state.rejected_defects) != set(model_defects)
    remarks = [d.text for d in applied if isinstance(d, types.RemarkOnPhoto)]
    regions = [d.polygon for d in applied if isinstance(d, types.ExcludeRegion)]
    result = replace(
        saved,
        scale=scale,
        cracks=_sort_by_id(cracks),
        rejected=_sort_by_id(rejected_cracks),
        defects=_sort_by_id(defects),
        rejected_defects=_sort_by_id(state.rejected_defects),
        original_cracks=model_cracks if are_cracks_edited else None,
        original_defects=model_defects if are_defects_edited else None,
        excluded_regions=[list(map(list, polygon)) for polygon in regions],
        remark=_join_remarks(*remarks),
        reviewed=any(isinstance(decision, types.MarkReviewed) for decision in applied),
    )
    return result, AppliedDecisions(applied, dict(state.history), decisions)


class _ReplayState:
    """A photo's findings part of the way through its decisions.

    Each handler returns the findings that its decision concerns, and none if it does not match.
    """

    def __init__(self, cracks: list[Crack], defects: list[Defect], scale: Scale | None) -> None:
        self.index = CrackIndex(cracks)
        self.defects = {defect.id: defect for defect in defects}
        self.rejected_index = CrackIndex([])
        self.rejected_defects: list[Defect] = []
        self.history: dict[str, list[types.PhotoDecision]] = defaultdict(list)
        self.discarded_ids: set[str] = set()
        self._scale = scale
        self._last_crack_id = max(self.index.cracks, default=0)
        self._last_defect_id = max(self.defects, default=0)

    def apply(self, decision: types.PhotoDecision) -> bool:
        """Applies one decision, and returns whether it matched."""
        findings: Sequence[Finding]
        match decision:
            case types.RejectCrack():
                findings = self._reject_crack(decision)
            case types.RejectDefect():
                findings = self._reject_defect(decision)
            case types.DrawCrack():
                findings = [self._draw_crack(decision)]
            case types.TrimCracks():
                findings = self._trim_cracks(decision)
            case types.SplitCrack():
                findings = self._split_crack(decision)
            case types.JoinCracks():
                findings = self._join_cracks(decision)
            case types.SetDefect():
                findings = [self._set_defect(decision)]
            case types.ExcludeRegion():
                findings = self._exclude_region(decision)
            case types.SetGaugeWidth(crack=reference, width_mm=width_mm):
                findings = [
                    self._update(crack, gauge_width_mm=width_mm, origin="inspector")
                    for crack in self._select(reference)
                ]
            case types.ConfirmFindingState(finding=reference, state=state):
                findings = [self._update(f, condition_state=state) for f in self._select(reference)]
            case types.RemarkOnFinding(finding=reference, text=text):
                findings = [
                    self._update(finding, remark=_join_remarks(finding.remark, text))
                    for finding in self._select(reference, isolate=False)
                ]
            case _:  # It concerns the whole photo.
                return True
        for finding in findings:
            self.history[get_finding_id(finding)].append(decision)
        return bool(findings) or isinstance(decision, types.ExcludeRegion)

    def _reject_crack(self, decision: types.RejectCrack) -> list[Finding]:
        def match(index: CrackIndex) -> list[Overlap]:
            if decision.centerline:
                return index.match_centerline(decision.centerline, decision.length_px)
            return index.match_sparse_points(decision.through, decision.length_px)

        if overlaps := match(self.index):
            return [self._reject(self._isolate(overlap)) for overlap in overlaps]
        # Two merged files, or two pieces that are now joined, may reject the same crack.
        return [overlap.crack for overlap in match(self.rejected_index)]

    def _reject_defect(self, decision: types.RejectDefect) -> Sequence[Finding]:
        reference = types.DefectReference(decision.label, decision.box)
        if defects := _match_defect(reference, self.defects.values()):
            return [self._reject(defect) for defect in defects]
        return _match_defect(reference, self.rejected_defects)

    def _draw_crack(self, decision: types.DrawCrack) -> Crack:
        branches = [np.array(branch) for branch in decision.branches]
        drawn = build_crack(branches, decision.width_error_px)
        # A model may have found the same stretch, which must not count twice.
        for overlap in self.index.find_overlaps(branches, drawn.length_px):
            if overlap.covered is None:
                self.index.remove(overlap.crack)
            else:
                self._keep_samples(overlap.crack, ~overlap.covered)
        return self._update(drawn, id=self._allocate_crack_id(), origin="inspector")

    def _trim_cracks(self, decision: types.TrimCracks) -> list[Finding]:
        segments, trimmed = get_segments([decision.stroke]), []
        for crack in self.index.find_nearby([decision.stroke], decision.radius_px):
            points = self.index.get_centerline(crack).points
            is_erased = measure_distances(points, segments) <= decision.radius_px
            if is_erased.any():
                trimmed.append(self._erase_samples(crack, is_erased))
        return trimmed

    def _exclude_region(self, decision: types.ExcludeRegion) -> list[Finding]:
        polygon, affected = np.array(decision.polygon), list[Finding]()
        for crack in self.index.find_nearby([polygon], 0):
            is_inside = points_in_poly(self.index.get_centerline(crack).points, polygon)
            if is_inside.any():
                affected.append(self._erase_samples(crack, is_inside))
        for defect in list(self.defects.values()):
            center = np.reshape(defect.box, (2, 2)).mean(axis=0, keepdims=True)
            if points_in_poly(center, polygon)[0]:
                affected.append(self._reject(defect))
        return affected

    def _split_crack(self, decision: types.SplitCrack) -> list[Crack]:
        candidates = []
        for crack in self.index.find_nearby([[decision.at]], OVERLAP_MARGIN_PX):
            distances = np.hypot(*(self.index.get_centerline(crack).points - decision.at).T)
            if distances.min() <= crack.max_width_px / 2 + OVERLAP_MARGIN_PX:
                candidates.append((distances.min(), crack.id, int(distances.argmin())))
        if not candidates:
            return []

        _, crack_id, sample_index = min(candidates)
        crack = self.index.cracks[crack_id]
        groups = self.index.get_centerline(crack).split(sample_index)
        parts = [build_crack(branches, crack.width_error_px) for branches in groups if branches]
        parts.sort(key=lambda part: -part.length_px)
        if len(parts) < 2 or parts[1].length_px < MIN_SPLIT_LENGTH_PX:
            return []
        return [
            self._inherit(parts[0], crack, origin="inspector"),
            self._add_piece(parts[1], crack, origin="inspector"),
        ]

    def _join_cracks(self, decision: types.JoinCracks) -> list[Crack]:
        selected_ids = [[crack.id for crack in self._select(ref)] for ref in decision.cracks]
        pieces = [self.index.cracks[i] for i in sorted(set().union(*selected_ids))]
        if sum(map(bool, selected_ids)) < 2:
            return []

        branches = [branch for piece in pieces for branch in piece.branches]
        widest = max(pieces, key=lambda piece: piece.max_width_px)
        joined_history = {}
        for piece in pieces:
            self.index.remove(piece)
            for earlier in self.history.pop(get_finding_id(piece), []):
                # A reading on a narrower piece does not give the maximum of the whole.
                if isinstance(earlier, types.SetGaugeWidth) and piece is not widest:
                    self.discarded_ids.add(earlier.id)
                else:
                    joined_history[earlier.id] = earlier
        self.history[get_finding_id(pieces[0])] = list(joined_history.values())

        states = [piece.condition_state for piece in pieces if piece.condition_state is not None]
        joined = self._inherit(
            build_crack(branches, widest.width_error_px),
            widest,
            id=pieces[0].id,
            origin="inspector",
            remark=_join_remarks(*(piece.remark for piece in pieces)),
            condition_state=max(states, default=None),
        )
        return [joined]

    def _set_defect(self, decision: types.SetDefect) -> Defect:
        # Without `replaces`, a rerun's detector may have found what the inspector added.
        reference = decision.replaces or types.DefectReference(decision.label, decision.box)
        if matches := _match_defect(reference, self.defects.values()):
            (defect,) = matches
        else:
            self._last_defect_id += 1
            defect = Defect(decision.label, 1.0, decision.box, self._last_defect_id)
        changes = {"label": decision.label, "box": decision.box, "score": 1.0}
        return self._update(defect, origin="inspector", **changes)

    def _select(
        self, reference: types.CrackReference | types.DefectReference, isolate: bool = True
    ) -> list[Any]:
        """Returns the findings that match `reference`.

        With `isolate`, a crack that extends beyond it is first divided, and only the covered part
        is returned.
        """
        if isinstance(reference, types.DefectReference):
            return _match_defect(reference, self.defects.values())
        overlaps = self.index.match_centerline(reference.centerline, reference.length_px)
        return [self._isolate(overlap) if isolate else overlap.crack for overlap in overlaps]

    def _isolate(self, overlap: Overlap) -> Crack:
        """Returns the covered part of a crack as a crack of its own."""
        crack = overlap.crack
        if overlap.covered is None:
            return crack
        branches = self.index.get_centerline(crack).extract_branches(overlap.covered)
        if not branches:
            return crack
        self._keep_samples(crack, ~overlap.covered)
        return self._add_piece(build_crack(branches, crack.width_error_px), crack)

    def _erase_samples(self, crack: Crack, is_erased: np.ndarray) -> Finding:
        """Shortens `crack`, or rejects it if nothing would remain."""
        return self._keep_samples(crack, ~is_erased, origin="inspector") or self._reject(crack)

    def _keep_samples(self, crack: Crack, is_kept: np.ndarray, **changes: Any) -> Crack | None:
        branches = self.index.get_centerline(crack).extract_branches(is_kept)
        if not branches:
            return None
        return self._inherit(build_crack(branches, crack.width_error_px), crack, **changes)

    def _inherit(self, rebuilt: Crack, parent: Crack, **changes: Any) -> Crack:
        """Stores `rebuilt` with the id and the annotations of `parent`."""
        names = ("id", "origin", "confidence", "remark", "gauge_width_mm", "condition_state")
        return self._update(rebuilt, **{name: getattr(parent, name) for name in names} | changes)

    def _add_piece(self, piece: Crack, parent: Crack, **changes: Any) -> Crack:
        """Stores a piece that was cut from `parent` under a new id, without its annotations."""
        inherited = {"origin": parent.origin, "confidence": parent.confidence}
        return self._update(piece, id=self._allocate_crack_id(), **inherited | changes)

    def _update[T: Finding](self, finding: T, **changes: Any) -> T:
        updated: Any = replace(finding, **changes)
        if isinstance(updated, Defect):
            self.defects[updated.id] = updated
        else:
            self.index.put(updated := updated.apply_scale(self._scale))
        return updated

    def _reject(self, finding: Finding) -> Finding:
        if isinstance(finding, Defect):
            self.rejected_defects.append(self.defects.pop(finding.id))
        else:
            self.index.remove(finding)
            self.rejected_index.put(finding)
        return finding

    def _allocate_crack_id(self) -> int:
        self._last_crack_id += 1
        return self._last_crack_id


def _match_defect(reference: types.DefectReference, defects: Iterable[Defect]) -> list[Defect]:
    """Returns the defect of the same class with the highest IoU, if that is high enough."""
    candidates = [defect for defect in defects if defect.label == reference.label]
    if not candidates:
        return []
    ious = box_iou(np.array([defect.box for defect in candidates]), np.array(reference.box))
    return [candidates[ious.argmax()]] if ious.max() > DEFECT_MATCH_IOU else []


def _sort_by_id[T: Finding](findings: list[T]) -> list[T]:
    return sorted(findings, key=lambda finding: finding.id)


def _join_remarks(*remarks: str | None) -> str | None:
    return "\n".join(dict.fromkeys(filter(None, remarks))) or None
