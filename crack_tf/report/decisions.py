"""The decision log of a survey: reading, merging and saving `decisions.json`."""

from __future__ import annotations

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from crack_tf.filesystem import write_atomically
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.report.decision_types import (
    AnyDecision,
    ConfirmElementState,
    Decision,
    ReportField,
    SetReportText,
    SetScale,
)

DECISIONS_FILENAME = "decisions.json"
BACKUP_DIRECTORY = "earlier_decisions/"
FORMAT = 2
MAX_ERROR_LENGTH = 200


class _DecisionsFile(msgspec.Struct):
    format: int
    decisions: list[AnyDecision]


@dataclass(frozen=True)
class DecisionLog:
    """All decisions of a survey in the order in which they apply, withdrawn ones included.

    The log is immutable, so one thread can build a report from it while another edits.
    """

    records: Sequence[Decision] = ()

    def get_active[T: Decision](self, decision_type: type[T]) -> list[T]:
        """Returns the decisions of `decision_type` that are not withdrawn."""
        return [
            record
            for record in self.records
            if isinstance(record, decision_type) and not record.withdrawn
        ]

    def get_report_texts(self, field: ReportField) -> list[SetReportText]:
        """Returns the active decisions that set `field`, oldest first."""
        return [record for record in self.get_active(SetReportText) if record.field == field]

    @property
    def structure(self) -> str | None:
        return self._get_latest_text("structure")

    @property
    def inspector(self) -> str | None:
        return self._get_latest_text("inspector")

    @property
    def remark(self) -> str:
        """The remark on the report. After a merge it holds the remarks of both files."""
        return "\n".join(record.text for record in self.get_report_texts("remark"))

    @property
    def element_states(self) -> dict[str, int]:
        """The confirmed condition state of each element that has one."""
        return {record.element: record.state for record in self.get_active(ConfirmElementState)}

    def _get_latest_text(self, field: ReportField) -> str | None:
        records = self.get_report_texts(field)
        return records[-1].text if records else None

    def append(self, decisions: Iterable[Decision]) -> DecisionLog:
        """Returns a log with `decisions` added, each with a new id, the time and the author."""
        time, author = _get_timestamp(), self.inspector
        stamped = [
            replace(decision, id=uuid.uuid4().hex[:16], time=time, author=author)
            for decision in decisions
        ]
        return DecisionLog([*self.records, *stamped])

    def toggle(self, decision_ids: Iterable[str]) -> DecisionLog:
        """Returns a log in which each of `decision_ids` is withdrawn, or reinstated if it was."""
        toggled_ids = set(decision_ids)
        records = [
            replace(record, withdrawn=not record.withdrawn, revision=record.revision + 1)
            if record.id in toggled_ids
            else record
            for record in self.records
        ]
        return DecisionLog(records)

    def merge(self, other: DecisionLog) -> DecisionLog:
        """Returns the union of two logs by id, in order of time.

        A decision that both have keeps its higher revision. A new one without a time, as in
        format 1, counts as made now.
        """
        now = _get_timestamp()
        by_id = {record.id: record for record in self.records}
        for record in other.records:
            existing = by_id.get(record.id)
            if existing is None:
                by_id[record.id] = replace(record, time=record.time or now)
            elif record.revision > existing.revision:
                by_id[record.id] = replace(record, time=existing.time)
        return DecisionLog(sorted(by_id.values(), key=lambda record: record.time))

    def save(self, path: Path) -> None:
        """Writes the log atomically, one decision per line, and flushes it to the disk."""
        lines = b",\n".join(map(msgspec.json.encode, self.records))
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            file.write(b'{"format": %d, "decisions": [\n%b\n]}\n' % (FORMAT, lines))
            file.flush()
            os.fsync(file.fileno())


def load_decisions(
    output_directory: OutputDirectory,
    path: str | Path | None = None,
    structure: str | None = None,
) -> tuple[DecisionLog, list[str]]:
    """Reads a survey's decisions, and merges another file into them.

    Args:
        output_directory: The survey.
        path: A decisions file to merge. The survey's own file is backed up first.
        structure: A name for the structure, which replaces one that was set in the editor.

    Returns:
        The log, and notes for the user.

    Raises:
        ValueError: If either file is invalid. Nothing is written in that case.
    """
    own_path = output_directory.root / DECISIONS_FILENAME
    saved_log = read_decisions(own_path) if own_path.exists() else DecisionLog()
    log, notes = saved_log, []

    if path is not None:
        log = saved_log.merge(read_decisions(Path(path)))
        notes = _describe_merge(saved_log, log, path)
        if own_path.exists() and list(log.records) != list(saved_log.records):
            data = own_path.read_bytes()
            digest = hashlib.sha256(data).hexdigest()[:8]
            backup_name = output_directory.write(f"{BACKUP_DIRECTORY}{digest}.json", data)
            notes.append(f"The earlier {DECISIONS_FILENAME} is kept as {backup_name}.")
    if structure and log.structure not in (None, structure):
        log = log.append([SetReportText(field="structure", text=structure)])

    if list(log.records) != list(saved_log.records):
        log.save(own_path)
    return log, notes


def read_decisions(path: Path) -> DecisionLog:
    """Reads and validates a decisions file of format 1 or 2.

    Raises:
        ValueError: With the position of the first invalid value.
    """
    try:
        content = json.loads(path.read_bytes())
        if isinstance(content, dict) and content.get("format") not in (1, FORMAT):
            raise ValueError(f"Expected `format` 1 or {FORMAT}, got {content.get('format')!r}")
        records = msgspec.convert(content, _DecisionsFile).decisions
        by_id = {record.id: record for record in map(_assign_id, records)}
    except (OSError, ValueError, RecursionError) as error:
        reason = _truncate_middle(str(error))
        raise ValueError(f"{path} cannot be read as decisions: {reason}") from None
    return DecisionLog(list(by_id.values()))


def _assign_id(decision: Decision) -> Decision:
    """Derives a missing id from the content, so that merging a format 1 file is idempotent."""
    digest = hashlib.sha256(msgspec.json.encode(decision)).hexdigest()
    return replace(decision, id=decision.id or digest[:16])


def _describe_merge(before: DecisionLog, after: DecisionLog, path: str | Path) -> list[str]:
    ids_before = {record.id for record in before.get_active(Decision)}
    ids_after = {record.id for record in after.get_active(Decision)}
    added_count, withdrawn_count = len(ids_after - ids_before), len(ids_before - ids_after)
    notes = [f"Merged {Path(path).name}: {added_count} added, {withdrawn_count} withdrawn."]

    scales = after.get_active(SetScale)
    already_scaled = {(s.photo, s.photo_sha256) for s in scales if s.id in ids_before}
    conflicts = [
        scale.photo
        for scale in scales
        if scale.id not in ids_before and (scale.photo, scale.photo_sha256) in already_scaled
    ]
    if conflicts:
        notes.append(
            f"Photos that both files set a scale for: {len(conflicts)}, the first"
            f" {conflicts[0]!r}. The later scale applies."
        )
    return notes


def _get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _truncate_middle(message: str) -> str:
    """Bounds a message that quotes the file. Its end is kept, since that gives the position."""
    if len(message) <= MAX_ERROR_LENGTH:
        return message
    half_length = MAX_ERROR_LENGTH // 2
    return f"{message[:half_length]}…{message[-half_length:]}"
