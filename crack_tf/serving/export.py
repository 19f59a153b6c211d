"""`crack_tf.export`: writing a model, in any format, as the next numbered version."""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import keras

from crack_tf.inference.model_source import ModelSource, resolve_model
from crack_tf.inference.segmenter import Segmenter
from crack_tf.inference.verifier import get_default_verifier
from crack_tf.models.registry import get_task, select_crack_channel
from crack_tf.models.saving import copy_model
from crack_tf.serving.metadata import METADATA_FILE, format_metadata
from crack_tf.serving.portable import ONNX_FILE, TFLITE_FILE, write_onnx, write_tflite
from crack_tf.serving.saved_model import write_saved_model
from crack_tf.serving.verification import ExportError, create_test_image


class Format(NamedTuple):
    """An export format.

    Attributes:
        file_name: The file that identifies the format in a version directory.
        write: Writes a model into a directory and verifies it.
    """

    file_name: str
    write: Callable[[keras.Model, Path], None]


FORMATS = {
    "savedmodel": Format("saved_model.pb", write_saved_model),
    "onnx": Format(ONNX_FILE, write_onnx),
    "tflite": Format(TFLITE_FILE, write_tflite),
}


def export(model: ModelSource, base: str | Path, format: str = "savedmodel") -> Path:
    """Writes a model as the next version in `base`, after verifying its outputs against Keras.

    Args:
        model: A Keras model, the name of a shipped model, or the path of a `.keras` file.
        base: The directory of this model's versions. Existing versions are never modified.
        format: `"savedmodel"` for TF Serving, `"onnx"` or `"tflite"`.

    Returns:
        The directory of the new version: `base/1`, then `base/2`, and so on.

    Raises:
        ValueError: If an argument is invalid, the format does not support the model, or the
            export fails verification. No version is created then.

    Example:
        >>> crack_tf.export("fast_unet", "models/cracks")
        PosixPath('models/cracks/1')
    """
    if format not in FORMATS:
        raise ValueError(f"`format` must be one of {list(FORMATS)}. Received: {format!r}")
    if keras.backend.backend() != "tensorflow":
        raise ExportError(
            "Exporting requires the TensorFlow backend; save the model and run `crack-tf export`. "
            f"Received: backend {keras.backend.backend()!r}"
        )
    base = Path(base).expanduser()
    keras_model = resolve_model(model)
    task = get_task(keras_model)
    # Copying requires every layer to be registered with Keras, so it is done only if necessary.
    if not _is_float32(keras_model):
        keras_model = copy_model(keras_model, "float32")
    _validate_previous_version(base, format, task)
    if task == "segmenter":
        keras_model = select_crack_channel(keras_model)
        # Raises unless the outputs are probabilities.
        Segmenter.get_cached(keras_model)(create_test_image(keras_model, (64, 64)))

    write = FORMATS[format].write
    verifier = (
        get_default_verifier(model) if (task, format) == ("segmenter", "savedmodel") else None
    )
    if verifier:
        write = partial(write_saved_model, verifier=resolve_model(verifier))
    metadata = format_metadata(keras_model, has_verifier=verifier is not None)

    def write_version(directory: Path) -> None:
        write(keras_model, directory)
        (directory / METADATA_FILE).write_text(metadata, encoding="utf-8")

    return publish_version(base, write_version)


def list_versions(base: Path) -> list[Path]:
    """Returns the entries of `base` that a server treats as versions, in ascending order."""
    paths = [path for path in base.glob("*") if path.name.isascii() and path.name.isdigit()]
    return sorted(paths, key=lambda path: int(path.name))


def publish_version(base: Path, write: Callable[[Path], None]) -> Path:
    """Calls `write` on a temporary directory, then renames that atomically to the next version."""
    base.mkdir(parents=True, exist_ok=True)
    # A server polls `base`, but ignores names that are not numbers.
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=base) as temporary_directory:
        # The temporary directory itself has mode 0700, and the server may run as another user.
        staging_directory = Path(temporary_directory) / "version"
        staging_directory.mkdir()
        write(staging_directory)
        while True:
            last_number = max((int(path.name) for path in list_versions(base)), default=0)
            version = base / str(last_number + 1)
            try:
                return staging_directory.rename(version)
            except OSError:
                if not version.exists():  # If it exists, a concurrent export took the number.
                    raise


def _is_float32(layer: keras.Layer) -> bool:
    return layer.compute_dtype == "float32" and all(map(_is_float32, getattr(layer, "layers", ())))


def _validate_previous_version(base: Path, format: str, task: str) -> None:
    """A running server loads a new version immediately, so its task and format must not change."""
    versions = list_versions(base)
    if not versions:
        return
    previous = versions[-1]
    previous_task = task
    if (previous / METADATA_FILE).is_file():
        previous_task = json.loads((previous / METADATA_FILE).read_bytes()).get("kind")
    if previous_task != task or not (previous / FORMATS[format].file_name).is_file():
        raise ExportError(
            f"The previous version, {previous}, is not a {task} in the {format} format. "
            "Export to a different directory."
        )
