"""Tests whether another photo shows a crack's line at the same position on the surface.

The other photo's mask cannot answer that, because a segmenter misses a faint stretch on one day
and finds it on the next. So the two images are aligned and compared. The texture on both sides of
the crack serves as a test pattern: its regression slope predicts the contrast that the crack
would have in the other photo, with that photo's blur, exposure and occlusions.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np
from scipy.ndimage import correlate1d, uniform_filter1d
from skimage.measure import points_in_poly

from crack_tf.mapping.alignment import PATCH_RADIUS, AlignedPatches, ImagePyramid, align_patches
from crack_tf.mapping.crack_samples import CrackSamples, SurveyPhoto
from crack_tf.mapping.homographies import compute_zoom, is_inside
from crack_tf.measurement.polylines import SAMPLE_SPACING_PX
from crack_tf.measurement.scale import project_points

# These are in cells of the patch, whose size follows the crack's width.
CRACK_WIDTH = 3.5
SECTION_LENGTH = 40
WINDOW_RADIUS = 12  # Statistics are averaged this far along the crack.
FLANK_START, FLANK_END = 5, 16  # The texture beside the crack.
TEXTURE_WINDOW_RATIO = 1.7  # Texture statistics need a longer window.
POSITION_TOLERANCE = 1
# Across the crack. It responds to a line, but not to the broad stain that often lies along one.
RIDGE_KERNEL = (-0.25, -0.25, 0, 0, 1, 0, 0, -0.25, -0.25)

# Hysteresis thresholds on the texture of the flanks, as (correlation, regression slope). Above the
# high ones the other photo shows the surface well; below the low ones it does not show it.
HIGH_TEXTURE_THRESHOLDS = 0.45, 0.4
LOW_TEXTURE_THRESHOLDS = 0.2, 0.15
MIN_FLANK_CORRELATION = 0.25  # Of each flank alone, so that the edge of an occluder fails.
TEXTURE_CLIP_RATIO = 1.5  # To the mean magnitude. A crack's chipped edges must not dominate.
# In standard deviations of the flanks: of a line in one photo, and of the two photos' difference.
VISIBLE_Z_SCORE = 3.0
CLEAR_Z_SCORE = 4.0
# The observed contrast, as a fraction of the predicted one.
MIN_PRESENT_RATIO = 0.5
MAX_ABSENT_RATIO = 0.35
MIN_TRACE_RATIO = 0.15  # Less is a stain or a pore, however smooth the surface.
# A photo this many times coarser cannot rule out a crack that is narrower than its pixels.
MAX_CELL_TO_WIDTH_RATIO = 3


class Evidence(IntEnum):
    """What another photo shows at one sample. Among several photos, the highest value counts."""

    OUTSIDE = 0  # It does not cover the position.
    OBSCURED = 1  # It is blurred, dark, occluded or excluded there.
    FAINT = 2  # It has no line, but the line or the texture is too faint for a decision.
    ABSENT = 3
    PRESENT = 4


@dataclass(frozen=True, eq=False)
class Observation:
    """What the target photo shows at each of the `n` samples of the source photo.

    Attributes:
        evidence: `(n,)` values of `Evidence`.
        points: `(n, 2)` positions in the target; NaN where the photos could not be aligned.
        matches: `(n,)` index of the target's own sample at that position, or -1.
    """

    evidence: np.ndarray
    points: np.ndarray
    matches: np.ndarray


def observe_samples(
    source: SurveyPhoto,
    target: SurveyPhoto,
    pyramids: tuple[ImagePyramid, ImagePyramid],
    homography: np.ndarray,
    is_selected: np.ndarray,
) -> Observation:
    """Looks for the source's cracks in the target.

    Args:
        source: The photo whose samples are examined.
        target: The photo that is searched.
        pyramids: The images of `source` and `target`.
        homography: The approximate mapping from source pixels to target pixels.
        is_selected: `(n,)` booleans. The other samples are `OUTSIDE`.
    """
    samples = source.samples
    evidence = np.where(is_selected, Evidence.OBSCURED, Evidence.OUTSIDE)
    points = np.full((len(samples), 2), np.nan)
    zooms = compute_zoom(homography, samples.points)
    shift_px = np.zeros(2)
    for section, context, cell_px in _split_into_sections(samples, is_selected, zooms):
        center = samples.points[section].mean(0)
        patches = align_patches(*pyramids, homography, center, cell_px, shift_px)
        if patches is None:
            continue
        shift_px = patches.shift_px
        points[section] = project_points(homography, samples.points[section] + shift_px)
        positions = (samples.points[context] - center) / cell_px + PATCH_RADIUS
        window = 2 * round(WINDOW_RADIUS * cell_px / SAMPLE_SPACING_PX) + 1
        values = _classify_profiles(patches, positions, samples.normals[context], window)
        evidence[section] = values[section.start - context.start : section.stop - context.start]

    is_aligned = np.isfinite(points[:, 0])
    is_unresolved = samples.widths_px.clip(1) * zooms < 1 / MAX_CELL_TO_WIDTH_RATIO
    evidence[is_aligned & is_unresolved & (evidence != Evidence.PRESENT)] = Evidence.OBSCURED
    matches = target.samples.find_nearest(points)
    evidence[matches >= 0] = Evidence.PRESENT
    for polygon in target.unassessed_polygons:
        evidence[is_aligned & points_in_poly(np.nan_to_num(points), polygon)] = Evidence.OBSCURED
    evidence[is_aligned & ~is_inside(points, target.size)] = Evidence.OUTSIDE
    return Observation(evidence, points, matches)


def _split_into_sections(
    samples: CrackSamples, is_selected: np.ndarray, zooms: np.ndarray
) -> Iterator[tuple[slice, slice, float]]:
    """Yields the samples of each patch, the same with a margin along the branch, and the cell."""
    # A cell is no smaller than a pixel of either photo.
    cell_sizes_px = np.maximum(samples.widths_px / CRACK_WIDTH, 1 / zooms).clip(1)
    branch_starts = [branch.start for branch in samples.branches]
    for run in samples.list_runs(is_selected):
        branch = samples.branches[np.searchsorted(branch_starts, run.start, side="right") - 1]
        start = run.start
        while start < run.stop:
            cell_px = float(np.median(cell_sizes_px[run][start - run.start :][:10]))
            samples_per_cell = cell_px / SAMPLE_SPACING_PX
            stop = min(start + round(SECTION_LENGTH * samples_per_cell), run.stop)
            margin = round(WINDOW_RADIUS * samples_per_cell)
            context = slice(max(start - margin, branch.start), min(stop + margin, branch.stop))
            yield slice(start, stop), context, cell_px
            start = stop


def _classify_profiles(
    patches: AlignedPatches, positions: np.ndarray, normals: np.ndarray, window: int
) -> np.ndarray:
    """Returns the `Evidence` at consecutive `(n, 2)` positions in the patches.

    Args:
        patches: The two photos around the positions.
        positions: In cells, along one branch.
        normals: `(n, 2)` unit vectors across it.
        window: The number of positions over which statistics are averaged.
    """
    offsets = np.arange(-FLANK_END, FLANK_END + 1)
    grid = (positions[:, None] + offsets[:, None] * normals[:, None]).astype(np.float32)
    source, target = (
        cv2.remap(patch, grid, None, cv2.INTER_LINEAR) for patch in (patches.source, patches.target)
    )
    flanks = np.array([offsets <= -FLANK_START, offsets >= FLANK_START]).T
    limit = TEXTURE_CLIP_RATIO * np.abs(source[:, flanks.any(1)]).mean()
    clipped = source.clip(-limit, limit), target.clip(-limit, limit)
    moments = [clipped[i] * clipped[j] @ flanks for i, j in [(0, 1), (0, 0), (1, 1)]]
    by_flank = uniform_filter1d(moments, int(TEXTURE_WINDOW_RATIO * window) | 1, axis=1)
    pooled = by_flank.sum(2)
    flank_correlation, correlation = (
        covariance / np.sqrt((source_variance * target_variance).clip(1e-12))
        for covariance, source_variance, target_variance in (by_flank, pooled)
    )
    gain = pooled[0] / pooled[1].clip(1e-9)
    is_shown, is_shown_well = (
        (correlation >= min_correlation) & (gain >= min_gain)
        for min_correlation, min_gain in (LOW_TEXTURE_THRESHOLDS, HIGH_TEXTURE_THRESHOLDS)
    )
    is_shown_well &= flank_correlation.min(1) >= MIN_FLANK_CORRELATION

    def estimate_noise(profiles: np.ndarray) -> float:
        """Returns the standard deviation of the flanks, from their median absolute value."""
        return 1.48 * np.median(np.abs(profiles[:, flanks.any(1)])) + 1e-3

    # Averaging along the centerline is a matched filter: it keeps the line and cancels texture.
    source, target = uniform_filter1d([source, target], window, axis=1)
    is_center = np.abs(offsets) <= POSITION_TOLERANCE
    # A light line, such as efflorescence or a sealant, may hide a crack.
    is_covered = -target[:, is_center].min(1) > np.maximum(
        CLEAR_Z_SCORE * estimate_noise(target), MAX_ABSENT_RATIO * source[:, is_center].max(1)
    )

    source, target = correlate1d([source, target], RIDGE_KERNEL, axis=2)
    prediction = source * gain.clip(HIGH_TEXTURE_THRESHOLDS[1], 1)[:, None]
    predicted, observed = prediction[:, is_center].max(1), target[:, is_center].max(1)
    is_present = observed > np.maximum(
        VISIBLE_Z_SCORE * estimate_noise(target), MIN_TRACE_RATIO * predicted
    )
    is_present |= is_shown_well & (observed >= MIN_PRESENT_RATIO * predicted)
    # Texture that both photos show cancels in the difference, so a rough surface is no obstacle.
    is_absent = predicted - observed.clip(0) > CLEAR_Z_SCORE * estimate_noise(target - prediction)
    is_absent &= is_shown_well & (observed < MAX_ABSENT_RATIO * predicted)
    return np.select(
        [is_present, ~is_shown | is_covered, is_absent],
        [Evidence.PRESENT, Evidence.OBSCURED, Evidence.ABSENT],
        Evidence.FAINT,
    )
