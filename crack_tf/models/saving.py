"""Loads and copies models."""

import zipfile
from pathlib import Path

import keras

from crack_tf.models.keras_compatibility import load_keras_file

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel has the weights inside the package, and a checkout has them next to it.
WEIGHTS_DIRECTORY = _PACKAGE_DIRECTORY / "weights"
if not WEIGHTS_DIRECTORY.is_dir():
    WEIGHTS_DIRECTORY = _PACKAGE_DIRECTORY.parent / "weights"


def list_pretrained_models() -> list[str]:
    return sorted(path.stem for path in WEIGHTS_DIRECTORY.glob("*.keras"))


def load_pretrained(name: str = "fast_unet") -> keras.Model:
    """Loads a model that ships with the package. Nothing is downloaded.

    Args:
        name: One of `list_pretrained_models()`, such as `"squeezenet"` or `"yolov3"`.

    Returns:
        An uncompiled model that takes `(batch, height, width, 3)` RGB, from 0 to 255.

    Example:
        >>> probabilities = load_pretrained("fast_unet").predict(images)
    """
    if name not in list_pretrained_models():
        raise ValueError(
            f"`name` must be one of {list_pretrained_models()}. Received: name={name!r}"
        )
    return load_model(name)


def get_model_path(name_or_file: str | Path) -> Path:
    """Returns the `.keras` file of a shipped model's name or of a saved model's path."""
    if name_or_file in list_pretrained_models():
        return WEIGHTS_DIRECTORY / f"{name_or_file}.keras"
    path = Path(name_or_file)
    if path.suffix != ".keras" or not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is neither a .keras model nor one of {list_pretrained_models()}.")
    return path


def load_model(name_or_file: str | Path) -> keras.Model:
    """Loads a model in Keras's safe mode, which refuses serialized Python code.

    Args:
        name_or_file: The name of a shipped model, or the path of a `.keras` file.

    Returns:
        The model, uncompiled.

    Example:
        >>> model = load_model("runs/mine/model.keras")
    """
    path = get_model_path(name_or_file)
    try:
        return load_keras_file(path)
    except (KeyError, TypeError, OSError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be loaded: {error}") from error


def copy_model(model: keras.Model, policy: str = "float32") -> keras.Model:
    """Returns an uncompiled deep copy of `model` with the dtype `policy` and float32 outputs."""

    def copy_layer(layer: keras.Layer) -> keras.Layer:
        dtype = "float32" if layer is model.layers[-1] else policy
        return type(layer).from_config(layer.get_config() | {"dtype": dtype})

    clone = keras.models.clone_model(model, clone_function=copy_layer, recursive=True)
    config = keras.saving.serialize_keras_object(clone)
    config.pop("compile_config", None)  # `clone_model` preserves the compile configuration.
    model_copy = keras.saving.deserialize_keras_object(config)
    model_copy.set_weights(model.get_weights())
    return model_copy
