"""Opens a survey for a comparison, and stores its cracks' lasting identifiers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from scipy.spatial import KDTree

from crack_tf.filesystem import escape_path, normalize_path, write_atomically
from crack_tf.image.io import PhotoError, read_photo
from crack_tf.inspection.batch_runner import map_concurrently
from crack_tf.inspection.layout import SurfaceLayout, load_layout
from crack_tf.inspection.output_directory import STATE_DIRECTORY, OutputDirectory
from crack_tf.inspection.results import Result
from crack_tf.inspection.surfaces import merge_surface, share_scale
from crack_tf.mapping.crack_identity import Entry, Registry
from crack_tf.mapping.crack_merging import CENTERLINE_TOLERANCE_PX, REGISTRATION_ERROR_FACTOR
from crack_tf.mapping.crack_samples import SurveyPhoto
from crack_tf.mapping.features import Features, compute_features
from crack_tf.mapping.homographies import compute_zoom
from crack_tf.measurement.centerlines import SampledCenterline
from crack_tf.measurement.image_quality import Quality
from crack_tf.report.apply_decisions import Reviewer
from crack_tf.report.decisions import load_decisions
from crack_tf.report.findings import get_box_outline
from crack_tf.report.settings import ReportSettings
from crack_tf.report.structures import infer_structure_name

REGISTRY_FILE = f"{STATE_DIRECTORY}/crack_ids.json"


class _RegistryFile(msgspec.Struct):
    format: int
    photos: dict[str, list[Entry]]


class ComparedSurvey:
    """A survey's results, with the inspector's decisions applied in memory.

    Args:
        directory: The output directory of `crack-tf inspect`.

    Attributes:
        directory: The same.
        name: The last component of that path.
        structure: The title of its report, if it has one.
        language: The language of its report.
        dates: The sorted days on which its photos were taken, where EXIF gives them.
        photos: The photos that were inspected.
        failed_names: The names of those that were not.
        unmatched_decision_count: The number of decisions that apply to no finding.
        registry: The identifiers that earlier comparisons stored.

    Raises:
        ValueError: If the directory has no results, or one of its files is invalid.
    """

    def __init__(self, directory: str | Path) -> None:
        self.directory = Path(directory).expanduser()
        self.name = escape_path(normalize_path(self.directory).name)
        self._output_directory = OutputDirectory(self.directory)
        saved_results = list(self._output_directory.read_results())
        if not saved_results:
            raise ValueError(
                f"{directory} holds no results. Give the --out directory of `inspect`."
            )
        settings = ReportSettings.load(self._output_directory)
        decisions, _ = load_decisions(self._output_directory)
        reviewer = Reviewer(self._output_directory, decisions, results=saved_results)
        results_by_name = {saved.name: reviewer.replay(saved)[0] for saved in saved_results}
        for layout in load_layout(self._output_directory).surfaces:
            shared = _apply_surface(layout, [results_by_name[name] for name in layout.photo_names])
            results_by_name |= {result.name: result for result in shared}
        results = list(results_by_name.values())

        self.structure = (
            decisions.structure
            or settings.structure
            or infer_structure_name({Path(result.path).parent.parts for result in results})
        )
        self.language = settings.language
        self.dates = sorted({result.taken[:10] for result in results if result.taken})
        self._files = {result.name: result.files for result in results}
        self.photos = [self._convert_result(r, r.size) for r in results if r.size and not r.error]
        self.failed_names = [result.name for result in results if result.error]
        self.unmatched_decision_count = len(reviewer.get_unmatched_decisions())
        self.registry = self._read_registry()

    def get_image_path(self, name: str, kind: str = "photo") -> Path:
        """Returns the path of a photo's copy or thumbnail, which may not exist."""
        return self._output_directory.resolve(self._files[name].get(kind, ""))

    def compute_features(self) -> Iterator[tuple[SurveyPhoto, Features | None]]:
        """Yields each photo with its features; `None` if its saved copy is missing."""

        def compute(photo: SurveyPhoto) -> tuple[SurveyPhoto, Features | None]:
            for kind in ("thumbnail", "photo") if self.get_image_path(photo.name).is_file() else ():
                with suppress(PhotoError):
                    image = read_photo(self.get_image_path(photo.name, kind))
                    return photo, compute_features(image, photo.size)
            return photo, None

        return map_concurrently(compute, self.photos)

    def save_registry(self, registry: Registry) -> None:
        """Stores `registry` in the survey, unless it is there already."""
        if registry != self.registry:
            self._output_directory.state_directory.mkdir(exist_ok=True)
            with write_atomically(self.directory / REGISTRY_FILE) as temporary_path:
                temporary_path.write_bytes(msgspec.json.encode(_RegistryFile(1, registry)))

    def _read_registry(self) -> Registry:
        path = self.directory / REGISTRY_FILE
        if not path.exists():
            return {}
        try:
            return msgspec.json.decode(path.read_bytes(), type=_RegistryFile).photos
        except msgspec.DecodeError as error:
            raise ValueError(
                f"{path} cannot be read: {error}. Delete it, and compare this survey with its"
                " predecessor again to restore the identifiers."
            ) from None

    def _convert_result(self, result: Result, size: tuple[int, int]) -> SurveyPhoto:
        quality = result.quality or Quality(None)
        if quality.problem and not quality.unassessed_regions:  # As release 0.2.1 saved it.
            quality = Quality.from_problem(quality.problem, size)
        return SurveyPhoto(
            name=result.name,
            digest=result.photo_sha256 or result.name,
            size=size,
            cracks=result.cracks,
            scale=result.scale,
            unassessed_polygons=[
                *map(get_box_outline, quality.unassessed_regions),
                *map(np.array, result.excluded_regions),
            ],
            read_image=partial(read_photo, self.get_image_path(result.name)),
        )


def _apply_surface(layout: SurfaceLayout, results: list[Result]) -> list[Result]:
    """Returns a surface's photos as its report counts them.

    They share their scale, and what the inspector removed in one of them is removed from all.
    """
    results = share_scale(layout, results)
    if not any(r.rejected or r.original_cracks or r.excluded_regions for r in results):
        return results
    surface = merge_surface(layout, results)
    centerlines = [SampledCenterline(crack.branches).points for crack in surface.cracks]
    tree = KDTree(np.concatenate([np.zeros((0, 2)), *centerlines]))

    def keep_reported_stretches(result: Result) -> Result:
        placement, cracks = surface.placements[result.name], []
        for crack in result.cracks:
            centerline = SampledCenterline(crack.branches)
            distances_px, _ = tree.query(placement.to_surface(centerline.points))
            zooms = compute_zoom(placement.homography, centerline.points)
            tolerances_px = zooms * (CENTERLINE_TOLERANCE_PX + crack.max_width_px / 2)
            is_kept = distances_px <= tolerances_px + REGISTRATION_ERROR_FACTOR * placement.error_px
            if branches := centerline.extract_branches(is_kept):
                cracks.append(replace(crack, branches=branches))
        return replace(result, cracks=cracks)

    return [keep_reported_stretches(result) for result in results]
