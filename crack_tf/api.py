"""`inspect`, `classify` and `detect`, which take the same inputs and share one batch runner."""

import sys
from collections.abc import Callable, Iterator
from inspect import signature
from pathlib import Path
from typing import Any, cast

from crack_tf.filesystem import escape_control_characters, to_portable_path
from crack_tf.image.io import PhotoError
from crack_tf.inference.classifier import Classifier
from crack_tf.inference.defects import Defect
from crack_tf.inference.detector import Detector
from crack_tf.inference.predictor import ModelSource
from crack_tf.inspection.arguments import Photos, decode_image, is_single_photo, resolve_paths
from crack_tf.inspection.batch_runner import Executor, PhotoTask, run_batch
from crack_tf.inspection.classification import (
    CLASSIFICATION_COLUMNS,
    Classification,
    ClassificationTask,
    get_classification_rows,
    get_heat_map_directory,
)
from crack_tf.inspection.csv_table import Row, write_csv
from crack_tf.inspection.detection import (
    DETECTION_COLUMNS,
    Detection,
    DetectionTask,
    get_detection_rows,
)
from crack_tf.inspection.discovery import list_photos
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.photos import list_fragments, split_into_parts
from crack_tf.inspection.results import Result
from crack_tf.inspection.settings import AUTO, Settings
from crack_tf.inspection.survey import run_survey
from crack_tf.report import build_report, validate_report_options
from crack_tf.report.preloading import start_preloading


def inspect(
    photos: Photos,
    out: str | Path | None = None,
    *,
    model: ModelSource = AUTO,
    verifier: ModelSource | None = AUTO,
    detector: ModelSource | None = AUTO,
    tile_px: int | None = None,
    mm_per_px: float | None = None,
    distance_m: float | None = None,
    scale_csv: str | Path | None = None,
    marker_mm: float | None = None,
    limit_mm: float | None = None,
    stitch: bool = True,
    prune: bool = False,
    reset_settings: bool = False,
    cluster: str | None = None,
    progress: bool = True,
    stream: bool = False,
    **report_options: Any,
) -> Result | list[Result] | Iterator[Result]:
    """Segments and measures the cracks in photos, at full resolution, and detects other defects.

    The survey in `out` remembers the arguments from `model` to `limit_mm`, and a later call
    reuses those that it does not give.

    Args:
        photos: A photo's path or `(height, width, 3)` RGB array; or a directory, a glob pattern
            or a list of paths. Each TIFF page, orthomosaic window and video key frame is a photo.
        out: The output directory for the results and the report, as `crack-tf inspect` writes it.
        model: A Keras segmenter, a shipped model's name or a `.keras` file. `"auto"` is the
            survey's model, or else `"fast_unet"`.
        verifier: The network that rejects false cracks and gives each crack its `confidence`.
            `"auto"` uses the shipped one with a shipped `model` only; `None` disables it.
        detector: As `model`, for defects other than cracks, with `"yolov3"`; `None` disables it.
        tile_px: Also runs the detector on tiles of this side, for small defects in large photos.
        mm_per_px: The pixel size. Without a scale, sizes are in pixels.
        distance_m: The distance from camera to concrete; the focal length comes from EXIF.
        scale_csv: A table that gives either of those for each photo.
        marker_mm: The size of a printed marker in each photo.
        limit_mm: The width above which a crack is flagged.
        stitch: Whether to join the overlapping photos of each directory into surfaces, so that
            the report in `out` counts each crack once. The returned results stay per photo.
        prune: Whether to delete the results in `out` whose photos are gone from `photos`.
        reset_settings: Whether to ignore the settings that the survey remembers.
        cluster: The address of a Ray cluster to run on, or `"local"` to start one. All nodes must
            see the photos and `out` at the same paths.
        progress: Whether to show a progress bar, and print a summary of the report.
        stream: Whether to return an iterator, which holds one result in memory at a time.
        **report_options: The keyword arguments of `crack_tf.report.build_report`, such as
            `structure` and `labelme`.

    Returns:
        A `Result` for one photo, and otherwise a list of them. In a list or an iterator, a photo
        that could not be inspected has an `error`.

    Raises:
        PhotoError: If a single photo cannot be inspected. It is a `ValueError`.
        ValueError: If an argument is invalid.

    Example:
        >>> result = crack_tf.inspect("pier.jpg", mm_per_px=0.2, limit_mm=0.3)
        >>> [crack.max_width_mm for crack in result.cracks]
    """
    # Checked first, so that a misspelled argument does not fail after the whole survey.
    signature(build_report).bind(out, **report_options)
    validate_report_options(**report_options)
    settings = Settings(
        model, detector, tile_px, mm_per_px, distance_m, scale_csv, marker_mm, limit_mm, verifier
    )
    if out is None:
        if cluster:
            raise ValueError(f"`cluster` is {cluster!r}, which requires `out`, on shared storage.")
        inspector = settings.create_inspector()
        results = _run_task(inspector, photos, progress, validate=inspector.scales.validate)
        return _collect(results, photos, stream)

    decode_image(photos, out)
    start_preloading(has_scale=settings.has_scale)
    run = run_survey(
        resolve_paths(photos),
        out,
        settings,
        stitch=stitch,
        prune=prune,
        reset_settings=reset_settings,
        cluster=cluster,
        progress=progress,
    )
    for failure in run.failures.values() if progress else ():
        print(f"FAILED: {failure.error}", file=sys.stderr)
    summary = build_report(out, **report_options)
    summary.notes += run.notes
    if progress:
        print(escape_control_characters(summary.describe(out)))
    return _collect(run.read_results(OutputDirectory(out)), photos, stream)


def classify(
    photos: Photos,
    out: str | Path | None = None,
    *,
    model: ModelSource = "squeezenet",
    maps: str = "large",
    progress: bool = True,
    stream: bool = False,
) -> Classification | list[Classification] | Iterator[Classification]:
    """Classifies photos as crack or no crack. A large one is scanned with a sliding window.

    Args:
        photos: As for `inspect`.
        out: A CSV file to write, as `crack-tf classify` does.
        model: A Keras classifier, a shipped model's name or a `.keras` file.
        maps: Which heat maps to save in a directory beside `out`: those of `"large"` photos,
            `"all"` or `"none"`.
        progress: Whether to show a progress bar.
        stream: Whether to return an iterator. It writes `out` when it is exhausted.

    Returns:
        A `Classification` for one photo, and otherwise a list of them. In a list or an iterator,
        a photo that could not be read has the label `"failed"` and an `error`.

    Raises:
        PhotoError: If a single photo cannot be read. It is a `ValueError`.
        ValueError: If an argument is invalid.

    Example:
        >>> crack_tf.classify("patch.jpg").crack_probability
    """
    map_directory = get_heat_map_directory(out) if out else None
    task = ClassificationTask(Classifier.get_cached(model), maps, map_directory)
    results = _run_task(task, photos, progress, out, map_directory)
    if out:
        results = _write_table(results, Path(out), CLASSIFICATION_COLUMNS, get_classification_rows)
    return _collect(results, photos, stream)


def detect(
    photos: Photos,
    out: str | Path | None = None,
    *,
    model: ModelSource = "yolov3",
    tile_px: int | None = None,
    progress: bool = True,
    stream: bool = False,
) -> list[Defect] | list[Detection] | Iterator[Detection]:
    """Detects defects in photos, as labeled bounding boxes.

    Args:
        photos: As for `inspect`.
        out: A CSV file to write, as `crack-tf detect` does.
        model: A Keras detector, a shipped model's name or a `.keras` file. It finds only the
            classes that it was trained on.
        tile_px: Also runs on tiles of this side, for small defects in large photos.
        progress: Whether to show a progress bar.
        stream: Whether to return an iterator of `Detection`. It writes `out` when it is exhausted.

    Returns:
        For one photo, its defects by descending score; otherwise a `Detection` for each photo.

    Raises:
        PhotoError: If a single photo cannot be read. It is a `ValueError`.
        ValueError: If an argument is invalid.

    Example:
        >>> [(defect.label, defect.box) for defect in crack_tf.detect("pier.jpg")]
    """
    results = _run_task(DetectionTask(Detector.get_cached(model), tile_px), photos, progress, out)
    if out:
        results = _write_table(results, Path(out), DETECTION_COLUMNS, get_detection_rows)
    collected = _collect(results, photos, stream)
    return cast(list[Defect], collected.defects) if isinstance(collected, Detection) else collected


def _run_task[Output](
    task: PhotoTask[Output],
    photos: Photos,
    progress: bool,
    out: str | Path | None = None,
    excluded_directory: Path | None = None,
    validate: Callable[[list], None] | None = None,
) -> Iterator[Output]:
    if decoded := decode_image(photos, out):
        return iter([task.process_image(decoded)])
    listed_photos = list_photos(resolve_paths(photos), excluded_directory).photos
    if validate:
        validate(listed_photos)
    parts = [
        part
        for photo in listed_photos
        for part in split_into_parts(photo, list_fragments(photo.path))
    ]
    return run_batch(Executor(task), parts, progress and len(parts) > 1)


def _write_table[Output](
    outputs: Iterator[Output],
    path: Path,
    columns: list[str],
    get_rows: Callable[[Output], list[Row]],
) -> Iterator[Output]:
    def get_portable_rows(output: Output) -> list[Row]:
        rows = get_rows(output)
        for row in rows:
            if Path(row["path"]).is_absolute():
                row["path"] = to_portable_path(row["path"], path.parent)
        return rows

    return write_csv(outputs, path, columns, get_portable_rows)


def _collect[Output: (Result, Classification, Detection)](
    outputs: Iterator[Output], photos: Photos, stream: bool
) -> Output | list[Output] | Iterator[Output]:
    """Returns the iterator, a list, or the only output if `photos` is a single photo."""
    if stream:
        return outputs
    collected = list(outputs)
    if len(collected) != 1 or not is_single_photo(photos):
        return collected
    if error := collected[0].error:
        raise PhotoError(error)
    return collected[0]
