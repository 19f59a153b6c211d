"""Groups photos into surfaces: registers candidate pairs, and places each connected set."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from crack_tf.mapping.adjustment import Links, adjust_homographies
from crack_tf.mapping.candidates import Pair
from crack_tf.mapping.features import WORKING_SIDE_PX
from crack_tf.mapping.homographies import is_plausible
from crack_tf.mapping.placement import Placement
from crack_tf.mapping.registration import NOT_PLANAR, PLANE_TOLERANCE_PX, Registration

MAX_LINK_ERROR = 1.5 * PLANE_TOLERANCE_PX / WORKING_SIDE_PX  # As a fraction of the longer side.
MAX_ZOOM_RATIO = 20  # Between a photo and its surface, in either direction.


@dataclass(frozen=True)
class PhotoGroup:
    """The `(height, width)` of a surface, and the placement of each of its photos by index."""

    size: tuple[int, int]
    placements: dict[int, Placement]


def register_candidates(
    rounds: Iterable[Sequence[Pair]],
    register: Callable[[Sequence[Pair]], Iterable[Registration | None]],
) -> dict[Pair, Registration]:
    """Registers pairs round by round, except those that a common neighbor already links.

    Args:
        rounds: The output of `choose_pairs`.
        register: Returns the registration of each pair, such as from a cache or a thread pool.
    """
    registrations = {}
    neighbors: dict[int, set[int]] = defaultdict(set)
    for candidates in rounds:
        pairs = [(i, j) for i, j in candidates if neighbors[i].isdisjoint(neighbors[j])]
        for (i, j), registration in zip(pairs, register(pairs), strict=True):
            if registration:
                registrations[i, j] = registration
            if registration and not registration.problem:
                neighbors[i].add(j)
                neighbors[j].add(i)
    return registrations


def group_photos(
    sizes: Sequence[tuple[int, int]], registrations: Links
) -> tuple[list[PhotoGroup], dict[Pair, str]]:
    """Places the photos that verified registrations connect.

    Args:
        sizes: The `(height, width)` of each photo.
        registrations: From photo `i` to photo `j`, by `(i, j)`, with or without a problem.

    Returns:
        The groups of two or more photos, and why each pair that may count twice was not joined.
    """
    problems = {pair: item.problem for pair, item in registrations.items() if item.problem}
    pending = _split_components({p: item for p, item in registrations.items() if not item.problem})
    groups = []
    while pending:
        links = pending.pop()
        placements, wrong_pairs = _place_photos(sizes, links)
        if wrong_pairs:
            problems |= dict.fromkeys(wrong_pairs, NOT_PLANAR)
            pending += _split_components({p: links[p] for p in links if p not in wrong_pairs})
        else:
            groups.append(_move_to_origin(placements))

    # Two similar panels of one surface already have their own positions on it.
    group_indices = {photo: i for i, group in enumerate(groups) for photo in group.placements}
    unjoined = {
        (i, j): problem
        for (i, j), problem in sorted(problems.items())
        if problem == NOT_PLANAR or group_indices.get(i, -1) != group_indices.get(j)
    }
    return sorted(groups, key=lambda group: min(group.placements)), unjoined


def _split_components(links: Links) -> list[Links]:
    components = DisjointSet(index for pair in links for index in pair)
    for pair in links:
        components.merge(*pair)
    links_by_root: dict[int, dict[Pair, Registration]] = defaultdict(dict)
    for pair, link in links.items():
        links_by_root[components[pair[0]]][pair] = link
    return list(links_by_root.values())


def _place_photos(
    sizes: Sequence[tuple[int, int]], links: Links
) -> tuple[dict[int, Placement], set[Pair]]:
    """Adjusts a connected set. Returns its placements, or else the links that must be cut."""
    indices = sorted({index for pair in links for index in pair})
    rows = {index: row for row, index in enumerate(indices)}
    homographies = adjust_homographies(
        [sizes[index] for index in indices], {(rows[i], rows[j]): links[i, j] for i, j in links}
    )
    placements = {i: Placement(sizes[i], homographies[rows[i]]) for i in indices}

    # A camera that turns on the spot, or walks around a pier, leaves any one plane.
    distorted = {
        index
        for index, placement in placements.items()
        if not is_plausible(placement.homography, placement.size)
        or not 1 / MAX_ZOOM_RATIO < placement.zoom < MAX_ZOOM_RATIO
    }
    if len(distorted) == len(indices):
        distorted = set(indices[: len(indices) // 2])
    if distorted:
        return {}, {(i, j) for i, j in links if (i in distorted) != (j in distorted)}

    errors_px, wrong_pairs = dict.fromkeys(indices, 0.0), set()
    for (i, j), link in links.items():
        residuals = placements[i].to_surface(link.source_points)
        residuals -= placements[j].to_surface(link.target_points)
        error_px = float(np.sqrt((residuals**2).sum(1).mean()))
        errors_px[i], errors_px[j] = max(errors_px[i], error_px), max(errors_px[j], error_px)
        if error_px > MAX_LINK_ERROR * max(placements[k].zoom * max(sizes[k]) for k in (i, j)):
            wrong_pairs.add((i, j))
    placements = {i: Placement(sizes[i], placements[i].homography, errors_px[i]) for i in indices}
    return placements, wrong_pairs


def _move_to_origin(placements: dict[int, Placement]) -> PhotoGroup:
    corners = np.vstack([placement.footprint for placement in placements.values()])
    left, top = corners.min(0) + 0.5
    width, height = np.ceil(np.ptp(corners, axis=0) - 1e-3).astype(int).tolist()
    translation = np.array([(1, 0, -left), (0, 1, -top), (0, 0, 1)])
    moved = {
        index: Placement(p.size, translation @ p.homography / p.homography[2, 2], p.error_px)
        for index, p in placements.items()
    }
    return PhotoGroup((height, width), moved)
