"""Decides which photos a run inspects, and with which settings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from crack_tf.filesystem import (
    escape_path,
    to_portable_path,
)
from crack_tf.inspection.batch_runner import Executor
from crack_tf.inspection.discovery import Listing
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.photos import Photo, may_have_parts, split_into_parts
from crack_tf.inspection.results import Result
from crack_tf.inspection.resume import (
    Match,
    SavedEntry,
    get_photo_digest,
    is_source_missing,
    load_entries,
    match_photos,
    select_prunable,
)
from crack_tf.inspection.scale_source import ScaleSetting
from crack_tf.inspection.settings import Settings, format_value, load_settings
from crack_tf.inspection.survey_task import Job, SurveyTask

MAX_NOTES = 8


@dataclass
class Plan:
    """What a run will do.

    Attributes:
        jobs: Each photo of the run with its match.
        up_to_date: The names of the jobs that need no work.
        missing: The saved results whose photos are gone, by name.
        outdated_names: The saved results that are in `outdated.jsonl`.
        prunable: Those of `missing` to delete, or `None` if the run does not prune.
        settings: The given settings, completed with the remembered ones.
        setting_notes: Sentences on the settings that are remembered or changed.
    """

    jobs: list[tuple[Job, Match]]
    up_to_date: set[str]
    missing: dict[str, SavedEntry]
    outdated_names: set[str]
    prunable: dict[str, SavedEntry] | None
    settings: Settings
    setting_notes: list[str]


class Planner:
    """Resolves the settings of each photo, and decides which photos to inspect."""

    def __init__(self, output: OutputDirectory, given: Settings, reset_settings: bool) -> None:
        self._output, self._given, self._resets = output, given, reset_settings
        self._remembered = None if reset_settings else load_settings(output)
        self.settings = given.fill_from(self._remembered or Settings())
        for name, value in self.settings.given.items():
            if name not in given.given and isinstance(value, Path) and not value.is_file():
                raise ValueError(
                    f"The survey was inspected with `{name}` {value}, which is missing. "
                    f"Pass --{name} or --reset-settings."
                )
        self.inspector = self.settings.create_inspector()

    def create_plan(
        self, executor: Executor[Result], listing: Listing, prune: bool, progress: bool = False
    ) -> Plan:
        entries = load_entries(self._output)
        self._inherit_from_entries(entries)
        photos, digests = _scan_files(executor, listing.photos, bool(entries), progress)
        matches, unmatched = match_photos(photos, digests, entries)
        jobs = [
            (self._create_job(photo, match), match)
            for photo, match in zip(photos, matches, strict=True)
        ]

        unchanged = [match.earlier for job, match in jobs if _is_unchanged(job, match.earlier)]
        filenames = (list(entry.files.values()) for entry in unchanged if entry)
        are_intact = executor.map(SurveyTask.verify_images, filenames)
        roots = set(listing.roots)
        missing = {entry.name: entry for entry in unmatched if is_source_missing(entry, roots)}
        return Plan(
            jobs=jobs,
            up_to_date={e.name for e, ok in zip(unchanged, are_intact, strict=True) if e and ok},
            missing=missing,
            outdated_names={entry.name for entry in entries if entry.is_outdated},
            prunable=select_prunable(missing, roots) if prune else None,
            settings=self.settings,
            setting_notes=self._describe_settings(jobs),
        )

    def _inherit_from_entries(self, entries: Sequence[SavedEntry]) -> None:
        """Derives the settings of a survey that an earlier release saved without them."""
        if self._remembered or self._resets or not entries:
            return
        entries = [entry for entry in entries if not entry.is_failed]
        values: dict[str, Any] = {}
        if len({entry.limit_mm for entry in entries}) == 1:
            values["limit_mm"] = entries[0].limit_mm
        if entries and all(entry.scale_setting == entries[0].scale_setting for entry in entries):
            values["mm_per_px"] = (entries[0].scale_setting or {}).get("mm_per_px")
        self.settings = self._given.fill_from(Settings(**values))
        self.inspector = self.settings.create_inspector()

    def _create_job(self, listed_photo: Photo, match: Match) -> Job:
        photo, earlier = match.photo, match.earlier
        scale_setting = self.inspector.scales.get_setting(listed_photo)
        limit_mm = self.inspector.limit_mm
        # Directories may have been inspected with different values, so each photo keeps its own.
        if earlier and not self._resets and (earlier.settings_sha256 or not earlier.is_failed):
            has_table_row = self.settings.scale_csv and "table" not in scale_setting
            if not self._given.has_scale and not has_table_row:
                scale_setting = self._get_earlier_scale_setting(earlier)
            if self._given.limit_mm is None:
                limit_mm = earlier.limit_mm

        source = to_portable_path(photo.path, self._output.root)
        return Job(
            photo.path.absolute(),
            photo.name,
            photo.fragment,
            given_path=source if photo.path.is_absolute() else escape_path(photo.path),
            source=source,
            photo_sha256=match.photo_sha256,
            scale_setting=scale_setting,
            limit_mm=limit_mm,
            settings_sha256=self.inspector.compute_settings_digest(scale_setting, limit_mm),
        )

    def _get_earlier_scale_setting(self, earlier: SavedEntry) -> ScaleSetting:
        if earlier.scale_setting is None:
            raise ValueError(
                f"{earlier.name} has a scale from a distance or a marker, which the release that "
                "inspected it did not save. Pass --distance-m, --scale-csv or --marker-mm once "
                "more, or --reset-settings to measure in pixels."
            )
        return earlier.scale_setting

    def _describe_settings(self, jobs: Sequence[tuple[Job, Match]]) -> list[str]:
        """Lists the remembered settings that apply, and each setting that the run changes."""
        search = self.inspector.search
        survey_values = {
            "model": self.inspector.segmenter.name,
            "detector": search.detector.name if search else None,
        }
        inherited = {
            f"{name} {format_value(value)}": None
            for name, value in self.settings.given.items()
            if name not in self._given.given
            and name in (*survey_values, "verifier", "tile_px", "scale_csv")
        }
        changes: Counter[str] = Counter()
        for job, match in jobs:
            if not self._given.has_scale and not self.settings.scale_csv and job.scale_setting:
                inherited[format_value(job.scale_setting)] = None
            if self._given.limit_mm is None and job.limit_mm is not None:
                inherited[f"limit_mm {job.limit_mm:g}"] = None
            if match.earlier and not match.earlier.is_failed:
                changes.update(self._describe_changes(job, match.earlier, survey_values))

        notes = [f"Changed: {text}; photos: {n}." for text, n in changes.most_common(MAX_NOTES)]
        if len(changes) > MAX_NOTES:
            notes.append(f"Further changes: {len(changes) - MAX_NOTES}.")
        if inherited:
            more = ", ..." if len(inherited) > MAX_NOTES else ""
            notes.insert(0, f"Remembered: {', '.join(list(inherited)[:MAX_NOTES])}{more}.")
        return notes

    def _describe_changes(
        self, job: Job, earlier: SavedEntry, survey_values: dict[str, str | None]
    ) -> list[str]:
        if earlier.settings_sha256 == job.settings_sha256:
            return []
        pairs: dict[str, tuple[Any, Any]] = {
            name: (getattr(earlier, name), value) for name, value in survey_values.items()
        }
        pairs["limit_mm"] = earlier.limit_mm, job.limit_mm
        if earlier.scale_setting is not None:
            pairs["scale"] = earlier.scale_setting, job.scale_setting
        if self._remembered:
            pairs["tile_px"] = self._remembered.tile_px, self.settings.tile_px
            pairs["verifier"] = (
                format_value(self._remembered.verifier),
                format_value(self.settings.verifier),
            )
        changes = [
            f"{name} from {format_value(old)} to {format_value(new)}"
            for name, (old, new) in pairs.items()
            if old != new
        ]
        if changes or earlier.is_outdated:
            return changes
        return ["a model's weights or the version of crack_tf"]


def _scan_files(
    executor: Executor[Result], files: Sequence[Photo], needs_digests: bool, progress: bool
) -> tuple[list[Photo], list[str | None]]:
    """Splits files into their parts, and returns those with their digests.

    A new survey has no results to match, so its plain photos are hashed later, when they are
    decoded. That saves reading each of them twice.
    """
    paths = [file.path.absolute() for file in files if needs_digests or may_have_parts(file.path)]
    scans = executor.map(SurveyTask.scan_file, paths)
    progress_bar = tqdm(scans, "Scanning", len(paths), leave=False, disable=not progress, delay=2)
    scans_by_path = dict(zip(paths, progress_bar, strict=True))
    photos, digests = [], []
    for file in files:
        file_digest, fragments = scans_by_path.get(file.path.absolute(), (None, [""]))
        photos += split_into_parts(file, fragments)
        digests += [get_photo_digest(file_digest, fragment) for fragment in fragments]
    return photos, digests


def _is_unchanged(job: Job, earlier: SavedEntry | None) -> bool:
    return (
        earlier is not None
        and not earlier.is_failed
        and (earlier.name, earlier.photo_sha256) == (job.name, job.photo_sha256)
        and earlier.settings_sha256 == job.settings_sha256
    )
