"""Gives each physical crack an identifier that lasts from survey to survey.

A survey's *registry* holds identifiers by position, not by crack number, so it stays valid when
the survey is edited or inspected again. It also holds the cracks that the survey missed.
"""

from __future__ import annotations

import base64
import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
import numpy as np
from scipy.spatial import KDTree

from crack_tf.mapping.comparison import CrackGroup
from crack_tf.mapping.crack_samples import SurveyPhoto
from crack_tf.mapping.homographies import is_inside
from crack_tf.mapping.survey_evidence import Overlap
from crack_tf.measurement.scale import project_points

MATCH_DISTANCE_PX = 12  # A missed crack is carried over by the homography alone.
POINT_STRIDE = 2


class Entry(msgspec.Struct):
    """An identifier, and `(x, y)` pixels along its crack in one photo."""

    id: str
    points: list[tuple[int, int]]


# By the photo's digest.
type Registry = dict[str, list[Entry]]


def assign_identifiers(
    before: Sequence[CrackGroup],
    after: Sequence[CrackGroup],
    registries: tuple[Registry, Registry],
    overlaps: Mapping[SurveyPhoto, Sequence[Overlap]],
) -> tuple[Registry, Registry]:
    """Sets the `id` of each group, in place.

    Pieces of an earlier crack all keep its identifier. Cracks that have joined take that of the
    one with which they have the most length in common.

    Args:
        before: The groups of the earlier survey.
        after: The groups of the later survey.
        registries: What earlier comparisons stored in the two surveys.
        overlaps: For each earlier photo, the later photos that overlap it.

    Returns:
        The new registries of the two surveys.
    """
    before_registry, after_registry = registries
    used_ids = {e.id for registry in registries for entries in registry.values() for e in entries}
    stored_ids = {group: _look_up(after_registry, _get_own_points(group)) for group in after}
    for group in before:
        # The second case is a later survey that was compared with its own successor first.
        sole_successors = [g for g, _ in group.links.most_common() if _get_best_link(g) is group]
        group.id = (
            _look_up(before_registry, _get_own_points(group))
            or next(filter(None, map(stored_ids.get, sole_successors)), None)
            or _generate_id(group, used_ids)
        )
    before_ids = {group.id for group in before}
    missed = {
        digest: [entry for entry in entries if entry.id not in before_ids]
        for digest, entries in before_registry.items()
    }
    for group in after:
        predecessor = _get_best_link(group)
        group.id = (
            (predecessor and predecessor.id)
            or _look_up(missed, _get_other_points(group))
            or stored_ids[group]
            or _generate_id(group, used_ids)
        )

    new_before = _create_registry(before, missed)
    # An identifier ends when its crack joins another, or when the earlier survey's replaces it.
    settled_ids = {group.id for later in after for group in (later, *later.links)}
    settled_ids.update(filter(None, stored_ids.values()))
    carried = defaultdict(list)
    for photo, later_photos in overlaps.items():
        entries = [e for e in new_before.get(photo.digest, []) if e.id not in settled_ids]
        for entry, (other, homography) in itertools.product(entries, later_photos):
            points = project_points(homography, np.reshape(entry.points, (-1, 2)))
            if len(points := points[is_inside(points, other.size)]):
                carried[other.digest].append(_create_entry(entry.id, points))
    settled_ids.update(entry.id for entries in carried.values() for entry in entries)
    for digest, entries in after_registry.items():
        carried[digest] += [entry for entry in entries if entry.id not in settled_ids]
    return new_before, _create_registry(after, carried)


def _get_best_link(group: CrackGroup) -> CrackGroup | None:
    return max(group.links, key=group.links.__getitem__, default=None)


def _get_own_points(group: CrackGroup) -> Iterator[tuple[str, np.ndarray]]:
    for _, key, rows in group.members:
        yield key.photo.digest, key.photo.samples.points[rows][::POINT_STRIDE]


def _get_other_points(group: CrackGroup) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the group's positions in the photos of the other survey."""
    for flags, _, rows in group.members:
        points = flags.collected.other_points[rows]
        for index, overlap in enumerate(flags.collected.overlaps):
            is_there = (flags.collected.overlap_indices[rows] == index) & np.isfinite(points[:, 0])
            if is_there.any():
                yield overlap.photo.digest, points[is_there][::POINT_STRIDE]


def _look_up(registry: Registry, views: Iterable[tuple[str, np.ndarray]]) -> str | None:
    """Returns the identifier that most points of a crack are nearest to, if enough of them are."""
    votes: Counter[str] = Counter()
    for digest, points in views:
        if entries := [entry for entry in registry.get(digest, []) if entry.points]:
            sizes = [len(entry.points) for entry in entries]
            tree = KDTree([point for entry in entries for point in entry.points])
            distances, nearest = tree.query(points)
            owners = np.repeat(range(len(entries)), sizes)[nearest[distances <= MATCH_DISTANCE_PX]]
            for index, count in Counter(owners.tolist()).items():
                if count > min(len(points), sizes[index]) / 2:
                    votes[entries[index].id] += count
    return max(votes, key=votes.__getitem__, default=None)


def _generate_id(group: CrackGroup, used_ids: set[str]) -> str:
    """Derives an identifier such as `C-7KQ2MX` from a photo's content, and adds it to `used_ids`.

    Unlike a counter, a digest gives no two cracks the same identifier when one survey is compared
    with two others.
    """
    seed = min(f"{member.key.photo.digest} {member.crack.id}" for member in group.members)
    digests = (hashlib.sha256(f"{seed} {retry}".encode()).digest() for retry in itertools.count())
    candidates = (f"C-{base64.b32encode(digest)[:6].decode()}" for digest in digests)
    identifier = next(candidate for candidate in candidates if candidate not in used_ids)
    used_ids.add(identifier)
    return identifier


def _create_entry(identifier: str, points: np.ndarray) -> Entry:
    return Entry(identifier, [(x, y) for x, y in points.round().astype(int).tolist()])


def _create_registry(groups: Sequence[CrackGroup], other_entries: Registry) -> Registry:
    registry = {digest: list(entries) for digest, entries in other_entries.items() if entries}
    for group in groups:
        for digest, points in _get_own_points(group):
            registry.setdefault(digest, []).append(_create_entry(group.id, points))
    return registry
