"""Finds, by content alone, which photos of two surveys show the same part of a surface."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import cv2
import numpy as np

from crack_tf.mapping.candidates import choose_pairs, find_similar
from crack_tf.mapping.crack_samples import SurveyPhoto
from crack_tf.mapping.features import Features
from crack_tf.mapping.homographies import get_corners, is_plausible
from crack_tf.mapping.registration import Registration, register_pair
from crack_tf.mapping.survey_evidence import Overlap
from crack_tf.mapping.wide_baseline import (
    compute_sift_features,
    rank_references,
    register_wide_baseline,
)
from crack_tf.measurement.scale import project_points

# A mosaic needs one plane that fits the whole overlap. A comparison aligns and verifies each patch
# again, so it needs only enough common texture to rule out a surface that merely looks alike.
MIN_FOUND_FRACTION = 0.25
SIMILAR_COUNT = 6
EXHAUSTIVE_MAX_PAIRS = 400
RETRY_COUNT = 3
# In a larger survey, a photo without a counterpart is retried only against others without one.
RETRY_ALL_MAX_PHOTOS = 20

type Homographies = dict[SurveyPhoto, dict[SurveyPhoto, np.ndarray]]


def find_overlaps(
    before: Sequence[SurveyPhoto],
    after: Sequence[SurveyPhoto],
    features: Mapping[SurveyPhoto, Features],
) -> dict[SurveyPhoto, list[Overlap]]:
    """Registers the photos within and between two surveys.

    Args:
        before: The photos of the earlier survey.
        after: The photos of the later survey.
        features: Those of each photo. A photo without any overlaps nothing.

    Returns:
        For each photo, the photos of either survey that overlap it, in the surveys' order.
    """
    order = {photo: index for index, photo in enumerate([*before, *after])}
    readable = [[photo for photo in photos if photo in features] for photos in (before, after)]
    homographies: Homographies = {photo: {} for photo in order}

    def add_pair(photo: SurveyPhoto, other: SurveyPhoto, registration: Registration | None) -> None:
        if registration and registration.found_fraction >= MIN_FOUND_FRACTION:
            homographies[photo][other] = registration.homography
            homographies[other][photo] = np.linalg.inv(registration.homography)

    for photo, other in _choose_candidates(readable[0], readable[1], features):
        add_pair(photo, other, register_pair(features[photo], features[other]))
    for retried in list(_retry_unpaired(readable, features, homographies)):
        add_pair(*retried)
    return {
        photo: sorted(_add_indirect_overlaps(photo, homographies), key=lambda o: order[o.photo])
        for photo in order
    }


def _choose_candidates(
    before: Sequence[SurveyPhoto],
    after: Sequence[SurveyPhoto],
    features: Mapping[SurveyPhoto, Features],
) -> list[tuple[SurveyPhoto, SurveyPhoto]]:
    """Returns the pairs to register, whose number is linear in the number of photos."""
    if len(before) * len(after) <= EXHAUSTIVE_MAX_PAIRS:
        pairs = list(itertools.product(before, after))
    else:
        earlier, later = ([features[photo] for photo in photos] for photos in (before, after))
        forward = enumerate(find_similar(earlier, later, SIMILAR_COUNT))
        backward = enumerate(find_similar(later, earlier, SIMILAR_COUNT))
        indices = {(i, j) for i, similar in forward for j in similar}
        indices |= {(i, j) for j, similar in backward for i in similar}
        pairs = [(before[i], after[j]) for i, j in sorted(indices)]
    # Within a survey, overlaps serve to count each crack once.
    for photos in (before, after):
        if len(cracked := [photo for photo in photos if photo.cracks]) > 1:
            rounds = choose_pairs([features[photo] for photo in cracked], [None] * len(cracked))
            pairs += [(cracked[i], cracked[j]) for i, j in itertools.chain(*rounds)]
    return pairs


def _retry_unpaired(
    surveys: Sequence[Sequence[SurveyPhoto]],
    features: Mapping[SurveyPhoto, Features],
    homographies: Homographies,
) -> Iterator[tuple[SurveyPhoto, SurveyPhoto, Registration | None]]:
    """Registers each photo that has no counterpart again, with the slower SIFT keypoints."""
    get_sift = cache(lambda photo: compute_sift_features(features[photo]))
    unpaired = [
        [photo for photo in photos if others.isdisjoint(homographies[photo])]
        for photos, others in zip(surveys, map(set, surveys[::-1]), strict=True)
    ]
    tried = set()
    for queries, others, unpaired_others in zip(
        unpaired, surveys[::-1], unpaired[::-1], strict=True
    ):
        references = others if len(others) <= RETRY_ALL_MAX_PHOTOS else unpaired_others
        if not (queries and references):
            continue
        ranks = rank_references(
            [*map(get_sift, queries)], [*map(get_sift, references)], RETRY_COUNT
        )
        for photo, indices in zip(queries, ranks, strict=True):
            for other in (references[index] for index in indices):
                if (other, photo) not in tried:
                    tried.add((photo, other))
                    yield photo, other, register_wide_baseline(get_sift(photo), get_sift(other))


def _add_indirect_overlaps(photo: SurveyPhoto, homographies: Homographies) -> list[Overlap]:
    """Returns a photo's registered overlaps, and those that follow through one other photo.

    Keypoints miss a small overlap, and a dense survey has more overlaps than candidates.
    """
    found = dict(homographies[photo])
    for neighbor, first in homographies[photo].items():
        for other, second in homographies[neighbor].items():
            if other is photo or other in found:
                continue
            homography = second @ first
            footprints = (
                project_points(homography, get_corners(photo.size)),
                get_corners(other.size),
            )
            area, _ = cv2.intersectConvexConvex(*np.array(footprints, np.float32))
            if area > 0 and is_plausible(homography, photo.size):
                found[other] = homography
    return [Overlap(*item) for item in found.items()]
