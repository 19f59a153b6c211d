"""Perceptual grouping of centerline pieces into cracks, by proximity and good continuation.

A segmenter loses a crack where it fades, so one crack has several pieces. Grouping makes them one
row of the report. The gaps between them add no length.
"""

import math

import numpy as np
from scipy.spatial import KDTree

from crack_tf.measurement.tracing import Trace, label_graph_components

MAX_ADJACENT_GAP_PX = 32  # Up to this distance, a piece need not lie straight ahead.
MAX_ADJACENT_ANGLE_DEG = 72
MAX_FRAGMENT_LENGTH_RATIO = 0.3  # A piece this much shorter may lie in any direction.
# The longest gap between two endpoints is a fraction of the image diagonal, within these limits.
# It is never longer than the longer piece, and is halved where an endpoint meets a side.
GAP_DIAGONAL_FRACTION = 0.05
GAP_LIMITS_PX = (60, 200)
MAX_CONTINUATION_ANGLE_DEG = 40
DIRECTION_BASELINES_PX = (40, 160)  # A crack meanders, so either baseline may point to the next.
POINT_STRIDE = 4


def group_traces(traces: list[Trace], size: tuple[int, ...]) -> np.ndarray:
    """Groups the traces that continue one another.

    Args:
        traces: Centerline pieces, with about one vertex per pixel.
        size: The image's `(height, width)`.

    Returns:
        `(len(traces),)` group indices, consecutive from 0.
    """
    end_owners, ends, directions = _find_endpoints(traces)
    if len(traces) < 2 or not len(ends):
        return np.arange(len(traces))
    lengths_px = np.array([sum(len(b.polyline) for b in trace.branches) for trace in traces])
    max_gap_px = float(np.clip(GAP_DIAGONAL_FRACTION * math.hypot(*size), *GAP_LIMITS_PX))
    min_cosine = math.cos(math.radians(MAX_CONTINUATION_ANGLE_DEG))
    end_tree = KDTree(ends)

    def find_pairs(tree: KDTree, owners: np.ndarray, radius_px: float) -> tuple[np.ndarray, ...]:
        """Returns the pairs of an endpoint and a nearby point of another trace."""
        pairs = end_tree.sparse_distance_matrix(tree, radius_px, output_type="ndarray")
        pairs = pairs[end_owners[pairs["i"]] != owners[pairs["j"]]]
        edges = np.column_stack([end_owners[pairs["i"]], owners[pairs["j"]]])
        unit_offsets = (tree.data[pairs["j"]] - ends[pairs["i"]]) / (pairs["v"][:, None] + 1e-9)
        cosines = _compute_best_cosines(directions[pairs["i"]], unit_offsets)
        gap_fractions = pairs["v"] / np.minimum(max_gap_px, lengths_px[edges].max(1))
        return pairs, edges, unit_offsets, cosines, gap_fractions

    # Two endpoints face each other. A very short piece has no reliable direction.
    pairs, end_edges, unit_offsets, cosines, gap_fractions = find_pairs(
        end_tree, end_owners, max_gap_px
    )
    faces_back = _compute_best_cosines(directions[pairs["j"]], -unit_offsets) > min_cosine
    is_short = lengths_px[end_edges[:, 1]] < DIRECTION_BASELINES_PX[0]
    is_continuation = (gap_fractions < 1) & (cosines > min_cosine) & (faces_back | is_short)

    # An endpoint points at, or lies next to, any part of another trace.
    points = [
        np.concatenate([branch.polyline[::POINT_STRIDE, :2] for branch in trace.branches])
        for trace in traces
    ]
    point_owners = np.repeat(np.arange(len(traces)), [len(part) for part in points])
    point_tree = KDTree(np.concatenate(points), balanced_tree=False, compact_nodes=False)
    pairs, side_edges, _, cosines, gap_fractions = find_pairs(
        point_tree, point_owners, max(max_gap_px / 2, MAX_ADJACENT_GAP_PX)
    )
    source_lengths, target_lengths = lengths_px[side_edges].T
    is_fragment = source_lengths < MAX_FRAGMENT_LENGTH_RATIO * target_lengths
    is_in_front = cosines > math.cos(math.radians(MAX_ADJACENT_ANGLE_DEG))
    is_adjacent = (pairs["v"] < MAX_ADJACENT_GAP_PX) & (is_in_front | is_fragment)
    is_junction = (gap_fractions < 0.5) & (cosines > min_cosine)

    edges = np.concatenate([end_edges[is_continuation], side_edges[is_adjacent | is_junction]])
    return label_graph_components(edges, len(traces))


def _find_endpoints(traces: list[Trace]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each free end's trace index, `(x, y)` position and outward direction per baseline."""
    owners, vertices = [], []
    for index, trace in enumerate(traces):
        for branch in trace.branches:
            rows = np.minimum((0, *DIRECTION_BASELINES_PX), len(branch.polyline) - 1)
            for is_free, step in zip(branch.free_ends, (1, -1), strict=True):
                if is_free:
                    owners.append(index)
                    vertices.append(branch.polyline[::step][rows, :2])
    points = np.reshape(vertices, (-1, 1 + len(DIRECTION_BASELINES_PX), 2))
    chords = points[:, :1] - points[:, 1:]
    directions = chords / np.linalg.norm(chords, axis=2, keepdims=True).clip(1e-9)
    return np.array(owners, int), points[:, 0], directions


def _compute_best_cosines(directions: np.ndarray, unit_offsets: np.ndarray) -> np.ndarray:
    """Returns the largest cosine between `(n, 2)` offsets and `(n, baselines, 2)` directions."""
    return np.einsum("nbi,ni->nb", directions, unit_offsets).max(1)
