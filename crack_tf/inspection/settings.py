"""The settings of `inspect`, which a survey remembers between runs."""

from __future__ import annotations

import json
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from crack_tf.filesystem import (
    from_portable_path,
    normalize_path,
    to_portable_path,
    write_atomically,
)
from crack_tf.inference.predictor import ModelSource
from crack_tf.inference.segmenter import Segmenter
from crack_tf.inspection.detection import create_defect_search
from crack_tf.inspection.inspector import Inspector
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.scale_source import ScaleSource
from crack_tf.inspection.verification import AUTO, load_verifier

SETTINGS_FILENAME = "settings.json"
DEFAULT_MODELS = {"model": "fast_unet", "detector": "yolov3"}
SCALE_OPTIONS = ("mm_per_px", "distance_m", "scale_csv", "marker_mm")


@dataclass(frozen=True)
class Settings:
    """The arguments of `inspect` that affect results. A field's default means "not given"."""

    model: ModelSource = AUTO
    detector: ModelSource | None = AUTO
    tile_px: int | None = None
    mm_per_px: float | None = None
    distance_m: float | None = None
    scale_csv: str | Path | None = None
    marker_mm: float | None = None
    limit_mm: float | None = None
    verifier: ModelSource | None = AUTO

    @property
    def given(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        values = {field: getattr(self, field.name) for field in fields(self)}
        return {field.name: value for field, value in values.items() if value != field.default}

    @property
    def has_scale(self) -> bool:
        return any(name in self.given for name in SCALE_OPTIONS)

    def fill_from(self, remembered: Settings) -> Settings:
        """Returns a copy with the values of `remembered` wherever none was given."""
        inherited = remembered.given
        if self.has_scale:
            inherited = {name: inherited[name] for name in inherited if name not in SCALE_OPTIONS}
        if self.detector in (None, "none"):
            inherited.pop("tile_px", None)
        return replace(self, **inherited | self.given)

    def get_model(self, name: str) -> Any:
        """Returns the field `name` of `DEFAULT_MODELS`, or its default if it was not given."""
        return self.given.get(name, DEFAULT_MODELS[name])

    def create_inspector(self) -> Inspector:
        """Validates the settings and loads the models."""
        scales = ScaleSource(self.mm_per_px, self.distance_m, self.scale_csv, self.marker_mm)
        search = create_defect_search(self.get_model("detector"), self.tile_px)
        model = self.get_model("model")
        segmenter = Segmenter.get_cached(model)
        verifier = load_verifier(self.verifier, segmenter, model)
        return Inspector(segmenter, scales, self.limit_mm, search, verifier)

    def without_scale(self) -> Settings:
        return replace(self, mm_per_px=None, distance_m=None, scale_csv=None, marker_mm=None)

    def with_absolute_paths(self) -> Settings:
        """Returns a copy that is independent of the working directory."""
        paths = {name: value for name, value in self.given.items() if _is_file(value)}
        absolute: dict[str, Any] = {name: normalize_path(path) for name, path in paths.items()}
        return replace(self, **absolute)


def load_settings(output: OutputDirectory) -> Settings | None:
    """Returns the settings of the survey's last run, or `None` if none are saved.

    Raises:
        ValueError: If the file is malformed.
    """
    path = output.state_directory / SETTINGS_FILENAME
    if not path.exists():
        return None
    try:
        saved = json.loads(path.read_bytes())
        values = {name: value for name, value in saved["values"].items() if _is_plain(value)}
        for name, file in saved["files"].items():
            values[name] = from_portable_path(file, output.root)
        settings = Settings(**values)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise ValueError(f"{path} is damaged. Pass --reset-settings to replace it.") from None
    # Without the table, each photo still has its own value in `results.jsonl`.
    return settings if _is_file(settings.scale_csv) else replace(settings, scale_csv=None)


def save_settings(output: OutputDirectory, settings: Settings) -> None:
    """Saves numbers, shipped models' names and relative paths.

    A model in memory cannot be saved. A server's address is not saved either, so that a survey
    from someone else never sends photos anywhere.
    """
    values, files = {}, {}
    for name, value in settings.given.items():
        if _is_file(value):
            files[name] = to_portable_path(value, output.root)
        elif isinstance(value, np.number):
            values[name] = value.item()
        elif _is_plain(value):
            values[name] = value
    with write_atomically(output.state_directory / SETTINGS_FILENAME) as path:
        path.write_text(json.dumps({"values": values, "files": files}), "utf-8")


def format_value(value: Any) -> str:
    """Returns a setting's value as a user would type it."""
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, dict):
        return " ".join(f"{k} {format_value(v)}" for k, v in value.items() if v) or "none"
    return "none" if value is None else str(getattr(value, "name", value))


def _is_file(value: Any) -> bool:
    return isinstance(value, str | Path) and Path(value).is_file()


def _is_plain(value: Any) -> bool:
    """Returns whether `value` is `None`, a number or the name of a shipped model."""
    if isinstance(value, str):
        return value.isidentifier()
    return value is None or isinstance(value, int | float)
