"""The state of a survey while it is being edited."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from crack_tf.inspection.layout import SurfaceLayout
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.results import Result
from crack_tf.inspection.surfaces import share_scale
from crack_tf.measurement.cracks import Crack
from crack_tf.measurement.editing import measure_polyline
from crack_tf.report import page
from crack_tf.report.apply_decisions import PhotoIdentity, Reviewer, update_images
from crack_tf.report.build import DOCUMENT_FILENAME, WORKBOOK_FILENAME, ReportBuilder
from crack_tf.report.context import ReportContext
from crack_tf.report.decision_types import Decision, PhotoDecision, Point
from crack_tf.report.decisions import DECISIONS_FILENAME, DecisionLog, read_decisions
from crack_tf.report.records import MergedSurface
from crack_tf.report.replay import AppliedDecisions
from crack_tf.report.summary import Summary
from crack_tf.report.width_bands import simplify_polyline
from crack_tf.review import edits
from crack_tf.review.errors import ConflictError, EditError

CACHED_IMAGE_COUNT = 2
LINKED_FILENAMES = (WORKBOOK_FILENAME, DOCUMENT_FILENAME, "cracks.csv", "photos.csv", "defects.csv")


class _PhotoState(NamedTuple):
    """A photo with the current decisions applied."""

    result: Result
    applied: AppliedDecisions


@dataclass(frozen=True)
class _PageEntry:
    """The entry in the page of a photo or a surface that has changed.

    Attributes:
        revision: The session's revision when it last changed.
        json: The entry.
        files: The geometry files that it refers to, which may not be on disk yet.
    """

    revision: int
    json: msgspec.Raw
    files: dict[str, bytes]


class ReviewSession:
    """Applies edits, saves the decisions, and tracks which outputs are out of date.

    An edit writes only `decisions.json`, from which everything else can be rebuilt. Another thread
    then calls `write_photo_outputs` and `write_shared_outputs`. Each change increments `revision`,
    by which the browser's tabs synchronize. All methods are thread-safe.

    Args:
        output_directory: The survey. The caller holds its lock.
        builder: Its report builder, which has not loaded the results yet.
    """

    def __init__(self, output_directory: OutputDirectory, builder: ReportBuilder) -> None:
        self.output_directory = output_directory
        self.language = builder.language
        self._log = builder.load_results()
        self._builder = builder
        self._lock = threading.RLock()
        self._output_lock = threading.RLock()
        self._overview_lock = threading.Lock()
        self._merge_lock = threading.Lock()
        self._image_lock = threading.Lock()
        self._read_cached_image = lru_cache(CACHED_IMAGE_COUNT)(self._read_saved_image)
        self._measuring_lock = threading.Lock()
        self._measure_cached_line = lru_cache(1)(self._measure_new_line)
        self._decisions_path = output_directory.root / DECISIONS_FILENAME
        self._file_signature = self._get_file_signature()

        # A photo's line is parsed only when its photo or surface is edited.
        records = {record.facts.name: record for record in builder.photo_records}
        self._identities = [PhotoIdentity(n, record.photo_sha256) for n, record in records.items()]
        self._applied_ids = {name: record.applied_ids for name, record in records.items()}
        self._lines = {line.name: line for line in output_directory.read_lines()}
        self._saved_results: dict[str, Result] = {}  # What the masks and overlays on disk show.
        self._photos: dict[str, _PhotoState] = {}

        self.revision = 0
        self._entries: dict[str, _PageEntry] = {}  # By photo name or surface id.
        self._undo_stack: list[list[Decision]] = []
        self._redo_stack: list[list[Decision]] = []
        self._outdated_photos: dict[str, None] = {}  # An ordered set.
        self._latest_merge: tuple[list[Result], MergedSurface] | None = None
        self._are_shared_outputs_outdated = True
        self._summary = Summary()
        self._overview: dict[str, Any] | None = None
        self._overview_revision = 0

    @property
    def has_outdated_outputs(self) -> bool:
        return bool(self._outdated_photos) or self._are_shared_outputs_outdated

    @property
    def summary(self) -> Summary:
        """The summary of the report, which is first brought up to date."""
        self.write_shared_outputs()
        return self._summary

    def apply_edit(self, edit: edits.Edit, client_revision: int) -> dict[str, Any]:
        """Applies an edit, and saves the decisions before it returns.

        Args:
            edit: The request.
            client_revision: The revision that the page showed when it was made.

        Returns:
            The `action` and `photo` of the decisions that changed, and their `findingIds`.

        Raises:
            ConflictError: If the photo has changed since `client_revision`.
            EditError: If the edit is invalid or has no effect on the findings.
        """
        with self._lock:
            self._merge_external_changes()
            if isinstance(edit, edits.Undo):
                toggled = self._step_history(self._undo_stack, self._redo_stack)
            elif isinstance(edit, edits.Redo):
                toggled = self._step_history(self._redo_stack, self._undo_stack)
            else:
                toggled = self._apply_change(self._create_change(edit, client_revision))
            outcome = self._describe_outcome(toggled)
        get_surface = self._builder.layout.get_surface
        if isinstance(edit, edits.Batch) and (layout := get_surface(edit.edits[0].photo)):
            self._merge_surface(layout)  # The edit was made on the mosaic, which must show it.
        if toggled and outcome["photo"] is None:  # Otherwise `write_photo_outputs` does this.
            self._update_overview()
        return outcome

    def preview_crack(self, edit: edits.Draw) -> dict[str, Any] | None:
        """Measures a line that is being drawn. For a single point, only caches the image."""
        photo = self._get_photo(edit.photo)
        if len(edit.points) == 1:
            self._read_image(edit.photo)
            return None
        crack = edit.measure(photo)
        unit = "px" if crack.length_mm is None else "mm"
        return {
            "centerline": simplify_polyline(crack.branches[0]).round(1).tolist(),
            "length": getattr(crack, f"length_{unit}"),
            "width": getattr(crack, f"max_width_{unit}"),
            "unit": unit,
        }

    def get_changes(self, client_revision: int) -> dict[str, Any]:
        """Returns what has changed since `client_revision`, for `msgspec.json.encode`."""
        with self._lock:
            entries = self._entries.values()
            return {
                "revision": self.revision,
                "views": [entry.json for entry in entries if entry.revision > client_revision],
                "overview": self._overview if self._overview_revision > client_revision else None,
                "status": {
                    "canUndo": bool(self._undo_stack),
                    "canRedo": bool(self._redo_stack),
                    "isUpdating": self.has_outdated_outputs,
                },
            }

    def get_geometry_file(self, path: str) -> bytes | None:
        """Returns a geometry file of an edited photo or surface, or `None` if `path` is not one."""
        with self._lock:
            files = (entry.files for entry in self._entries.values())
            return next((by_path[path] for by_path in files if path in by_path), None)

    def get_page_contents(self) -> tuple[list[str], ReportContext]:
        """Returns the arguments of `page.render_page`. They may lag behind `get_changes`."""
        context = self._builder.get_context(*self._get_decisions())
        root = self.output_directory.root
        names = self._summary.files[1:] or LINKED_FILENAMES  # The first update may be under way.
        context.files = [name for name in names if (root / name).is_file()]
        return self._builder.page_entries, context

    def write_photo_outputs(self) -> None:
        """Rewrites the result, mask, overlay and label of each edited photo, and its drawing."""
        with self._output_lock:
            while self._outdated_photos:
                with self._lock:
                    name = next(iter(self._outdated_photos))
                    states = {name: self._photos[name]}
                if layout := self._builder.layout.get_surface(name):
                    results, states, merged = self._merge_surface(layout)
                    updated = self._update_images(states)
                    changes = {name: state.applied for name, state in states.items()}
                    results = [updated.get(result.name, result) for result in results]
                    self._builder.update_surface(merged, results, changes)
                else:
                    updated = self._update_images(states)
                    self._builder.update_photo(updated[name], states[name].applied)
                with self._lock:
                    self._saved_results |= updated
                    for name, state in states.items():
                        if self._photos[name] is state:
                            del self._outdated_photos[name]
                if not self._outdated_photos:
                    self._update_overview()

    def write_shared_outputs(self) -> None:
        """Brings every output up to date, including the tables, the workbook and the page."""
        with self._output_lock:
            self.write_photo_outputs()
            if not self._are_shared_outputs_outdated:
                return
            with self._lock:
                log, unmatched = self._get_decisions()
                is_complete = not self._outdated_photos
            self._summary = self._builder.write_shared_outputs(log, unmatched)
            with self._lock:
                self._are_shared_outputs_outdated = log is not self._log or not is_complete

    def _update_images(self, states: dict[str, _PhotoState]) -> dict[str, Result]:
        return {
            name: update_images(self.output_directory, self._get_saved_result(name), state.result)
            for name, state in states.items()
        }

    def _merge_surface(
        self, layout: SurfaceLayout
    ) -> tuple[list[Result], dict[str, _PhotoState], MergedSurface]:
        """Merges the current findings of overlapping photos, and sends them to the page.

        Returns:
            The results that were merged, the states of those whose files are out of date, and
            the surface.
        """
        with self._merge_lock:  # Keeps an older merge from replacing a newer one.
            with self._lock:
                names = layout.photo_names
                results = [self._get_result(name) for name in names]
                states = {n: self._photos[n] for n in names if n in self._outdated_photos}
            if self._latest_merge is None or self._latest_merge[0] != results:
                merged = self._builder.records.merge_photos(layout, results)
                entry, files = page.encode_surface(merged.surface, merged.view)
                with self._lock:
                    self.revision += 1
                    self._entries[layout.id] = _PageEntry(self.revision, msgspec.Raw(entry), files)
                self._latest_merge = results, merged
            return results, states, self._latest_merge[1]

    def _create_change(self, edit: edits.Edit, client_revision: int) -> edits.Change:
        if isinstance(edit, edits.ReportEdit):
            return edit.to_change(self._log)
        if isinstance(edit, edits.Batch):
            changes = [self._create_change(part, client_revision) for part in edit.edits]
            withdrawn = {d.id: d for change in changes for d in change.withdrawn}
            return edits.Change([d for c in changes for d in c.added], list(withdrawn.values()))
        assert isinstance(edit, edits.PhotoEdit)
        photo = self._get_photo(edit.photo)
        if edit.photo in self._entries and self._entries[edit.photo].revision > client_revision:
            raise ConflictError("Not saved: this photo was changed in another tab. Check it first.")
        return edit.to_change(photo)

    def _get_photo(self, name: str) -> edits.Photo:
        state = self._get_state(name) if name in self._lines else None
        if state is None or state.result.error is not None:
            raise EditError("The survey has no readable photo named “{name}”.", name=name[:100])
        return edits.Photo(state.result, state.applied, partial(self._measure_line, name))

    def _get_saved_result(self, name: str) -> Result:
        if name not in self._saved_results:
            result = self._lines[name].to_result(self.output_directory.root)
            self._saved_results.setdefault(name, result)
        return self._saved_results[name]

    def _get_result(self, name: str) -> Result:
        return self._photos[name].result if name in self._photos else self._get_saved_result(name)

    def _get_state(self, name: str) -> _PhotoState:
        with self._lock:
            if name not in self._photos:
                saved = self._get_saved_result(name)
                _, applied = self._create_reviewer(self._log).replay(saved)
                self._photos[name] = _PhotoState(saved, applied)
            return self._photos[name]

    def _measure_line(self, name: str, points: tuple[Point, ...]) -> Crack:
        with self._measuring_lock:  # A drawn crack reuses the measurement of its last preview.
            return self._measure_cached_line(name, points)

    def _measure_new_line(self, name: str, points: tuple[Point, ...]) -> Crack:
        return measure_polyline(self._read_image(name), points)

    def _read_image(self, name: str) -> np.ndarray:
        with self._image_lock:  # Two requests for one image decode it once.
            return self._read_cached_image(name)

    def _read_saved_image(self, name: str) -> np.ndarray:
        return self._get_saved_result(name).photo

    def _apply_change(self, change: edits.Change) -> list[Decision]:
        """Commits a change as one step of the history, and returns the decisions in it."""
        log = self._log.toggle(decision.id for decision in change.withdrawn).append(change.added)
        added = list(log.records[len(self._log.records) :])
        toggled = [*added, *change.withdrawn]
        if not toggled:
            return []

        replayed = self._replay_photos(log, toggled)
        applied_ids = {d.id for _, applied in replayed.values() for d in applied.decisions}
        if any(isinstance(d, PhotoDecision) and d.id not in applied_ids for d in added):
            raise EditError("Nothing changed: there is no crack to edit at that position.")
        self._commit(log, replayed)
        self._undo_stack.append(toggled)
        self._redo_stack.clear()
        return toggled

    def _step_history(
        self, source: list[list[Decision]], target: list[list[Decision]]
    ) -> list[Decision]:
        if not source:
            return []
        log = self._log.toggle(decision.id for decision in source[-1])
        self._commit(log, self._replay_photos(log, source[-1]))
        target.append(source.pop())
        return target[-1]

    def _merge_external_changes(self) -> None:
        """Merges `decisions.json` if another program, such as a file sync, has replaced it."""
        if self._get_file_signature() in (self._file_signature, None):
            return
        try:
            log = self._log.merge(read_decisions(self._decisions_path))
        except ValueError as error:
            raise EditError("Not saved: {error}", error=str(error)) from None
        known = {(record.id, record.revision) for record in self._log.records}
        changed = [record for record in log.records if (record.id, record.revision) not in known]
        self._commit(log, self._replay_photos(log, changed))
        self._undo_stack.clear()
        self._redo_stack.clear()

    def _create_reviewer(self, log: DecisionLog) -> Reviewer:
        return Reviewer(self.output_directory, log, results=self._identities)

    def _replay_photos(
        self, log: DecisionLog, changed: Iterable[Decision]
    ) -> dict[str, _PhotoState]:
        """Applies `log` to each photo that one of the `changed` decisions belongs to.

        Returns:
            The new states of those photos, and then of the photos that take their scale.
        """
        reviewer = self._create_reviewer(log)
        by_photo = {(d.photo, d.photo_sha256): d for d in changed if isinstance(d, PhotoDecision)}
        names = dict.fromkeys(name for d in by_photo.values() for name in reviewer.find_photos(d))
        states = {
            name: _PhotoState(*reviewer.replay(self._get_saved_result(name))) for name in names
        }

        layouts = filter(None, map(self._builder.layout.get_surface, names))
        for layout in {layout.id: layout for layout in layouts}.values():
            results = [
                states[name].result if name in states else self._get_result(name)
                for name in layout.photo_names
            ]
            for result, scaled in zip(results, share_scale(layout, results), strict=True):
                if scaled is not result:
                    state = states.get(result.name) or self._get_state(result.name)
                    states[result.name] = _PhotoState(scaled, state.applied)
        return states

    def _commit(self, log: DecisionLog, states: dict[str, _PhotoState]) -> None:
        """Saves `log`, and only then changes the session, so that a failure changes nothing."""
        entries = {}
        for name, (result, applied) in states.items():
            view = self._builder.records.create_view(result)
            entry, files = page.encode_photo(result, applied, view)
            entries[name] = _PageEntry(self.revision + 1, msgspec.Raw(entry), files)
        log.save(self._decisions_path)

        self._file_signature = self._get_file_signature()
        self._log = log
        self.revision += 1
        self._photos |= states
        self._entries |= entries
        for name, state in states.items():
            self._applied_ids[name] = [decision.id for decision in state.applied.decisions]
        self._outdated_photos |= dict.fromkeys(states)
        self._are_shared_outputs_outdated = True

    def _get_file_signature(self) -> tuple[int, int] | None:
        if not self._decisions_path.exists():
            return None
        status = self._decisions_path.stat()
        return status.st_mtime_ns, status.st_size

    def _describe_outcome(self, toggled: list[Decision]) -> dict[str, Any]:
        decision_ids = {decision.id for decision in toggled}
        states = [
            state
            for name, state in self._photos.items()
            if name in self._entries and self._entries[name].revision == self.revision
        ]
        photo_names = {d.photo for d in toggled if isinstance(d, PhotoDecision)}
        states.sort(key=lambda state: state.result.name not in photo_names)
        finding_ids = [
            finding_id
            for state in states
            for finding_id, decisions in state.applied.by_finding.items()
            if any(decision.id in decision_ids for decision in decisions)
        ]
        return {
            "action": toggled[0].action if toggled else None,
            "photo": states[0].result.name if toggled and states else None,
            "findingIds": finding_ids,
        }

    def _get_decisions(self) -> tuple[DecisionLog, list[PhotoDecision]]:
        """Returns the log, and those of its decisions that apply to no photo."""
        with self._lock:
            applied_ids = set().union(*self._applied_ids.values())
            active = self._log.get_active(PhotoDecision)
            return self._log, [decision for decision in active if decision.id not in applied_ids]

    def _update_overview(self) -> None:
        with self._overview_lock:  # Keeps an older overview from replacing a newer one.
            context = self._builder.get_context(*self._get_decisions())
            overview = page.describe_overview(context)
            with self._lock:
                self.revision += 1
                self._overview, self._overview_revision = overview, self.revision
