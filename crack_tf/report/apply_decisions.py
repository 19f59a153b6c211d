"""Applies a survey's decisions to its saved results, masks and overlays."""

from __future__ import annotations

import hashlib
import json
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, takewhile
from typing import NamedTuple

import cv2
import msgspec
import numpy as np
from scipy.spatial import KDTree

from crack_tf.image.io import encode_mask, read_photo
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.output_images import save_mask
from crack_tf.inspection.results import Result
from crack_tf.inspection.results_file import Line, reject_malformed_record
from crack_tf.measurement.centerlines import SAMPLE_SPACING_PX, SampledCenterline
from crack_tf.measurement.cracks import Crack
from crack_tf.measurement.measure import remove_cracks
from crack_tf.report.decision_types import PhotoDecision
from crack_tf.report.decisions import DecisionLog
from crack_tf.report.replay import (
    AppliedDecisions,
    get_model_cracks,
    get_model_defects,
    replay_decisions,
)

ORIGINAL_MASK_DIRECTORY = "original_masks/"


class PhotoIdentity(NamedTuple):
    """The fields of a `Result` by which decisions are assigned to it."""

    name: str
    photo_sha256: str | None


class Reviewer:
    """Assigns decisions to photos by digest, and applies them.

    Args:
        output_directory: The survey.
        decisions: Its decision log.
        redraw_all: Redraw every mask that a decision ever changed, as after a killed rebuild.
        results: The name and the digest of each photo, if they are in memory already.
    """

    def __init__(
        self,
        output_directory: OutputDirectory,
        decisions: DecisionLog,
        redraw_all: bool = False,
        results: Iterable[Result | PhotoIdentity] | None = None,
    ) -> None:
        self._output_directory = output_directory
        self._redraw_all = redraw_all
        self._results = results
        self._decisions = decisions.get_active(PhotoDecision)
        self._applied_ids: set[str] = set()
        self._decisions_by_digest: dict[str | None, list[PhotoDecision]] = defaultdict(list)
        for decision in self._decisions:
            self._decisions_by_digest[decision.photo_sha256].append(decision)

    def review(self, saved: Result) -> tuple[Result, AppliedDecisions]:
        """Applies the decisions to one result, and rewrites its mask and overlay if they change."""
        result, applied = self.replay(saved)
        return update_images(self._output_directory, saved, result, self._redraw_all), applied

    def replay(self, saved: Result) -> tuple[Result, AppliedDecisions]:
        """Applies the decisions to one result in memory."""
        decisions = self.get_decisions(saved.name, saved.photo_sha256)
        if saved.error is not None:
            return saved, AppliedDecisions(replayed=decisions)
        result, applied = replay_decisions(saved, decisions)
        self._applied_ids.update(decision.id for decision in applied.decisions)
        return result, applied

    def get_unmatched_decisions(self) -> list[PhotoDecision]:
        """Returns the decisions that applied to none of the results replayed so far."""
        return [decision for decision in self._decisions if decision.id not in self._applied_ids]

    def get_decisions(self, photo_name: str, digest: str | None) -> list[PhotoDecision]:
        """Returns the active decisions that belong to a photo of the survey, in order."""
        candidates = self._decisions_by_digest.get(digest, [])
        names = {decision.photo for decision in candidates}
        own_names = {name for name in names if self._refers_to(name, digest, photo_name)}
        return [decision for decision in candidates if decision.photo in own_names]

    def find_photos(self, decision: PhotoDecision) -> list[str]:
        """Returns the names of the survey's photos that `decision` belongs to."""
        digest = decision.photo_sha256
        candidates = self._names_by_digest.get(digest, [])
        return [name for name in candidates if self._refers_to(decision.photo, digest, name)]

    def _refers_to(self, name: str, digest: str | None, photo_name: str) -> bool:
        """Returns whether decisions on `name` belong to `photo_name`. Both files have `digest`.

        Of several identical files, they belong to the one whose name ends most like `name`.
        """
        if _split_name(name) == _split_name(photo_name):
            return True
        if digest is None:
            return False
        duplicates = self._names_by_digest.get(digest, [])
        best_count = max((_count_common_parts(name, other) for other in duplicates), default=0)
        return _count_common_parts(name, photo_name) >= best_count

    @cached_property
    def _names_by_digest(self) -> dict[str | None, list[str]]:
        photos = self._results or (
            PhotoIdentity(line.name, read_photo_digest(line))
            for line in self._output_directory.read_lines()
        )
        names = defaultdict(list)
        for photo in photos:
            names[photo.photo_sha256].append(photo.name)
        return names


class _DigestField(msgspec.Struct):
    photo_sha256: str | None = None


def read_photo_digest(line: Line) -> str | None:
    """Returns the `photo_sha256` of a saved result, without parsing its findings."""
    with reject_malformed_record(line.location):
        return msgspec.json.decode(line.data, type=_DigestField).photo_sha256


def _split_name(name: str) -> list[str]:
    """Returns the path components from last to first, and a terminator."""
    normalized = unicodedata.normalize("NFC", name)  # macOS stores é as two code points.
    return [*reversed(normalized.split("/")), "/"]


def _count_common_parts(name: str, other_name: str) -> int:
    """Counts the trailing path components that two names share, and 1 more if they are equal."""
    pairs = zip(_split_name(name), _split_name(other_name), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def update_images(
    output_directory: OutputDirectory, saved: Result, result: Result, redraw_all: bool = False
) -> Result:
    """Rewrites the mask and the overlay if `result` reports other findings than `saved`.

    Args:
        output_directory: The survey.
        saved: The result that the files on disk show.
        result: What `replay_decisions` returned for it.
        redraw_all: Also rewrite them if they may be newer than `saved`.

    Returns:
        `result`, with its `files` up to date.
    """
    if saved.error is not None:
        return result
    is_changed = _get_geometry_key(saved) != _get_geometry_key(result)
    if not is_changed and not redraw_all:
        return replace(result, files=saved.files)

    # The backup's name follows from the model's findings, so a kill between redrawing the mask and
    # saving the result cannot lose it.
    files = dict(saved.files)
    backup_name = files.pop("original_mask", None) or _get_backup_name(saved)
    backup_path = output_directory.root / backup_name
    if not is_changed and not backup_path.exists():
        return replace(result, files=saved.files)
    if not backup_path.exists() and "original_mask" not in saved.files:
        output_directory.write(backup_name, encode_mask(saved.mask))

    mask = read_photo(backup_path)[..., 0] > 0
    if result.rejected or result.original_cracks is not None:
        files["original_mask"] = backup_name
        mask = render_mask(mask, get_model_cracks(result), result.cracks)
    files |= save_mask(
        output_directory, result.name, saved.photo, mask, result.defects, result.quality
    )
    return replace(result, files=files)


def _get_geometry_key(result: Result) -> tuple[object, ...]:
    """Returns a value that changes whenever the mask, its backup or the overlay would."""
    cracks = [(crack.length_px, tuple(crack.max_width_at)) for crack in result.cracks]
    defects = [(defect.label, defect.score, defect.box) for defect in result.defects]
    return cracks, defects


def _get_backup_name(result: Result) -> str:
    cracks = [(crack.length_px, crack.max_width_at) for crack in get_model_cracks(result)]
    boxes = [(defect.label, defect.box) for defect in get_model_defects(result)]
    identity = [result.name, result.photo_sha256, result.settings_sha256, cracks, *boxes]
    digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()
    return f"{ORIGINAL_MASK_DIRECTORY}{digest[:16]}.png"


def render_mask(
    model_mask: np.ndarray, model_cracks: list[Crack], cracks: list[Crack]
) -> np.ndarray:
    """Derives the mask of the reported cracks from the model's mask.

    An unedited crack keeps its connected components. Of an edited one, a pixel stays if the
    nearest point of the model's centerline is still reported. A drawn stretch is rasterized at its
    measured width.

    Args:
        model_mask: `(height, width)` boolean mask that `model_cracks` were measured from.
        model_cracks: The cracks before any decision.
        cracks: The reported cracks. An unedited one shares its `branches` with the model's.

    Returns:
        `(height, width)` boolean mask.
    """
    unedited_ids = {id(c.branches) for c in model_cracks} & {id(c.branches) for c in cracks}
    kept = [crack for crack in model_cracks if id(crack.branches) in unedited_ids]
    removed = [crack for crack in model_cracks if id(crack.branches) not in unedited_ids]
    edited = [crack for crack in cracks if id(crack.branches) not in unedited_ids]
    mask = remove_cracks(model_mask, kept, removed) if removed else model_mask.copy()
    if not edited:
        return mask

    centerline = _sample_cracks(edited)
    is_drawn = np.ones(len(centerline.points), bool)
    if removed:
        model_points = _sample_cracks(removed).points
        model_tree = KDTree(model_points)
        is_drawn = model_tree.query(centerline.points)[0] > SAMPLE_SPACING_PX
        is_reported = KDTree(centerline.points).query(model_points)[0] <= SAMPLE_SPACING_PX / 2
        rows, columns = np.nonzero(model_mask & ~mask)
        _, nearest_indices = model_tree.query(np.column_stack([columns, rows]))
        mask[rows, columns] = is_reported[nearest_indices]

    canvas = np.ascontiguousarray(mask, np.uint8)
    for branch in centerline.extract_branches(is_drawn):
        for start, end in pairwise(branch.round().astype(int).tolist()):
            # OpenCV draws an even thickness one pixel wider, and rounds an odd one up to even.
            width_px = min((start[2] + end[2]) // 2, *mask.shape)
            thickness = max(1, width_px // 2 * 2)
            cv2.line(canvas, start[:2], end[:2], 1, thickness)
    return canvas.view(bool)


def _sample_cracks(cracks: list[Crack]) -> SampledCenterline:
    return SampledCenterline([branch for crack in cracks for branch in crack.branches])
