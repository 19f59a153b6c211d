"""Chooses the pairs of photos that are worth registering, a fixed number for each photo."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.spatial import KDTree

from crack_tf.mapping.features import DESCRIPTOR_BYTES, Features

EXHAUSTIVE_MAX_PHOTOS = 8
SIMILAR_COUNT = 6
GPS_NEIGHBOR_COUNT = 2
HASH_STRIDE_BYTES = 2
SORTED_NEIGHBOR_COUNT = 2
MAX_HAMMING_DISTANCE = 40
MIN_VOTES = 3

type Pair = tuple[int, int]


def choose_pairs(
    features: Sequence[Features], positions: Sequence[tuple[float, float] | None]
) -> list[list[Pair]]:
    """Returns index pairs `(i, j)` with `i < j`, in rounds of decreasing likelihood.

    Args:
        features: Those of each photo, in the order in which they were taken.
        positions: The `(latitude, longitude)` of each, where it is known.
    """
    count = len(features)
    similar = _rank_columns(count_shared_keypoints(features), SIMILAR_COUNT)
    rounds = [
        [(index, others[rank]) for index, others in enumerate(similar) if rank < len(others)]
        for rank in range(SIMILAR_COUNT)
    ]
    rounds.insert(2, [(index, index + 1) for index in range(count - 1)])
    rounds.append(_find_gps_neighbors(positions))
    if count <= EXHAUSTIVE_MAX_PHOTOS:
        rounds.append(list(combinations(range(count), 2)))

    seen: set[Pair] = set()
    for index, pairs in enumerate(rounds):
        rounds[index] = sorted({(min(pair), max(pair)) for pair in pairs} - seen)
        seen.update(rounds[index])
    return rounds


def find_similar(
    queries: Sequence[Features], references: Sequence[Features], count: int
) -> list[list[int]]:
    """Returns for each query the indices of up to `count` references, the most similar first."""
    votes = count_shared_keypoints([*queries, *references])
    return _rank_columns(votes[: len(queries), len(queries) :], count, min_votes=1)


def count_shared_keypoints(features: Sequence[Features]) -> csr_array:
    """Returns the symmetric matrix of how many near-duplicate descriptors two photos have.

    This is locality-sensitive hashing by sorted neighborhoods: all descriptors are sorted by 32 of
    their bits, and each is compared only with the next few. That is repeated for other bits.
    """
    owners = np.repeat(np.arange(len(features)), [len(item.descriptors) for item in features])
    descriptors = np.concatenate([item.descriptors for item in features])
    words = descriptors.view(np.uint64)
    duplicates = []
    for start in range(0, DESCRIPTOR_BYTES - 3, HASH_STRIDE_BYTES):
        order = np.argsort(descriptors[:, start : start + 4].copy().view(np.uint32).ravel())
        sorted_words = words.take(order, axis=0)
        for step in range(1, SORTED_NEIGHBOR_COUNT + 1):
            counts = np.bitwise_count(sorted_words[step:] ^ sorted_words[:-step])
            distances = counts @ np.ones(counts.shape[1], np.uint16)
            rows = np.flatnonzero(distances <= MAX_HAMMING_DISTANCE)
            duplicates += [
                order[np.array([rows, rows + step])],
                order[np.array([rows + step, rows])],
            ]

    # A keypoint votes once for each other photo.
    keypoints, other_keypoints = np.hstack(duplicates)
    votes = np.unique(keypoints * len(features) + owners[other_keypoints])
    rows, columns = owners[votes // len(features)], votes % len(features)
    matrix = coo_array((rows != columns, (rows, columns)), (len(features),) * 2, int).tocsr()
    return matrix.minimum(matrix.T)


def _rank_columns(votes: csr_array, count: int, min_votes: int = MIN_VOTES) -> list[list[int]]:
    """Returns for each row the columns of its `count` largest values."""
    ranked = []
    for start, stop in zip(votes.indptr[:-1], votes.indptr[1:], strict=True):
        values = votes.data[start:stop]
        order = np.argsort(-values, kind="stable")[:count]
        ranked.append(votes.indices[start:stop][order[values[order] >= min_votes]].tolist())
    return ranked


def _find_gps_neighbors(positions: Sequence[tuple[float, float] | None]) -> list[Pair]:
    indices = [index for index, position in enumerate(positions) if position]
    if len(indices) < 2:
        return []
    latitudes, longitudes = np.radians(np.array([positions[index] for index in indices])).T
    points = np.column_stack([latitudes, longitudes * np.cos(latitudes.mean())])
    _, neighbors = KDTree(points).query(points, min(GPS_NEIGHBOR_COUNT + 1, len(indices)))
    return [(indices[i], indices[j]) for i, row in enumerate(neighbors) for j in row if i != j]
