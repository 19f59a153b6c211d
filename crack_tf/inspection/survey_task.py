"""The part of a survey that runs once per photo, on a thread or on a cluster's worker."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from crack_tf.filesystem import (
    escape_control_characters,
    escape_path,
    write_atomically,
)
from crack_tf.inspection.batch_runner import PhotoTask
from crack_tf.inspection.inspector import Inspector
from crack_tf.inspection.output_directory import OutputDirectory, compute_file_digest
from crack_tf.inspection.output_images import save_mask, save_photo
from crack_tf.inspection.photos import DecodedPhoto, Photo, list_fragments, may_have_parts
from crack_tf.inspection.results import Result
from crack_tf.inspection.scale_source import ScaleSetting


@dataclass(frozen=True, kw_only=True)
class Job(Photo):
    """A photo to inspect, with an absolute `path` and the fields that its result starts from."""

    given_path: str
    source: str
    photo_sha256: str | None
    scale_setting: ScaleSetting
    limit_mm: float | None
    settings_sha256: str

    @property
    def label(self) -> str:
        return self.given_path + self.fragment

    def create_result(self, error: str | None = None) -> Result:
        return Result(
            self.label,
            self.name,
            self.source,
            self.fragment,
            error=error,
            scale_setting=self.scale_setting,
            limit_mm=self.limit_mm,
            original_limit_mm=self.limit_mm,
            photo_sha256=self.photo_sha256,
            settings_sha256=self.settings_sha256,
        )


class SurveyTask(PhotoTask[Result]):
    """Inspects a `Job` and saves its images. This is the code that a cluster's workers run."""

    def __init__(self, inspector: Inspector, output: OutputDirectory) -> None:
        self.inspector = inspector
        self.output = output

    def process_image(self, decoded: DecodedPhoto) -> Result:
        return self.inspector.process_image(decoded)

    def process_batch(self, photos: Sequence[Job]) -> list[Result]:
        (job,) = photos
        if job.photo_sha256 is None:
            job = replace(job, photo_sha256=compute_file_digest(job.path))
        result = self.inspector.inspect_photo(job, job.create_result())
        image, mask = result.photo, result.mask
        files = save_photo(self.output, job.name, image, None if job.fragment else job.path)
        files |= save_mask(self.output, job.name, image, mask, result.defects, result.quality)
        return [replace(result, files=files, pixels=None)]

    def create_failure(self, photo: Job, error: str) -> Result:
        absolute_path, given_path = (
            escape_control_characters(escape_path(path)) for path in (photo.path, photo.given_path)
        )
        return photo.create_result(error.replace(absolute_path, given_path))

    def scan_file(self, path: Path) -> tuple[str | None, list[str]]:
        """Returns a file's digest and the fragments of its parts."""
        digest = compute_file_digest(path)
        if digest is None or not may_have_parts(path):
            return digest, [""]
        # Listing the parts decodes the whole file, so a rerun reuses the list.
        cache_path = self.output.state_directory / "fragments" / f"{digest}.txt"
        if cache_path.exists():
            return digest, cache_path.read_text("ascii").split("\n")
        fragments = list_fragments(path)
        if fragments[0]:
            cache_path.parent.mkdir(exist_ok=True)
            with write_atomically(cache_path) as temporary_path:
                temporary_path.write_text("\n".join(fragments), "ascii")
        return digest, fragments

    def verify_images(self, filenames: Sequence[str]) -> bool:
        """Returns whether a result's saved images all exist unchanged."""
        return all(map(self.output.owns, filenames))
