"""Merges the cracks of overlapping photos, so that each stretch counts once.

Every centerline is sampled on the surface. A sample is dropped only if a photo with a finer
resolution there has the same stretch, or if the inspector removed that stretch in some photo. So a
crack that one photo alone shows is kept, and a bad registration duplicates a crack but loses none.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from crack_tf.mapping.findings import (
    MergedFindings,
    PhotoFindings,
    Source,
    combine_annotations,
    is_annotated,
    is_excluded,
)
from crack_tf.mapping.homographies import compute_zoom
from crack_tf.mapping.placement import list_overlapping_pairs
from crack_tf.measurement.centerlines import SAMPLE_SPACING_PX, SampledCenterline
from crack_tf.measurement.cracks import Crack, build_crack
from crack_tf.measurement.scale import Scale

# Two views trace one crack within this distance, plus its radius and the registration error.
CENTERLINE_TOLERANCE_PX = 6
REGISTRATION_ERROR_FACTOR = 3
RESOLUTION_STEP = 1.02  # Views within this ratio tie, and the earlier photo is kept.
UNASSESSED_PENALTY = 10  # Multiplies the resolution where a photo is dark or blurred.
UNSCALED_PENALTY = 1000

type CrackKey = tuple[int, int]  # The index of a photo, and of a crack in its `cracks`.


class _Samples:
    """Cracks of one photo, sampled on the surface. Each array has a row per sample.

    Attributes:
        crack_indices: The index of the sample's crack.
        points: Its position on the surface.
        lengths_px: The centerline length that it represents, in surface pixels.
        tolerances_px: The distance within which another view's centerline is the same stretch.
        costs: The rank of the narrowest crack that the photo resolves there. The lowest is kept.
    """

    def __init__(self, photo: PhotoFindings, cracks: Sequence[Crack]) -> None:
        self.photo, self.cracks = photo, cracks
        self.centerlines = [SampledCenterline(crack.branches) for crack in cracks]
        counts = [len(centerline.points) for centerline in self.centerlines]
        self.bounds = np.cumsum([0, *counts])
        self.crack_indices = np.repeat(np.arange(len(cracks)), counts)
        rows = np.concatenate([np.zeros((0, 3)), *(line.samples for line in self.centerlines)])
        self.points = photo.placement.to_surface(rows[:, :2])
        self.zooms = compute_zoom(photo.placement.homography, rows[:, :2])
        lengths_px = np.concatenate([[], *(line.lengths_px for line in self.centerlines)])
        self.lengths_px = self.zooms * lengths_px
        self.tolerances_px = self.zooms * (CENTERLINE_TOLERANCE_PX + rows[:, 2] / 2)
        self.tolerances_px += REGISTRATION_ERROR_FACTOR * photo.placement.error_px

        factors = np.array([_get_cost_factor(crack) for crack in cracks])
        resolutions_px = self.zooms * photo.finest_width_px * factors[self.crack_indices]
        resolutions_px[photo.is_unassessed(rows[:, :2])] *= UNASSESSED_PENALTY
        self.costs = np.round(np.log(resolutions_px) / np.log(RESOLUTION_STEP))
        self.is_annotated = np.array([*map(is_annotated, cracks)], bool)[self.crack_indices]
        self.is_active = np.ones(len(rows), bool)  # False once removed by a decision.

    def find_matches(self, other: _Samples) -> tuple[np.ndarray, np.ndarray]:
        """Returns the indices of the samples that lie on a centerline of `other`, in both."""
        tree, tree_indices = other.search_tree
        indices = np.flatnonzero(self.is_active)
        if not len(indices) or not len(tree_indices):
            return indices[:0], indices[:0]
        max_distance_px = max(self.tolerances_px.max(), other.tolerances_px.max())
        distances, nearest = tree.query(self.points[indices], distance_upper_bound=max_distance_px)
        is_near = np.isfinite(distances)
        indices, distances = indices[is_near], distances[is_near]
        nearest = tree_indices[nearest[is_near]]
        # Many samples in a row have the end of another centerline as their nearest point. Only the
        # closest of them are the same stretch, and the others continue the crack.
        closest = np.full(len(other.points), np.inf)
        np.minimum.at(closest, nearest, distances)
        spacings_px = SAMPLE_SPACING_PX * np.maximum(self.zooms[indices], other.zooms[nearest])
        is_abreast = distances <= closest[nearest] + spacings_px
        tolerances_px = np.maximum(self.tolerances_px[indices], other.tolerances_px[nearest])
        is_match = is_abreast & (distances <= tolerances_px)
        return indices[is_match], nearest[is_match]

    @cached_property
    def search_tree(self) -> tuple[KDTree, np.ndarray]:
        """A tree of the samples that are active at the first search, and their indices."""
        indices = np.flatnonzero(self.is_active)
        return KDTree(self.points[indices], balanced_tree=False, compact_nodes=False), indices

    def fill_short_gaps(self, is_selected: np.ndarray) -> np.ndarray:
        """Adds the runs of samples that adjoin selected ones and are shorter than the tolerance."""
        filled = is_selected.copy()
        for index, centerline in enumerate(self.centerlines):
            rows = slice(*self.bounds[index : index + 2])
            if is_selected[rows].any() and not is_selected[rows].all():
                max_gap_px = np.median(self.tolerances_px[rows] / self.zooms[rows])
                filled[rows] = centerline.fill_short_gaps(is_selected[rows], max_gap_px)
        return filled


@dataclass(frozen=True)
class _Piece:
    """The part of one photo's crack that is kept, in the photo's pixels and on the surface."""

    key: CrackKey
    in_photo: Crack
    on_surface: Crack


def merge_cracks(photos: Sequence[PhotoFindings], scale: Scale | None) -> MergedFindings[Crack]:
    """Returns the cracks of a surface.

    Args:
        photos: The findings of each of its photos.
        scale: The surface's scale. Millimeters come from each photo's own, and the widths of the
            returned branches are adjusted to agree with them under this one.
    """
    samples = [_Samples(photo, photo.cracks) for photo in photos]
    pairs = list_overlapping_pairs([photo.placement for photo in photos])
    pairs += [pair[::-1] for pair in pairs]
    _apply_removals(samples, pairs)

    is_superseded = [np.zeros(len(item.points), bool) for item in samples]
    shared_lengths_px: dict[tuple[CrackKey, CrackKey], float] = {}
    matches = {}
    for index, other_index in pairs:
        own, other = samples[index], samples[other_index]
        rows, other_rows = matches[index, other_index] = own.find_matches(other)
        differences = own.costs[rows] - other.costs[other_rows]
        is_worse = differences >= 0 if other_index < index else differences > 0
        is_superseded[index][rows[is_worse]] = True
        crack_pairs = own.crack_indices[rows] * len(other.cracks) + other.crack_indices[other_rows]
        for crack_pair in np.unique(crack_pairs).tolist():
            first, second = divmod(crack_pair, len(other.cracks))
            shared_rows = rows[crack_pairs == crack_pair]
            if _is_same_crack(own, first, shared_rows):
                keys = (index, first), (other_index, second)
                shared_lengths_px[keys] = own.lengths_px[shared_rows].sum()

    group_indices = _group_cracks(photos, shared_lengths_px)
    sample_groups = _assign_samples(samples, group_indices, matches)
    pieces, members = defaultdict(list), defaultdict(list)
    for index, item in enumerate(samples):
        is_kept = item.is_active & ~item.fill_short_gaps(is_superseded[index])
        for crack_index in np.unique(item.crack_indices[item.is_active]).tolist():
            members[group_indices[index, crack_index]].append((index, crack_index))
        for group, piece in _cut_pieces(index, item, is_kept, sample_groups[index], scale):
            pieces[group].append(piece)

    merged = [_combine_pieces(photos, pieces[group], members[group]) for group in pieces]
    merged.sort(key=lambda pair: -pair[0].length_px)
    return MergedFindings(
        [replace(crack, id=number) for number, (crack, _) in enumerate(merged, 1)],
        {number: sources for number, (_, sources) in enumerate(merged, 1)},
    )


def _get_cost_factor(crack: Crack) -> float:
    """A gauge reading precedes every measurement, and millimeters precede pixels."""
    if crack.gauge_width_mm is not None:
        return 1e-6
    return UNSCALED_PENALTY if crack.length_mm is None else 1


def _apply_removals(samples: Sequence[_Samples], pairs: Sequence[tuple[int, int]]) -> None:
    """Deactivates the samples that the inspector rejected, erased or excluded in another photo."""
    removals = {}
    for index, item in enumerate(samples):
        reported_ids = {id(crack.branches) for crack in item.cracks}
        changed = [c for c in item.photo.original_cracks if id(c.branches) not in reported_ids]
        if changed:
            removed = removals[index] = _Samples(item.photo, changed)
            if len(item.points):
                distances, _ = KDTree(item.points).query(removed.points)
                removed.is_active = distances > SAMPLE_SPACING_PX * removed.zooms

    neighbors = defaultdict(list)
    for index, other_index in pairs:
        neighbors[index].append(other_index)
    for index, item in enumerate(samples):
        is_removed = is_excluded(item.points, (samples[i].photo for i in neighbors[index]))
        for other_index in removals.keys() & neighbors[index]:
            is_removed[item.find_matches(removals[other_index])[0]] = True
        item.is_active = item.is_annotated | ~item.fill_short_gaps(is_removed)


def _is_same_crack(samples: _Samples, crack_index: int, shared_rows: np.ndarray) -> bool:
    """Returns whether a crack shares more with another than if the two merely crossed."""
    sample_count = samples.bounds[crack_index + 1] - samples.bounds[crack_index]
    min_length_px = 3 * samples.tolerances_px[shared_rows].mean()
    is_long = samples.lengths_px[shared_rows].sum() > min_length_px
    return bool(is_long or 2 * len(shared_rows) > sample_count)


def _group_cracks(
    photos: Sequence[PhotoFindings], shared_lengths_px: dict[tuple[CrackKey, CrackKey], float]
) -> dict[CrackKey, int]:
    """Returns the group of each crack, joining those that share the longest stretches first.

    Two cracks that the inspector left separate in one photo stay separate.
    """
    cracks = {(i, j): c for i, photo in enumerate(photos) for j, c in enumerate(photo.cracks)}
    groups = DisjointSet(cracks)
    edited_photos = {key: {key[0]} if is_annotated(c) else set() for key, c in cracks.items()}
    for first, second in sorted(shared_lengths_px, key=lambda keys: -shared_lengths_px[keys]):
        first_photos, second_photos = edited_photos[groups[first]], edited_photos[groups[second]]
        has_same_unit = (cracks[first].length_mm is None) == (cracks[second].length_mm is None)
        if has_same_unit and first_photos.isdisjoint(second_photos):
            groups.merge(first, second)
            edited_photos[groups[first]] = first_photos | second_photos
    return {key: index for index, subset in enumerate(groups.subsets()) for key in subset}


def _assign_samples(
    samples: Sequence[_Samples],
    group_indices: dict[CrackKey, int],
    matches: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]],
) -> list[np.ndarray]:
    """Returns each sample's group: its crack's, or that of the inspector's crack that it lies on.

    So a crack that was split in one photo is also split where a better photo measures it.
    """
    crack_groups = [
        np.array([group_indices[index, j] for j in range(len(item.cracks))], int)
        for index, item in enumerate(samples)
    ]
    own_groups = [crack_groups[i][item.crack_indices] for i, item in enumerate(samples)]
    groups = [item.copy() for item in own_groups]
    for (index, other_index), (rows, other_rows) in matches.items():
        own, other = samples[index], samples[other_index]
        is_claimed = other.is_annotated[other_rows] & ~own.is_annotated[rows]
        # Only a crack that joined one part of the split is divided; one that crosses it is not.
        is_claimed &= np.isin(own_groups[index][rows], own_groups[other_index][other.is_annotated])
        groups[index][rows[is_claimed]] = own_groups[other_index][other_rows[is_claimed]]
    return groups


def _cut_pieces(
    photo_index: int,
    samples: _Samples,
    is_kept: np.ndarray,
    groups: np.ndarray,
    scale: Scale | None,
) -> Iterator[tuple[int, _Piece]]:
    """Yields the kept part of each crack of a photo, by group."""
    photo = samples.photo
    # A `Scale` maps widths through a homography; this one's "millimeters" are surface pixels.
    to_surface = Scale("overlap", photo.placement.zoom, photo.placement.homography.tolist())
    for index, crack in enumerate(samples.cracks):
        rows = slice(*samples.bounds[index : index + 2])
        for group in np.unique(groups[rows][is_kept[rows]]).tolist():
            is_selected, piece = is_kept[rows] & (groups[rows] == group), crack
            if not is_selected.all():
                branches = samples.centerlines[index].extract_branches(is_selected)
                if not branches:
                    continue
                piece = build_crack(branches, crack.width_error_px)
                piece = replace(piece, gauge_width_mm=crack.gauge_width_mm).apply_scale(photo.scale)
            branches = [transform_branch(branch, to_surface) for branch in piece.branches]
            on_surface = build_crack(branches, piece.width_error_px * photo.placement.zoom)
            mapped_width_mm = on_surface.apply_scale(scale).max_width_mm
            if mapped_width_mm and piece.max_width_mm:
                factors = 1, 1, piece.max_width_mm / mapped_width_mm
                branches = [branch * factors for branch in branches]
                on_surface = build_crack(branches, on_surface.width_error_px)
            yield group, _Piece((photo_index, index), piece, on_surface)


def transform_branch(branch: np.ndarray, transform: Scale) -> np.ndarray:
    """Maps `(x, y, width)` rows, with the widths scaled across the branch's direction."""
    dx, dy = np.gradient(branch[:, :2], axis=0).T
    angles = np.arctan2(dy, dx)
    tangents = np.column_stack([np.cos(angles), np.sin(angles)])
    widths = branch[:, 2] * transform.compute_width_scale(branch[:, :2], tangents)
    return np.column_stack([transform.to_mm(branch[:, :2]), widths])


def _combine_pieces(
    photos: Sequence[PhotoFindings], pieces: Sequence[_Piece], members: Sequence[CrackKey]
) -> tuple[Crack, list[Source]]:
    """Returns one crack of the surface, and its sources."""
    lengths_px = np.array([piece.on_surface.length_px for piece in pieces])
    widest = max(pieces, key=lambda p: (p.in_photo.max_width_mm or 0, p.on_surface.max_width_px))
    fractions = dict.fromkeys([widest.key, *members], 0.0)
    for piece, length_px in zip(pieces, lengths_px, strict=True):
        fractions[piece.key] = fractions.get(piece.key, 0) + float(length_px / lengths_px.sum())
    keys = sorted(fractions, key=lambda key: (key != widest.key, -fractions[key]))
    views = [photos[i].cracks[j] for i, j in members]

    branches = [branch for piece in pieces for branch in piece.on_surface.branches]
    crack = replace(
        build_crack(branches, widest.on_surface.width_error_px),
        max_width_at=widest.on_surface.max_width_at,
        max_width_mm=widest.in_photo.max_width_mm,
        width_error_mm=widest.in_photo.width_error_mm,
        gauge_width_mm=widest.in_photo.gauge_width_mm,
        confidence=max((v.confidence for v in views if v.confidence is not None), default=None),
        **combine_annotations(views),
    )
    scaled = [piece.in_photo for piece in pieces if piece.in_photo.length_mm is not None]
    if scaled:
        length_mm = sum(piece.length_mm or 0 for piece in scaled)
        area_mm2 = sum((piece.length_mm or 0) * (piece.mean_width_mm or 0) for piece in scaled)
        crack = replace(crack, length_mm=length_mm, mean_width_mm=area_mm2 / length_mm)
    return crack, [Source(photos[i].name, photos[i].cracks[j].id, fractions[i, j]) for i, j in keys]
