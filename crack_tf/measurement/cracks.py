"""The result type for one measured crack."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from crack_tf.measurement.polylines import compute_segment_lengths
from crack_tf.measurement.scale import Scale


class WidthSegment(NamedTuple):
    """A part of a crack whose width stays in one band.

    Attributes:
        points: `(n, 2)` polyline of `(x, y)` pixels.
        band: The index of the band.
        length: The length, in the unit of the band edges.
    """

    points: np.ndarray
    band: int
    length: float


@dataclass(frozen=True, eq=False)
class Crack:
    """A crack's centerline and the widths along it.

    Each `_px` attribute has an `_mm` counterpart, which is `None` without a scale.

    Attributes:
        id: Its number in the photo, from 1, longest first.
        branches: One `(n, 3)` polyline per branch, with rows of `(x, y, width_px)`.
        length_px: The total length of the branches.
        mean_width_px: The width, averaged over the length.
        max_width_px: The maximum of the width's running median, which excludes pores.
        width_error_px: The half-width of the 90% interval of both widths.
        max_width_at: The `(x, y)` pixel of the maximum.
        orientation_deg: The angle of its principal axis, counterclockwise from horizontal, in
            `[0, 180)`.
        blob_seeds: One `[x, y]` pixel in each of its connected components of the mask.
        confidence: The verifier network's probability that it is a crack, if one ran.
        origin: Whether the model found it, or the inspector drew or edited it.
        remark: The inspector's remark.
        condition_state: The condition state that the inspector confirmed.
        gauge_width_mm: The inspector's reading from a crack gauge, which replaces `max_width_mm`.
    """

    id: int
    branches: list[np.ndarray] = field(repr=False)
    length_px: float
    mean_width_px: float
    max_width_px: float
    width_error_px: float
    max_width_at: tuple[float, float]
    orientation_deg: float
    length_mm: float | None = None
    mean_width_mm: float | None = None
    max_width_mm: float | None = None
    width_error_mm: float | None = None
    blob_seeds: list[list[int]] = field(default_factory=list, repr=False)
    confidence: float | None = None
    origin: Literal["model", "inspector"] = "model"
    remark: str | None = None
    condition_state: int | None = None
    gauge_width_mm: float | None = None

    def compare_to_limit(self, limit_mm: float) -> Literal["over", "under", "uncertain"] | None:
        """Compares the maximum width with a limit.

        Returns:
            `"uncertain"` if `max_width_mm ± width_error_mm` contains the limit, and `None` if the
            width in millimeters is unknown. A width equal to the limit is not over it.
        """
        if self.max_width_mm is None:
            return None
        error_mm = self.width_error_mm or 0.0
        if self.max_width_mm - error_mm > limit_mm:
            return "over"
        return "under" if self.max_width_mm + error_mm <= limit_mm else "uncertain"

    def split_by_width(
        self, edges: Sequence[float], unit: str = "mm", scale: Scale | None = None
    ) -> list[WidthSegment]:
        """Splits the centerline where the local width changes band.

        Args:
            edges: The inclusive upper edge of each band but the last, in ascending order.
            unit: `"mm"` or `"px"`, the unit of `edges` and of the returned lengths.
            scale: The photo's scale. It is needed only if it is not uniform.

        Returns:
            Segments whose lengths add up to `length_mm` or `length_px`; none for `"mm"` if
            `length_mm` is `None`.

        Example:
            >>> sum(part.length for part in crack.split_by_width([0.3]) if part.band == 1)
            41.5
        """
        if unit not in ("mm", "px"):
            raise ValueError(f"`unit` must be 'mm' or 'px'. Received: {unit!r}")
        total_length, branches = self.length_px, self.branches
        if unit == "mm":
            if self.length_mm is None or self.max_width_mm is None:
                return []
            total_length = self.length_mm
            if scale is None or scale.is_uniform:
                branches = _set_max_width(branches, self.max_width_px, self.max_width_mm)
            else:
                branches = self.get_branches_mm(scale)
        segments = [
            segment
            for pixels, branch in zip(self.branches, branches, strict=True)
            for segment in _split_branch(pixels[:, :2], branch, edges)
        ]
        # Stored branches have fewer vertices than were measured, so they are slightly shorter.
        factor = total_length / max(sum(segment.length for segment in segments), 1e-9)
        return [segment._replace(length=segment.length * factor) for segment in segments]

    def apply_scale(self, scale: Scale | None) -> Crack:
        """Returns a copy with the `_mm` attributes of `scale`, or `None` where it is not valid."""
        crack = self._convert_to_mm(scale)
        if self.gauge_width_mm is None:
            return crack
        mean_width = crack.mean_width_mm or self.mean_width_px
        max_width = crack.max_width_mm or self.max_width_px
        return replace(
            crack,
            mean_width_mm=self.gauge_width_mm * (mean_width / max_width if max_width else 1),
            max_width_mm=self.gauge_width_mm,
            width_error_mm=0.0,
        )

    def _convert_to_mm(self, scale: Scale | None) -> Crack:
        if scale is None or not self._is_covered_by(scale):
            return replace(
                self, length_mm=None, mean_width_mm=None, max_width_mm=None, width_error_mm=None
            )
        length_scale, mean_width_scale, max_width_scale = self._compute_local_scales(scale)
        mean_width_mm = self.mean_width_px * mean_width_scale
        return replace(
            self,
            length_mm=self.length_px * length_scale,
            mean_width_mm=mean_width_mm,
            max_width_mm=max(self.max_width_px * max_width_scale, mean_width_mm),
            width_error_mm=self.width_error_px * max(mean_width_scale, max_width_scale),
        )

    def get_branches_mm(self, scale: Scale) -> list[np.ndarray]:
        """Returns the branches as `(x_mm, y_mm, width_mm)` rows; none if `scale` is not valid."""
        if not self._is_covered_by(scale):
            return []
        branches = [
            np.column_stack(
                [scale.to_mm(branch[:, :2]), branch[:, 2] * _compute_width_scales(scale, branch)]
            )
            for branch in self.branches
        ]
        if self.gauge_width_mm is None:
            return branches
        measured_max_width_mm = max(branch[:, 2].max() for branch in branches)
        return _set_max_width(branches, measured_max_width_mm, self.gauge_width_mm)

    def _is_covered_by(self, scale: Scale) -> bool:
        return all(scale.covers_points(branch[:, :2]) for branch in self.branches)

    def _compute_local_scales(self, scale: Scale) -> tuple[float, float, float]:
        """Returns millimeters per pixel for the length, the mean width and the maximum width."""
        if scale.is_uniform:
            return scale.mm_per_px, scale.mm_per_px, scale.mm_per_px
        scales = np.concatenate([_compute_width_scales(scale, branch) for branch in self.branches])
        lengths_px = _compute_vertex_lengths(self.branches)
        lengths_mm = _compute_vertex_lengths(self.get_branches_mm(scale))
        widths_px = np.maximum(np.concatenate(self.branches)[:, 2], 1e-6)
        mean_width_mm = np.average(widths_px * scales, weights=lengths_mm)
        mean_width_px = np.average(widths_px, weights=lengths_px)
        # Under perspective, the maximum on the wall and in the image may be at different vertices.
        max_width_scale = (widths_px * scales).max() / widths_px.max()
        length_scale = lengths_mm.sum() / lengths_px.sum()
        return float(length_scale), float(mean_width_mm / mean_width_px), float(max_width_scale)


def build_crack(branches: list[np.ndarray], width_error_px: float) -> Crack:
    """Computes a crack's length, widths and orientation from its branches.

    Args:
        branches: `(n, 3)` arrays of `(x, y, width_px)` rows, with `n >= 2` and any spacing.
        width_error_px: The uncertainty of the widths.

    Returns:
        A crack with these branches, `id` 0 and no `_mm` attributes.
    """
    shapes = [np.shape(branch) for branch in branches]
    if not shapes or any(len(shape) != 2 or shape[0] < 2 or shape[1] != 3 for shape in shapes):
        raise ValueError(f"`branches` must have shapes (n, 3) with n >= 2. Received: {shapes[:5]}")
    vertices = np.concatenate(branches)
    max_width_px = float(vertices[:, 2].max())
    widest_indices = np.flatnonzero(vertices[:, 2] == max_width_px)
    x, y, _ = vertices[widest_indices[len(widest_indices) // 2]].tolist()

    starts = np.concatenate([branch[:-1] for branch in branches])
    ends = np.concatenate([branch[1:] for branch in branches])
    midpoints, vectors = (starts + ends) / 2, (ends - starts)[:, :2]
    lengths = np.hypot(*vectors.T) + 1e-9
    means = lengths @ midpoints / lengths.sum()
    # The principal axis, from the second moments of the segments.
    offsets = midpoints[:, :2] - means[:2]
    (xx, xy), (_, yy) = (offsets.T * lengths) @ offsets + (vectors.T * lengths) @ vectors / 12
    orientation_deg = math.degrees(-math.atan2(2 * xy, xx - yy) / 2)  # Negated: y points down.
    return Crack(
        id=0,
        branches=list(branches),
        length_px=float(lengths.sum()),
        mean_width_px=min(float(means[2]), max_width_px),
        max_width_px=max_width_px,
        width_error_px=float(width_error_px),
        max_width_at=(x, y),
        orientation_deg=round(orientation_deg, 1) % 180,
    )


def _set_max_width(
    branches: list[np.ndarray], old_max_width: float, new_max_width: float
) -> list[np.ndarray]:
    """Returns copies of `branches` with their widths rescaled to a new maximum."""
    rescaled_branches = [branch.astype(float) for branch in branches]
    for branch in rescaled_branches:
        fractions = (branch[:, 2] / old_max_width).clip(0, 1) if old_max_width else 1
        branch[:, 2] = fractions * new_max_width
    return rescaled_branches


def _split_branch(
    points: np.ndarray, branch: np.ndarray, edges: Sequence[float]
) -> list[WidthSegment]:
    """Splits `points` midway between vertices of `branch` that are in different bands."""
    bands = np.searchsorted(edges, branch[:, 2])
    if bands.min() == bands.max():
        return [WidthSegment(points, int(bands[0]), float(compute_segment_lengths(branch).sum()))]
    vertex_lengths = _compute_vertex_lengths([branch])
    bounds = [0, *(np.flatnonzero(np.diff(bands)) + 1).tolist(), len(points)]
    # Row i is the midpoint before vertex i.
    midpoints = np.concatenate([points[:1], (points[1:] + points[:-1]) / 2, points[-1:]])
    segments = []
    for start, stop in pairwise(bounds):
        inner_points = points[max(start, 1) : min(stop, len(points) - 1)]
        polyline = np.concatenate([midpoints[start, None], inner_points, midpoints[stop, None]])
        length = float(vertex_lengths[start:stop].sum())
        segments.append(WidthSegment(polyline, int(bands[start]), length))
    return segments


def _compute_width_scales(scale: Scale, branch: np.ndarray) -> np.ndarray:
    """Returns millimeters per pixel of width at each vertex."""
    dx, dy = np.gradient(branch[:, :2], axis=0).T
    angles = np.arctan2(dy, dx)
    tangents = np.column_stack([np.cos(angles), np.sin(angles)])
    return scale.compute_width_scale(branch[:, :2], tangents)


def _compute_vertex_lengths(branches: list[np.ndarray]) -> np.ndarray:
    """Returns each vertex's part of the length: half of each adjacent segment."""
    return np.concatenate(
        [np.convolve(compute_segment_lengths(branch), [0.5, 0.5]) for branch in branches]
    )
