"""Builds the outputs of a survey from its saved results: in one pass, or surface by surface."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from crack_tf.image.io import PhotoError, read_photo
from crack_tf.inspection.layout import SurfaceLayout, SurveyLayout, UnjoinedPair, load_layout
from crack_tf.inspection.output_directory import SURFACES_FILENAME, OutputDirectory
from crack_tf.inspection.output_images import LABELME_DIRECTORY
from crack_tf.inspection.photos import Photo, decode_photo
from crack_tf.inspection.results import Result
from crack_tf.inspection.results_file import Line, encode_record
from crack_tf.inspection.surfaces import share_scale
from crack_tf.report import page, tables
from crack_tf.report.apply_decisions import ORIGINAL_MASK_DIRECTORY, Reviewer, read_photo_digest
from crack_tf.report.context import ReportContext
from crack_tf.report.decision_types import PhotoDecision
from crack_tf.report.decisions import DecisionLog, load_decisions
from crack_tf.report.dxf import DXF_DIRECTORY
from crack_tf.report.elements import DEFAULT_ELEMENT_TYPE, get_element_name
from crack_tf.report.locales import translate
from crack_tf.report.output_writer import OutputWriter
from crack_tf.report.printing import render_index_page, render_print_html
from crack_tf.report.record_cache import CacheEntry, RecordCache, compute_key, rewrite_cache
from crack_tf.report.records import MergedSurface, PhotoRecord, RecordWriter, SurfaceRecord
from crack_tf.report.replay import AppliedDecisions
from crack_tf.report.settings import ReportOptions, ReportSettings
from crack_tf.report.structures import (
    MAX_PHOTOS_PER_REPORT,
    STRUCTURES_DIRECTORY,
    Structure,
    infer_structure_name,
    split_survey,
)
from crack_tf.report.summary import Summary
from crack_tf.report.surface_views import CRACK_MAP_DIRECTORY
from crack_tf.report.totals import ElementTotals, compute_element_totals, get_natural_sort_key
from crack_tf.report.workbook import encode_workbook

if TYPE_CHECKING:
    from crack_tf.report.document import FigureRenderer

PAGE_FILENAME = "report.html"
WORKBOOK_FILENAME = "schedule.xlsx"
DOCUMENT_FILENAME = "report.docx"
# The names of all files that a build writes, alternative names included, start with one of these.
OUTPUT_PREFIXES = (
    *("report", "schedule", "cracks", "defects", "photos"),
    *(DXF_DIRECTORY, CRACK_MAP_DIRECTORY, LABELME_DIRECTORY, STRUCTURES_DIRECTORY),
    *(page.GEOMETRY_DIRECTORY, ORIGINAL_MASK_DIRECTORY),
)


def build_report(
    directory: str | Path,
    *,
    structure: str | None = None,
    decisions: str | Path | None = None,
    labelme: bool = False,
    language: str | None = None,
    docx: bool | None = None,
    gps: bool | None = None,
    elements: str | Path | None = None,
    states: str | Path | None = None,
) -> Summary:
    """Applies the inspector's decisions to a survey's saved results, and rebuilds its outputs.

    The survey remembers `structure`, `language`, `docx`, `gps`, `elements` and `states`: `None`
    keeps the value of the previous build.

    Args:
        directory: The output directory of `crack-tf inspect`.
        structure: The report's title. By default, the name of the photos' directory.
        decisions: A decisions file to merge into the survey's own.
        labelme: Whether to write a LabelMe file for each photo.
        language: `"en"` (the default) or `"zh"`, for the page, the workbook and the document.
        docx: Whether to write `report.docx`. By default it is not written.
        gps: `False` removes the photos' coordinates from the results and from all outputs.
        elements: A CSV file with each element's type and crack width limit; `""` for none.
        states: A CSV file with the thresholds of the condition states; `""` for the default.

    Returns:
        The totals, the files written, and notes for the user.

    Raises:
        ValueError: If the directory has no results, or an argument or its file is invalid.

    Example:
        >>> summary = build_report("survey", language="zh", docx=True)
        >>> summary.files[:3]
        ['report.html', 'schedule.xlsx', 'report.docx']
    """
    output_directory = OutputDirectory(directory)
    if next(output_directory.read_results(), None) is None:
        raise ValueError(f"{directory} holds no results. Give the --out directory of `inspect`.")
    with output_directory.acquire_lock():
        builder = ReportBuilder(
            output_directory,
            structure=structure,
            labelme=labelme,
            language=language,
            docx=docx,
            gps=gps,
            elements=elements,
            states=states,
        )
        return builder.build(decisions, keep_records=False)


@dataclass(frozen=True)
class _StructureOutputs:
    """The totals, the files (page first) and the notes of one structure of a split survey."""

    summary: Summary
    elements: Sequence[ElementTotals]
    files: list[str]
    notes: tuple[object, ...]


class ReportBuilder:
    """Writes a survey's outputs, and keeps enough in memory to update them after an edit.

    The caller holds the directory's lock. After `load_results`, one thread may update a photo or
    a surface while another is in `write_shared_outputs`.

    Args:
        output_directory: The survey.
        **options: Those of `build_report`.

    Attributes:
        records: Writes the files of each photo and surface.
        layout: Which photos form surfaces.
    """

    def __init__(self, output_directory: OutputDirectory, **options: Unpack[ReportOptions]) -> None:
        self._output_directory, self._options = output_directory, options
        self._saved_settings = ReportSettings.load(output_directory)
        self._settings = self._saved_settings.apply_options(**options)
        self._writer = OutputWriter(output_directory)
        self.records = RecordWriter(
            output_directory, self._writer, self._settings, options.get("labelme", False)
        )
        self.layout = SurveyLayout()
        self._lock = threading.RLock()

        # These are by the id of a surface, which for a lone photo is its name.
        self._structures: dict[str, Structure] = {}
        self._surfaces: dict[str, SurfaceRecord] = {}
        self._rows: dict[str, list[tables.EncodedRows]] = {}
        self._cache_keys: dict[str, bytes] = {}
        self._unsaved_entries: dict[str, CacheEntry] = {}

        self._structure_outputs: dict[Structure, _StructureOutputs] = {}
        self._changed_structures: set[Structure] = set()
        self._source_directories: set[tuple[str, ...]] = set()
        self._original_masks: set[str] = set()
        self._applied_ids: set[str] = set()
        self._load_notes: list[str] = []
        self._has_stale_files = True

    @property
    def language(self) -> str:
        return self._settings.language

    @property
    def page_entries(self) -> list[str]:
        """What `page.encode_photo` and `page.encode_surface` returned."""
        return [entry for record in self._get_surfaces() for entry in record.page_entries]

    @property
    def photo_records(self) -> list[PhotoRecord]:
        return [photo for record in self._get_surfaces() for photo in record.photos]

    def build(self, decisions_path: str | Path | None = None, keep_records: bool = True) -> Summary:
        """Writes all outputs. The arguments are those of `load_results`."""
        decisions = self.load_results(decisions_path, keep_records)
        unmatched = [
            d for d in decisions.get_active(PhotoDecision) if d.id not in self._applied_ids
        ]
        return self.write_shared_outputs(decisions, unmatched)

    def load_results(
        self, decisions_path: str | Path | None = None, keep_records: bool = True
    ) -> DecisionLog:
        """Applies the decisions to every result, and writes the files of each photo and surface.

        A surface whose results, decisions and files are as the previous build left them is read
        from the cache instead.

        Args:
            decisions_path: A decisions file to merge into the survey's own.
            keep_records: Whether updates will follow. If not, each structure of a split survey is
                written at once, so that the findings of only one are in memory at a time.

        Returns:
            The decisions.
        """
        output_directory = self._output_directory
        decisions, self._load_notes = load_decisions(
            output_directory, decisions_path, self._options.get("structure")
        )
        reviewer = Reviewer(output_directory, decisions, redraw_all=self._saved_settings.building)
        self.layout = load_layout(output_directory)
        for structure in split_survey(output_directory.list_names()):
            for name in structure.photo_names:  # A surface is never divided between two parts.
                self._structures.setdefault(self._get_surface_id(name), structure)
        pending_counts = Counter(self._structures.values())

        def process_lines(cache: RecordCache) -> Iterator[tuple[str, bytes]]:
            # The photos of two surfaces may alternate, and the lines must stay sorted by name.
            pending_names: deque[str] = deque()
            finished_lines: dict[str, bytes] = {}
            incomplete_surfaces = defaultdict(list)
            for line in output_directory.read_lines():
                layout = self.layout.get_surface(line.name)
                surface_id = self._get_surface_id(line.name)
                pending_names.append(line.name)
                incomplete_surfaces[surface_id].append(line)
                if layout and len(incomplete_surfaces[surface_id]) < len(layout.photos):
                    continue
                lines = incomplete_surfaces.pop(surface_id)
                finished_lines |= self._load_surface(layout, lines, reviewer, cache)
                while pending_names and pending_names[0] in finished_lines:
                    yield "finished", finished_lines.pop(pending_names.popleft())

                structure = self._structures[surface_id]
                pending_counts[structure] -= 1
                if structure.name and not keep_records and not pending_counts[structure]:
                    self._write_structure(structure, decisions, keep_records=False)

        replace(self._settings, building=True).save(output_directory)
        with rewrite_cache(output_directory) as cache:
            outdated = (("outdated", line.data) for line in output_directory.read_outdated_lines())
            output_directory.replace_lines(chain(process_lines(cache), outdated))
        replace(self._settings, building=False).save(output_directory)
        return decisions

    def update_photo(self, result: Result, applied: AppliedDecisions) -> None:
        """Saves a lone photo's result whose decisions changed, and rewrites its own files."""
        with self._lock:
            result = self.records.apply_element_limit(result)
            photos = [self._save_photo(result, applied)]
            self._replace_surface(*self.records.write_surface([result], photos, None))

    def update_surface(
        self,
        merged: MergedSurface,
        results: Sequence[Result],
        changes: Mapping[str, AppliedDecisions],
    ) -> None:
        """Like `update_photo`, for overlapping photos.

        Args:
            merged: Their surface.
            results: The results of all of them.
            changes: The decisions of those that changed, by name.
        """
        with self._lock:
            photos = [
                self._save_photo(result, changes[result.name]) if result.name in changes else photo
                for result, photo in zip(
                    results, self._surfaces[merged.layout.id].photos, strict=True
                )
            ]
            self._replace_surface(*self.records.write_surface(results, photos, merged))

    def write_shared_outputs(
        self, decisions: DecisionLog, unmatched: Sequence[PhotoDecision]
    ) -> Summary:
        """Rewrites the files that cover many photos, without parsing any result again."""
        with self._lock:
            if self._unsaved_entries:
                self._output_directory.drop_superseded()
                self._save_cache()
            changed_structures = self._changed_structures.copy()
        report_notes = _get_report_notes(decisions)
        for structure, outputs in self._structure_outputs.items():
            if outputs.notes != report_notes:
                changed_structures.add(structure)
        for structure in changed_structures:
            if structure.name:
                self._write_structure(structure, decisions)
        summary = self._write_top_level(decisions, unmatched)
        with self._lock:
            if self._has_stale_files:
                self._writer.remove_stale_files(OUTPUT_PREFIXES, kept_names=self._original_masks)
                self._has_stale_files = False
        return summary

    def get_context(
        self, decisions: DecisionLog, unmatched: Sequence[PhotoDecision]
    ) -> ReportContext:
        """Returns the contents of the whole survey's report, without `files` and `print_html`."""
        return self._create_context(
            self._get_surfaces(), decisions, unmatched, self.layout.unjoined
        )

    def _get_surface_id(self, photo_name: str) -> str:
        layout = self.layout.get_surface(photo_name)
        return layout.id if layout else photo_name

    def _get_surfaces(self) -> list[SurfaceRecord]:
        return list(self._surfaces.values())

    def _load_surface(
        self,
        layout: SurfaceLayout | None,
        lines: Sequence[Line],
        reviewer: Reviewer,
        cache: RecordCache,
    ) -> dict[str, bytes]:
        """Records a surface, and returns the new line of each of its photos by name."""
        photo_keys = [
            self.records.compute_photo_key(
                line.name, line.data, reviewer.get_decisions(line.name, read_photo_digest(line))
            )
            for line in lines
        ]
        # After a killed build, the masks may be newer than the results.
        is_cache_valid = not self._saved_settings.building
        entry = cache.read_entry(compute_key(layout, photo_keys)) if is_cache_valid else None
        record = entry and self.records.restore_surface(entry)
        new_lines = {line.name: line.data for line in lines}
        if not (entry and record):
            reviews = [
                reviewer.review(line.to_result(self._output_directory.root)) for line in lines
            ]
            results = [
                self._apply_gps_setting(self.records.apply_element_limit(result))
                for result, _ in reviews
            ]
            results = share_scale(layout, results) if layout else results
            new_lines = {result.name: encode_record(result.to_record()) for result in results}
            photos = [
                self.records.write_photo(result, new_lines[result.name], applied)
                for result, (_, applied) in zip(results, reviews, strict=True)
            ]
            merged = self.records.merge_photos(layout, results) if layout else None
            record, entry = self.records.write_surface(results, photos, merged)
        cache.write_entry(entry)
        self._add_surface(record, entry.key)
        return new_lines

    def _apply_gps_setting(self, result: Result) -> Result:
        """Removes the coordinates; or reads them from the photo again, once they are allowed."""
        if not self._settings.gps:
            return replace(result, gps=None, georeference=None)
        if not self._saved_settings.gps and result.source_path and not result.source_missing:
            with suppress(PhotoError):
                decoded = decode_photo(Photo(result.source_path, result.name, result.fragment))
                return replace(result, gps=decoded.gps, georeference=decoded.georeference)
        return result

    def _save_photo(self, result: Result, applied: AppliedDecisions) -> PhotoRecord:
        self._output_directory.append(result)
        return self.records.write_photo(result, encode_record(result.to_record()), applied)

    def _add_surface(self, record: SurfaceRecord, cache_key: bytes) -> None:
        self._surfaces[record.id], self._rows[record.id] = record, record.rows
        self._cache_keys[record.id] = cache_key
        self._changed_structures.add(self._structures[record.id])
        for photo in record.photos:
            self._source_directories.add(photo.source_directory)
            self._applied_ids.update(photo.applied_ids)
            if photo.original_mask:
                self._original_masks.add(photo.original_mask)

    def _replace_surface(self, record: SurfaceRecord, entry: CacheEntry) -> None:
        self._add_surface(record, entry.key)
        self._unsaved_entries[record.id] = entry

    def _save_cache(self) -> None:
        """Rewrites the cache and `surfaces.jsonl` with the surfaces that were updated."""
        with rewrite_cache(self._output_directory) as cache:
            for surface_id, key in self._cache_keys.items():
                entry = self._unsaved_entries.get(surface_id) or cache.read_entry(key)
                if entry is None:
                    raise OSError(
                        f"The cached record of {surface_id!r} was deleted, so {SURFACES_FILENAME}"
                        " cannot be updated. Restart the editor."
                    )
                cache.write_entry(entry)
        self._unsaved_entries.clear()

    def _create_context(
        self,
        records: Sequence[SurfaceRecord],
        decisions: DecisionLog,
        unmatched: Sequence[PhotoDecision],
        unjoined: Sequence[UnjoinedPair],
    ) -> ReportContext:
        photos = [photo for record in records for photo in record.photos]
        photos.sort(key=lambda photo: _get_sort_key(photo.facts.name))
        facts = [photo.facts for photo in photos]
        views = [record.view for record in records if record.view]
        views.sort(key=lambda view: _get_sort_key(view.name, is_surface=bool(view.photo_names)))
        elements = compute_element_totals(facts, views, decisions.element_states)
        title = (
            decisions.structure
            or self._settings.structure
            or infer_structure_name(self._source_directories.copy())
            or translate("Unnamed structure", self.language)
        )
        state_names = {rule.state: "" for rule in self.records.state_rules}
        state_names |= {rule.state: rule.name for rule in self.records.state_rules if rule.name}
        return ReportContext(
            structure=title,
            survey_id=self._settings.survey_id,
            language=self.language,
            include_gps=self._settings.gps,
            decisions=decisions,
            unmatched=unmatched,
            summary=Summary.from_elements(elements),
            elements=elements,
            photos=facts,
            views=views,
            photo_views={photo.facts.name: photo.view for photo in photos if photo.view},
            unjoined=unjoined,
            is_stitched=self.layout.is_stitched,
            state_names={s: translate(state_names[s], self.language) for s in sorted(state_names)},
        )

    def _write_structure(
        self, structure: Structure, decisions: DecisionLog, keep_records: bool = True
    ) -> None:
        """Writes the report of one structure of a split survey."""
        with self._lock:
            self._changed_structures.discard(structure)
            surface_ids = dict.fromkeys(map(self._get_surface_id, structure.photo_names))
            records = [self._surfaces[i] for i in surface_ids if self._structures[i] is structure]
        names = {photo.facts.name for record in records for photo in record.photos}
        unjoined = [pair for pair in self.layout.unjoined if not names.isdisjoint(pair.photos)]
        context = self._create_context(records, decisions, [], unjoined)
        context.structure, context.root = structure.name, "../../"
        try:
            files = self._write_report(structure.directory, context, records)
        except BaseException:
            self._changed_structures.add(structure)
            raise
        self._structure_outputs[structure] = _StructureOutputs(
            context.summary, context.elements, files, _get_report_notes(decisions)
        )
        for record in () if keep_records else records:
            del self._surfaces[record.id]

    def _write_report(
        self, directory: str, context: ReportContext, records: Sequence[SurfaceRecord]
    ) -> list[str]:
        """Writes a workbook, a document and a page; returns all the page's files, itself first."""
        files = {directory + WORKBOOK_FILENAME: encode_workbook(context)}
        if self._settings.docx:
            from crack_tf.report.document import encode_document  # python-docx is slow to import.

            files[directory + DOCUMENT_FILENAME] = encode_document(context, self._figure_renderer)
        context.files[:0] = self._writer.write_group(("documents", directory), files)
        context.print_html = render_print_html(context)
        html = page.render_page([entry for r in records for entry in r.page_entries], context)
        return self._write_page(directory, html) + context.files

    def _write_page(self, directory: str, html: bytes) -> list[str]:
        return self._writer.write_group(("page", directory), {directory + PAGE_FILENAME: html})

    @cached_property
    def _figure_renderer(self) -> FigureRenderer:
        from crack_tf.report.document import FigureRenderer

        return FigureRenderer(lambda name: read_photo(self._output_directory.resolve(name)))

    def _write_top_level(
        self, decisions: DecisionLog, unmatched: Sequence[PhotoDecision]
    ) -> Summary:
        """Writes the tables, and the report or, for a split survey, the index of its reports."""
        with self._lock:
            records = [] if self._structure_outputs else self._get_surfaces()
            rows = sorted(chain(*self._rows.values()), key=lambda photo_rows: photo_rows.name)
        context = self._create_context(records, decisions, unmatched, self.layout.unjoined)
        structures = sorted(self._structure_outputs, key=lambda s: get_natural_sort_key(s.name))
        if structures:
            context.elements = [e for s in structures for e in self._structure_outputs[s].elements]
            context.summary = Summary.from_elements(context.elements)

        summary = context.summary
        table_files = tables.encode_tables(rows, has_detector=len(summary.looked_for) > 1)
        context.files = self._writer.write_group("tables", table_files)
        directories = DXF_DIRECTORY, CRACK_MAP_DIRECTORY, LABELME_DIRECTORY
        context.files += filter(self._writer.has_files, directories)
        if structures:
            summary.files = self._write_index(context, structures)
        else:
            summary.files = self._write_report("", context, records)
        summary.notes = self._list_notes(context)
        return summary

    def _write_index(self, context: ReportContext, structures: Sequence[Structure]) -> list[str]:
        workbook = {WORKBOOK_FILENAME: encode_workbook(context, is_index=True)}
        context.files[:0] = self._writer.write_group(("documents", ""), workbook)
        outputs = [(s.name, self._structure_outputs[s]) for s in structures]
        html = render_index_page(context, [(name, o.summary, o.files) for name, o in outputs])
        return [*self._write_page("", html), *context.files, STRUCTURES_DIRECTORY]

    def _list_notes(self, context: ReportContext) -> list[str]:
        unused_elements = self.records.elements.list_unused(
            element.name for element in context.elements
        )
        rated_types = {rule.element_type for rule in self.records.state_rules if rule.defect}
        element_types = {element.type or DEFAULT_ELEMENT_TYPE for element in context.elements}
        unrated_types = [] if "" in rated_types else sorted(element_types - rated_types)
        counts = {
            "Cracks without a scale, so in pixels only and in no DXF": (
                context.summary.unscaled_cracks
            ),
            "LabelMe files that were corrected, and so left as they are": (
                len(self.records.corrected_labels)
            ),
        }
        examples = {
            "Rows of --elements that match no directory": unused_elements,
            f"Element types other than {' or '.join(sorted(rated_types))}, so without a suggested"
            " state": unrated_types,
            "Decisions that no longer match their photo or finding, and are not applied": [
                decision.photo for decision in context.unmatched
            ],
            "Pairs of photos that may overlap but were not merged, so findings may count twice": [
                pair.photos[0] for pair in context.unjoined
            ],
        }
        return [
            *self._load_notes,
            *self._writer.list_notes(),
            *(f"{description}: {count}." for description, count in counts.items() if count),
            *(
                f"{description}: {len(names)}, the first for {names[0][:200]!r}."
                for description, names in examples.items()
                if names
            ),
        ]


def _get_report_notes(decisions: DecisionLog) -> tuple[object, ...]:
    """Returns the decisions that a structure's report shows although they name no photo."""
    return decisions.inspector, decisions.remark, decisions.element_states


@lru_cache(4 * MAX_PHOTOS_PER_REPORT)
def _get_sort_key(name: str, is_surface: bool = False) -> tuple[object, ...]:
    """Orders by element, and within one puts the surfaces before the lone photos."""
    return get_natural_sort_key(get_element_name(name)), not is_surface, get_natural_sort_key(name)
