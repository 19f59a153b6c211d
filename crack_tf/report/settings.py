"""The options of a report, which a survey remembers from one build to the next."""

from __future__ import annotations

import json
import uuid
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

from crack_tf.filesystem import write_atomically
from crack_tf.inspection.output_directory import STATE_DIRECTORY, OutputDirectory
from crack_tf.report.condition_states import StateRule, read_state_rules
from crack_tf.report.elements import Element, read_elements
from crack_tf.report.locales import validate_language

SETTINGS_FILE = f"{STATE_DIRECTORY}/report.json"


class ReportOptions(TypedDict, total=False):
    """The keyword arguments of `build_report`, which documents them."""

    labelme: bool
    structure: str | None
    language: str | None
    docx: bool | None
    gps: bool | None
    elements: str | Path | None
    states: str | Path | None


@dataclass(frozen=True)
class ReportSettings:
    """The contents of `SETTINGS_FILE`.

    Attributes:
        structure: The report's title, if one was given.
        language: One of `locales.LANGUAGES`.
        docx: Whether to write `report.docx`.
        gps: Whether the outputs may contain the photos' coordinates.
        elements: The rows of the `elements` file. They are copied, so the survey can move.
        states: The rows of the `states` file; empty for the default table.
        survey_id: A random identifier that stays the same when the survey's directory moves.
        building: True during a build. Found true afterward, it means that the build was killed.
    """

    structure: str | None = None
    language: str = "en"
    docx: bool = False
    gps: bool = True
    elements: list[Element] = field(default_factory=list)
    states: list[StateRule] = field(default_factory=list)
    survey_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    building: bool = False

    @classmethod
    def load(cls, output_directory: OutputDirectory) -> ReportSettings:
        """Reads a survey's settings; the defaults if it has none."""
        path = output_directory.root / SETTINGS_FILE
        if not path.exists():
            return cls()
        try:
            values = json.loads(path.read_bytes())
            values["elements"] = [Element(**row) for row in values.get("elements", [])]
            values["states"] = [StateRule(**row) for row in values.get("states", [])]
            return cls(**values)
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError(
                f"{path} cannot be read: {error}. Delete it, and give the report's options again."
            ) from None

    def save(self, output_directory: OutputDirectory) -> None:
        with write_atomically(output_directory.root / SETTINGS_FILE) as temporary_path:
            temporary_path.write_text(json.dumps(asdict(self)))

    def apply_options(self, **options: Unpack[ReportOptions]) -> ReportSettings:
        """Returns a copy with the options that are not `None`. An empty path resets its table."""
        # `labelme` is not remembered: LabelMe files that exist are kept up to date.
        names = ("structure", "language", "docx", "gps", "elements", "states")
        values: dict[str, Any] = {
            name: value for name in names if (value := options.get(name)) is not None
        }
        if "language" in values:
            validate_language(values["language"])
        for name, read_rows in (("elements", read_elements), ("states", read_state_rules)):
            if name in values:
                values[name] = read_rows(values[name]) if values[name] else []
        return replace(self, **values)


def validate_report_options(**options: Unpack[ReportOptions]) -> None:
    """Raises the `ValueError` that `build_report` would raise for these options, if any."""
    ReportSettings().apply_options(**options)
