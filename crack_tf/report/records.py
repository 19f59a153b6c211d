"""Writes the files of each photo and surface, and keeps what the shared outputs need of them."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from crack_tf.image.io import PhotoError
from crack_tf.inspection.layout import SurfaceLayout
from crack_tf.inspection.output_directory import OutputDirectory, compute_file_digest
from crack_tf.inspection.output_images import get_label_filename, has_corrected_label
from crack_tf.inspection.results import Result
from crack_tf.inspection.results_file import encode_record
from crack_tf.inspection.surfaces import Surface, merge_surface
from crack_tf.report import page, tables
from crack_tf.report.condition_states import read_state_rules
from crack_tf.report.decision_types import PhotoDecision
from crack_tf.report.dxf import DXF_DIRECTORY, encode_drawing
from crack_tf.report.elements import Element, ElementTable, get_element_name
from crack_tf.report.findings import View, create_view, group_by_source
from crack_tf.report.labelme import encode_annotation
from crack_tf.report.output_writer import OutputWriter
from crack_tf.report.photo_facts import PhotoFacts
from crack_tf.report.record_cache import CacheEntry, compute_key, decode_value, encode_value
from crack_tf.report.replay import AppliedDecisions
from crack_tf.report.settings import ReportSettings
from crack_tf.report.surface_views import (
    CRACK_MAP_DIRECTORY,
    create_surface_view,
    encode_crack_map,
)

# The output of `page.encode_json`. The pattern keeps markup in a cache file out of the page.
PageEntry = Annotated[str, Meta(pattern=r"\A[^<]*\Z")]


@dataclass(frozen=True, slots=True)
class PhotoRecord:
    """What the page, the tables, the workbook and the document need of a photo.

    Attributes:
        key: The digest of its result, its decisions and the report's options.
        applied_ids: The decisions that took effect.
        source_directory: The parts of the path of its directory, as that was given.
        original_mask: The backup of its mask, if the inspector changed the mask.
        files: The SHA-256 digest of each of its own outputs, by name.
    """

    key: bytes
    photo_sha256: str | None
    facts: PhotoFacts
    view: View | None
    page_entry: PageEntry
    applied_ids: list[str]
    source_directory: tuple[str, ...]
    original_mask: str | None
    files: dict[str, str]


@dataclass(frozen=True, slots=True)
class SurfaceRecord:
    """The same for a surface, which is a group of overlapping photos or a lone photo.

    Attributes:
        id: The surface's id, or the lone photo's name.
        rows: The table rows of each of `photos`.
        merged_view: The merged findings; `None` for a lone photo.
        page_entry: Their entry in the page; `None` for a lone photo.
        files: The digests of its drawing, its crack map and its geometry, by name.
    """

    id: str
    photos: list[PhotoRecord]
    rows: list[tables.EncodedRows]
    merged_view: View | None
    page_entry: PageEntry | None
    files: dict[str, str]

    @property
    def view(self) -> View | None:
        """The findings that count in the totals; `None` for a failed photo."""
        return self.merged_view or self.photos[0].view

    @property
    def page_entries(self) -> list[str]:
        return [*filter(None, [self.page_entry]), *(photo.page_entry for photo in self.photos)]


@dataclass(frozen=True)
class MergedSurface:
    """The findings of overlapping photos, merged after the inspector's decisions."""

    layout: SurfaceLayout
    surface: Surface
    view: View


class RecordWriter:
    """Turns results into records, and writes the files that each record lists.

    Args:
        output_directory: The survey.
        writer: Writes its files.
        settings: The report's options.
        labelme: Whether to write the LabelMe files that do not exist yet.

    Attributes:
        corrected_labels: The LabelMe files that the user has edited, which are left alone.
    """

    def __init__(
        self,
        output_directory: OutputDirectory,
        writer: OutputWriter,
        settings: ReportSettings,
        labelme: bool,
    ) -> None:
        self._output_directory, self._writer = output_directory, writer
        self._include_gps, self._labelme = settings.gps, labelme
        self.elements = ElementTable(settings.elements)
        self.state_rules = settings.states or read_state_rules()
        self.corrected_labels: set[str] = set()
        self._settings_key = compute_key(settings.gps, settings.elements, self.state_rules)

    def get_element(self, name: str) -> Element:
        """Returns the element of the photo or the surface `name`."""
        return self.elements.get_element(get_element_name(name))

    def apply_element_limit(self, result: Result) -> Result:
        """Returns `result` with its element's limit, or else the one that it was inspected with."""
        limit_mm = self.get_element(result.name).limit_mm or result.original_limit_mm
        return replace(result, limit_mm=limit_mm)

    def create_view(self, result: Result) -> View | None:
        """Returns the findings of a result with their suggested states; `None` if it failed."""
        return create_view(result, self.get_element(result.name), self.state_rules)

    def merge_photos(self, layout: SurfaceLayout, results: Sequence[Result]) -> MergedSurface:
        """Merges the results of `layout.photos`. It writes no file."""
        surface = merge_surface(layout, results)
        view = create_surface_view(surface, results, self.get_element(layout.id), self.state_rules)
        return MergedSurface(layout, surface, view)

    def compute_photo_key(
        self, name: str, line: bytes, decisions: Sequence[PhotoDecision]
    ) -> bytes:
        """Returns the `PhotoRecord.key` for a line of `results.jsonl`."""
        return compute_key(self._settings_key, line, decisions, self._should_write_label(name))

    def write_photo(self, result: Result, line: bytes, applied: AppliedDecisions) -> PhotoRecord:
        """Writes the files of one photo. `line` is the encoded `result`."""
        view = self.create_view(result)
        page_entry, files = page.encode_photo(result, applied, view, self._include_gps)
        if result.error is None and self._should_write_label(result.name):
            filename = get_label_filename(result)
            files[filename] = encode_annotation(result, filename)
        return PhotoRecord(
            key=self.compute_photo_key(result.name, line, applied.replayed),
            photo_sha256=result.photo_sha256,
            facts=PhotoFacts.from_result(result, self.get_element(result.name)),
            view=view,
            page_entry=page_entry,
            applied_ids=[decision.id for decision in applied.decisions],
            source_directory=Path(result.path).parent.parts,
            original_mask=result.files.get("original_mask"),
            files=self._write_files(("photo", result.name), files),
        )

    def write_surface(
        self, results: Sequence[Result], photos: list[PhotoRecord], merged: MergedSurface | None
    ) -> tuple[SurfaceRecord, CacheEntry]:
        """Writes the drawing of a surface and, unless it is a lone photo, its crack map."""
        view: View | None
        files: dict[str, bytes] = {}
        page_entry, counted_findings = None, None
        if merged:
            surface, view = merged.surface, merged.view
            page_entry, files = page.encode_surface(surface, view)
            counted_findings = group_by_source(view.findings)
        else:
            surface, view = Surface.from_photo(results[0]), photos[0].view
        if view and (drawing := encode_drawing(view)):
            files[f"{DXF_DIRECTORY}{surface.name}.dxf"] = drawing
        digests = self._write_files(("surface", surface.name), files)
        if merged:
            surface, map_digests = self._write_crack_map(merged)
            digests |= map_digests

        rows = [
            tables.encode_photo_rows(
                result, photo.view.findings if photo.view else [], surface.name, counted_findings
            )
            for result, photo in zip(results, photos, strict=True)
        ]
        merged_view = merged.view if merged else None
        record = SurfaceRecord(surface.name, photos, rows, merged_view, page_entry, digests)
        key = compute_key(merged.layout if merged else None, [photo.key for photo in photos])
        surface_line = encode_record(surface.to_record()) if view else b""
        return record, CacheEntry(key, encode_value(record), surface_line)

    def restore_surface(self, entry: CacheEntry) -> SurfaceRecord | None:
        """Returns a cached record, unless it is invalid or one of its files has changed."""
        try:
            record = decode_value(entry.record, SurfaceRecord)
        except ValueError:
            return None
        groups: dict[Hashable, dict[str, str]] = {
            ("photo", photo.facts.name): photo.files for photo in record.photos
        }
        for name, digest in record.files.items():
            kind = "crack map" if name.startswith(CRACK_MAP_DIRECTORY) else "surface"
            groups.setdefault((kind, record.id), {})[name] = digest
        if any(
            compute_file_digest(self._output_directory.resolve(name)) != digest
            for digests in groups.values()
            for name, digest in digests.items()
        ):
            return None
        for key, digests in groups.items():
            self._writer.set_group(key, list(digests))
        return record

    def _write_crack_map(self, merged: MergedSurface) -> tuple[Surface, dict[str, str]]:
        """Returns the surface with the map as its `overlay`, and the map's digest by name."""
        surface = merged.surface
        name = f"{CRACK_MAP_DIRECTORY}{surface.name}.jpg"
        try:
            data = encode_crack_map(surface, merged.view)
        except PhotoError:  # The page says that the mosaic is missing.
            return surface, {name: ""}  # This matches no file, so the next build tries again.
        (saved_name,) = self._writer.write_group(("crack map", surface.name), {name: data})
        surface = replace(surface, files=surface.files | {"overlay": saved_name})
        return surface, {name: hashlib.sha256(data).hexdigest()}

    def _write_files(self, key: Hashable, files: Mapping[str, bytes]) -> dict[str, str]:
        self._writer.write_group(key, files)
        return {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}

    def _should_write_label(self, photo_name: str) -> bool:
        """Returns whether the photo's LabelMe file was requested now or by an earlier build."""
        result = Result(photo_name, photo_name)
        filename = get_label_filename(result)
        if not (self._output_directory.root / filename).exists():
            return self._labelme
        if is_corrected := has_corrected_label(self._output_directory, result):
            # A second file beside the corrected one would train on both versions of the photo.
            self.corrected_labels.add(filename)
        return not is_corrected
