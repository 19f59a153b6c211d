"""Centerline tracing: splits a skeleton graph into branches, prunes spurs and links gaps."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from crack_tf.measurement.skeleton import Skeleton

MIN_BRANCH_LENGTH_PX = 8  # A side branch must extend this far beyond the mask of its parent.
MAX_GAP_PX = 12  # The longest gap in the mask that is linked.
MAX_GAP_ANGLE_DEG = 50  # Between the direction of an endpoint and the link.
ENDPOINT_WINDOW_PX = 40  # The length from which an endpoint's direction and radius are estimated.
MIN_WIDE_RADIUS_PX = 8

Path = list[int]  # Indices of consecutive skeleton points.


@dataclass(frozen=True)
class Branch:
    """A centerline between two endpoints or junctions.

    Attributes:
        polyline: `(n, 3)` rows of `(x, y, mask_radius_px)`.
        free_ends: Whether its first and its last vertex are endpoints rather than junctions.
    """

    polyline: np.ndarray
    free_ends: tuple[bool, bool]


@dataclass(frozen=True)
class Trace:
    """The centerline of one crack.

    Attributes:
        branches: Its branches.
        seeds: One `[x, y]` pixel in each of its connected components of the mask.
    """

    branches: list[Branch]
    seeds: list[list[int]]


def trace_centerlines(mask: np.ndarray) -> list[Trace]:
    """Traces the centerlines of a mask.

    Args:
        mask: `(height, width)` boolean array.

    Returns:
        One trace per crack. Each connected component of `mask` belongs to exactly one trace.
    """
    skeleton = Skeleton(mask)
    if not len(skeleton.points):
        return []
    points = np.column_stack([skeleton.points, skeleton.radius_px])
    components = label_graph_components(skeleton.edges, len(points))
    paths = _prune_spurs(_split_into_paths(skeleton.edges, len(points)), points)

    links = _find_gap_links(paths, points, components)
    linked_components = components[np.array(links, int).reshape(-1, 2)]
    trace_indices = label_graph_components(linked_components, components.max() + 1)
    paths = _merge_paths(paths + links)

    traces = [Trace([], []) for _ in range(trace_indices.max() + 1)]
    _, first_points = np.unique(components, return_index=True)
    for trace_index, point in zip(trace_indices, first_points, strict=True):
        traces[trace_index].seeds.append(skeleton.seeds[point].tolist())
    paths_by_end = _index_paths_by_end(paths)
    # A link may end in the middle of a branch, where its end has degree 1 but is a junction.
    link_targets = {target for _, target in links}
    for path in paths:
        is_start_free, is_end_free = (
            len(paths_by_end[end]) == 1 and end not in link_targets for end in (path[0], path[-1])
        )
        free_ends = (True, True) if len(path) == 1 else (is_start_free, is_end_free)
        polyline = _extend_free_ends(points[path], free_ends, mask)
        traces[trace_indices[components[path[0]]]].branches.append(Branch(polyline, free_ends))
    return traces


def label_graph_components(edges: np.ndarray, node_count: int) -> np.ndarray:
    """Returns the connected-component index of each node of a graph with `(m, 2)` `edges`."""
    adjacency = coo_array((np.ones(len(edges), bool), tuple(edges.T)), (node_count, node_count))
    return connected_components(adjacency, directed=False)[1]


def _split_into_paths(edges: np.ndarray, node_count: int) -> list[Path]:
    """Splits the skeleton graph at its endpoints and junctions."""
    directed_edges = np.concatenate([edges, edges[:, ::-1]])
    sources, targets = directed_edges.T
    degrees = np.bincount(sources, minlength=node_count)
    # For a node of degree 2, the next node is the sum of its neighbors minus the previous one.
    neighbor_sums = np.bincount(sources, targets, node_count).astype(int).tolist()
    is_unvisited = (degrees == 2).tolist()
    paths = [[node] for node in np.flatnonzero(degrees == 0).tolist()]
    reversed_last_edges = set()

    def complete_path(path: Path) -> None:
        previous, current = path
        while is_unvisited[current]:
            is_unvisited[current] = False
            previous, current = current, neighbor_sums[current] - previous
            path.append(current)
        reversed_last_edges.add((current, previous))
        paths.append(path)

    for first_edge in directed_edges[degrees[sources] != 2].tolist():
        if tuple(first_edge) not in reversed_last_edges:
            complete_path(first_edge)
    for first_edge in edges[np.array(is_unvisited)[edges[:, 0]]].tolist():  # Only cycles remain.
        if is_unvisited[first_edge[0]]:
            is_unvisited[first_edge[0]] = False
            complete_path(first_edge)
    return paths


def _index_paths_by_end(paths: list[Path]) -> dict[int, list[int]]:
    """Maps each node at which a path starts or ends to the indices of those paths."""
    paths_by_end = defaultdict(list)
    for index, path in enumerate(paths):
        paths_by_end[path[0]].append(index)
        paths_by_end[path[-1]].append(index)
    return paths_by_end


def _merge_paths(paths: list[Path]) -> list[Path]:
    """Concatenates paths at each node where exactly two of them end."""
    paths_by_end = _index_paths_by_end(paths)
    visited: set[int] = set()
    merged_paths = []
    for index, path in enumerate(paths):
        if index in visited:
            continue
        visited.add(index)
        for _ in range(2):
            path = path[::-1]
            while len(incident := paths_by_end[path[-1]]) == 2:
                next_index = incident[incident[0] in visited]
                if next_index in visited:
                    break
                visited.add(next_index)
                next_path = paths[next_index]
                path += next_path[1:] if next_path[0] == path[-1] else next_path[-2::-1]
        merged_paths.append(path)
    return merged_paths


def _prune_spurs(paths: list[Path], points: np.ndarray) -> list[Path]:
    """Removes the short side branches that thinning produces at each bump of the mask boundary."""
    while True:
        spurs: set[int] = set()
        paths_by_end = _index_paths_by_end(paths)
        for junction, incident in paths_by_end.items():
            if len(incident) < 3:
                continue
            x, y, radius = points[junction].tolist()
            max_length = 1.5 * radius + MIN_BRANCH_LENGTH_PX
            spur_lengths = {}
            for index in incident:
                path = paths[index]
                far_end = path[0] if path[-1] == junction else path[-1]
                if len(path) < max_length and len(paths_by_end[far_end]) == 1:
                    length = max(len(path), math.dist((x, y), points[far_end].tolist()[:2]))
                    if length < max_length:
                        spur_lengths[index] = length
            if not spur_lengths:
                continue
            # A component that consists of spurs alone keeps its longest two.
            keep_count = 2 if len(spur_lengths) == len(incident) else 0
            longest_first = sorted(spur_lengths, key=spur_lengths.__getitem__, reverse=True)
            spurs.update(longest_first[keep_count:])
        if not spurs:
            return paths
        paths = _merge_paths([path for index, path in enumerate(paths) if index not in spurs])


def _find_gap_links(paths: list[Path], points: np.ndarray, components: np.ndarray) -> list[Path]:
    """Returns `[endpoint, target]` links to the nearest other component ahead of each endpoint."""
    if components.max() == 0:
        return []
    paths_by_end = _index_paths_by_end(paths)
    # Every second node is enough for a link target, and halves the time to build the tree.
    path_nodes = np.array([node for path in paths for node in (*path[:-1:2], path[-1])])
    tree = KDTree(points[path_nodes, :2], balanced_tree=False, compact_nodes=False)
    end_segments = {}  # For each endpoint, the polyline that starts there.
    for path in paths:
        for nodes in (path[:ENDPOINT_WINDOW_PX], path[: -ENDPOINT_WINDOW_PX - 1 : -1]):
            if len(path) == 1 or len(paths_by_end[nodes[0]]) == 1:
                end_segments[nodes[0]] = points[nodes]
    if not end_segments:
        return []
    # Thinning shortens a line by its radius, on both sides of the gap.
    search_radii = [MAX_GAP_PX + 2 * segment[:, 2].max() for segment in end_segments.values()]
    neighbor_lists = tree.query_ball_point(points[list(end_segments), :2], search_radii)

    candidates = []
    min_cosine = math.cos(math.radians(MAX_GAP_ANGLE_DEG))
    for (endpoint, segment), neighbors in zip(end_segments.items(), neighbor_lists, strict=True):
        targets = path_nodes[neighbors]
        targets = targets[components[targets] != components[endpoint]]
        if not len(targets):
            continue
        offsets = points[targets, :2] - points[endpoint, :2]
        distances = np.hypot(*offsets.T)
        is_ahead = offsets @ _compute_end_direction(segment) >= distances * min_cosine
        if is_ahead.any():
            nearest = np.where(is_ahead, distances, np.inf).argmin()
            candidates.append((distances[nearest], endpoint, int(targets[nearest])))

    links, linked_pairs, linked_nodes = [], set(), set()
    for _, endpoint, target in sorted(candidates):
        pair = frozenset([components[endpoint], components[target]])
        if pair not in linked_pairs and endpoint not in linked_nodes:
            linked_pairs.add(pair)
            linked_nodes |= {endpoint, target}
            links.append([endpoint, target])
    return links


def _compute_end_direction(polyline: np.ndarray) -> np.ndarray:
    """Returns the outward unit tangent at the first vertex of `polyline`."""
    baseline_index = min(len(polyline) - 1, int(6 + polyline[:ENDPOINT_WINDOW_PX, 2].max()))
    tangent = polyline[0, :2] - polyline[baseline_index, :2]
    return tangent / math.hypot(*tangent) if tangent.any() else np.array([1.0, 0.0])


def _is_near_border(vertex: np.ndarray, size: tuple[int, ...]) -> bool:
    """Returns whether the mask around an `(x, y, mask_radius_px)` vertex meets the image border."""
    x, y, radius = vertex
    return bool(min(x, y, size[1] - 1 - x, size[0] - 1 - y) <= 1.5 * radius + 2)


def _extend_free_ends(
    polyline: np.ndarray, free_ends: tuple[bool, bool], mask: np.ndarray
) -> np.ndarray:
    """Extrapolates each free end to the mask boundary, which thinning stops short of."""
    height, width = mask.shape
    for is_free in free_ends:
        if is_free:
            # The end of a skeleton bends toward a corner of the mask, so that part is dropped.
            radius = polyline[:ENDPOINT_WINDOW_PX, 2].max()
            max_trim = int(1.5 * radius)
            if radius > MIN_WIDE_RADIUS_PX and _is_near_border(polyline[0], mask.shape):
                # The border cuts a wide crack at an angle, which leaves a long, acute corner.
                radius = max(radius, np.median(polyline[:, 2]))
                max_trim = int(3 * radius)
            end_radii = polyline[: min(max_trim, (len(polyline) - 1) // 4) + 1, 2]
            polyline = polyline[(end_radii >= 0.85 * end_radii.max()).argmax() :]

            distances = np.arange(0, 4 * radius + MIN_BRANCH_LENGTH_PX, 0.5)
            ray = polyline[0, :2] + distances[:, None] * _compute_end_direction(polyline)
            end_index = len(ray) - 1
            for index, (x, y) in enumerate(np.floor(ray + 0.5).astype(int).tolist()):
                if not (0 <= x < width and 0 <= y < height and mask[y, x]):
                    end_index = max(1, index)
                    break
            polyline = np.concatenate([polyline[:1], polyline])
            polyline[0, :2] = ray[end_index]
        polyline = polyline[::-1]
    return polyline
