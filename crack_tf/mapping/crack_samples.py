"""A photo of a survey, with the centerlines of its cracks as one array of samples."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree

from crack_tf.measurement.cracks import Crack
from crack_tf.measurement.polylines import (
    SAMPLE_SPACING_PX,
    ResampledPolylines,
    compute_normals,
    compute_segment_lengths,
)
from crack_tf.measurement.scale import Scale

# Two centerlines coincide within this distance plus half of the crack's width.
MATCH_DISTANCE_PX = 5


@dataclass(frozen=True, eq=False)
class SurveyPhoto:
    """What a comparison needs of a photo.

    Attributes:
        name: Its name in the survey.
        digest: The SHA-256 of its content.
        size: `(height, width)`.
        cracks: The reported cracks, with the inspector's decisions applied.
        scale: Its scale, if it has one.
        unassessed_polygons: `(n, 2)` outlines of what was not assessable or was excluded.
        read_image: Returns the RGB array, or raises `PhotoError`.
    """

    name: str
    digest: str
    size: tuple[int, int]
    cracks: Sequence[Crack]
    scale: Scale | None
    unassessed_polygons: Sequence[np.ndarray]
    read_image: Callable[[], np.ndarray]

    @cached_property
    def samples(self) -> CrackSamples:
        return CrackSamples(self.cracks)


class CrackSamples:
    """The centerlines of a photo's cracks, resampled every `SAMPLE_SPACING_PX`.

    Attributes:
        points: `(n, 2)` positions as `(x, y)`.
        normals: `(n, 2)` unit vectors across the crack.
        widths_px: `(n,)` local widths.
        lengths_px: `(n,)` centerline length that each sample represents.
        crack_indices: `(n,)` index of each sample's crack, in ascending order.
        branches: The slice of each branch's samples.
    """

    def __init__(self, cracks: Sequence[Crack]) -> None:
        self.points, self.normals = np.zeros((2, 0, 2))
        self.widths_px, self.lengths_px = np.zeros((2, 0))
        self.crack_indices = np.zeros(0, int)
        self.branches: list[slice] = []
        if not cracks:
            return
        resampled = ResampledPolylines([branch for crack in cracks for branch in crack.branches])
        self.points, self.widths_px = resampled.points, resampled.radius_px
        self.normals = compute_normals(resampled.compute_tangents(self.points, 2))
        self.branches = [slice(*bounds) for bounds in pairwise(resampled.bounds.tolist())]
        branch_cracks = np.repeat(range(len(cracks)), [len(crack.branches) for crack in cracks])
        self.crack_indices = branch_cracks[resampled.polyline_indices]
        is_same_branch = np.diff(resampled.polyline_indices) == 0
        step_lengths_px = compute_segment_lengths(self.points) * is_same_branch
        self.lengths_px = np.convolve(step_lengths_px, [0.5, 0.5])

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)

    def get_crack_slice(self, crack_index: int) -> slice:
        """Returns the slice of one crack's samples."""
        return slice(*np.searchsorted(self.crack_indices, [crack_index, crack_index + 1]).tolist())

    def find_nearest(self, points: np.ndarray, margin_px: float = 0) -> np.ndarray:
        """Returns the index of the sample that each of `(n, 2)` points coincides with, or -1.

        Args:
            points: Pixels of this photo. A row of NaN coincides with no sample.
            margin_px: Added to the distance within which a point coincides.
        """
        indices = np.full(len(points), -1)
        is_finite = np.isfinite(points).all(1)
        if len(self) and is_finite.any():
            distances, nearest = self._tree.query(points[is_finite])
            max_distances = MATCH_DISTANCE_PX + margin_px + self.widths_px[nearest] / 2
            indices[is_finite] = np.where(distances <= max_distances, nearest, -1)
        return indices

    def list_runs(self, is_selected: np.ndarray) -> list[slice]:
        """Returns each run of consecutive selected samples within one branch."""
        transitions = np.flatnonzero(is_selected[1:] != is_selected[:-1]) + 1
        edges = sorted({*transitions.tolist(), *(b.start for b in self.branches), len(self)})
        return [slice(start, stop) for start, stop in pairwise(edges) if is_selected[start]]

    def sum_by_stretch(self, is_selected: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Sums `values` over each stretch: a connected component of the selected samples.

        Returns:
            For each sample, the sum of its stretch; 0 for an unselected one.
        """
        # Proximity, unlike order, also connects the branches that meet at a junction.
        pairs = self._tree.query_pairs(2.5 * SAMPLE_SPACING_PX, output_type="ndarray")
        first, second = pairs[is_selected[pairs].all(1)].T
        graph = coo_array((np.ones(len(first)), (first, second)), shape=(len(self),) * 2)
        _, labels = csgraph.connected_components(graph, directed=False)
        return np.bincount(labels, values * is_selected)[labels]
